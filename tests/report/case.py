"""Runs a few lines of Python, written against toy.py, under the tracer on a simulated GPU."""

import sys
import textwrap
from pathlib import Path

from tests.support import TracedTestCase, analyze

HERE = Path(__file__).parent


class ReportTestCase(TracedTestCase):
    gpus = "20000MiB"

    def launch(self, script, env=None, **options):
        source = "from toy import *\n" + textwrap.dedent(script)
        env = {"PYTHONPATH": HERE, "VLMTRACE_RULES": HERE / "toy.rules", **(env or {})}
        return self.start(sys.executable, "-c", source, env=env, **options)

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
