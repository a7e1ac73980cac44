"""Runs a few lines of Python, written against toy.py, under the tracer on a simulated GPU."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

from tests.support import TracedTestCase, analyze

HERE = Path(__file__).parent


class ReportTestCase(TracedTestCase):
    gpus = "20000MiB"

    def launch(self, script, env=None, wrapper=(), **options):
        source = "from toy import *\n" + textwrap.dedent(script)
        env = {"PYTHONPATH": HERE, "VLMTRACE_RULES": HERE / "toy.rules", **(env or {})}
        return self.start(*wrapper, sys.executable, "-c", source, env=env, **options)

    def play(self, script, status=1, **options):
        run = self.expect_status(self.launch(script, **options), status)
        self.assertNotRegex(run.stderr, r"Traceback|\wError")
        return run

    def text(self, *arguments):
        result = analyze("report", *arguments)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return result.stdout

    def assert_refused(self, arguments, status, pattern):
        """The command prints nothing but one line, on stderr."""
        result = analyze(*arguments)
        self.assertEqual((result.returncode, result.stdout), (status, ""), result.stderr)
        self.assertRegex(result.stderr, rf"\Avlmtrace: .*{pattern}.*\n\Z")


class FindingsTestCase(ReportTestCase):
    def ids(self, script, command=None, env=None, **options):
        """With `command`, the script passes for a worker that that command started."""
        env = {**(env or {}), **({"VLMTRACE_LAUNCH": f"toy|1|{command}"} if command else {})}
        self.traced = self.play(script, env=env, **options)
        self.report = self.traced.report()
        return [finding["id"] for finding in self.report["findings"]]

    def evidence(self):
        return " ".join(self.report["findings"][0]["evidence"])

    def fix(self):
        return self.report["findings"][0]["fixes"][0]

    def setting(self, name):
        (row,) = [row for row in self.report["settings"] if row["name"] == name]
        return row

    def model(self, size_mib=None, **config):
        """A folder with a config.json, and an index if there is a size."""
        folder = self.scratch()
        (folder / "config.json").write_text(json.dumps(config))
        if size_mib:
            index = {"metadata": {"total_size": size_mib << 20}}
            (folder / "model.safetensors.index.json").write_text(json.dumps(index))
        return folder

    def neighbour(self, mib, **options):
        """Starts another launch that holds memory. Returns the variables that share its GPU."""
        books = {"SIM_BOOKS": self.scratch() / "books"}
        self.launch(f"take({mib}); ready()", env=books, **options).wait_until_ready()
        return books

    def in_group(self, limit_mib, used_mib):
        """A wrapper whose mount namespace shows stand-ins for a control group's files."""
        group = self.scratch()
        (group / "memory.max").write_text(f"{limit_mib << 20}\n")
        (group / "memory.current").write_text(f"{used_mib << 20}\n")
        wrapper = [
            "unshare",
            "-rm",
            "sh",
            "-c",
            'mount --bind "$0" /sys/fs/cgroup && exec "$@"',
            group,
        ]
        if subprocess.run([*wrapper, "true"], capture_output=True).returncode:
            self.skipTest("this user cannot make a mount namespace")
        return wrapper
