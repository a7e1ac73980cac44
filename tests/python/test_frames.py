"""The tracer's Python frames equal those of `traceback`, on each interpreter that is installed."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import TracedTestCase, json_report

SCRIPT = Path(__file__).with_name("frames.py")
SUPPORTED = [f"3.{minor}" for minor in range(9, 16)]


def find_python(version):
    cached = Path(os.environ.get("PYTHON_CACHE", "/nonexistent"), version, "bin", "python3")
    for path in (cached, shutil.which(f"python{version}")):
        if path and os.path.exists(path):
            runs = subprocess.run([path, "-c", ""], capture_output=True).returncode == 0
            if runs:
                return path
    return None


class FramesTestCase(TracedTestCase):
    def python(self, version):
        return find_python(version) or self.skipTest(f"no Python {version}; `make pythons` adds it")

    def stacks(self, python, *arguments, **options):
        """Returns the report, and the tracer's and traceback's frames by allocation size."""
        run = self.trace(python, SCRIPT, *arguments, **options)
        report = json_report(run.folder, "--at", "end", "--holders", "1000")
        traced = {
            holder["bytes"]: [
                [frame["function"], frame["file"], frame["line"], frame["class"]]
                for frame in holder["stack"]
                if frame["language"] == "python"
            ]
            for holder in report["devices"][0]["holders"]
        }
        return report, traced, {int(size): stack for size, stack in json.loads(run.stdout).items()}

    def check_version(self, version):
        report, traced, expected = self.stacks(self.python(version))
        self.assertTrue(report["processes"][0]["python"].startswith(f"{version}."))
        self.assertEqual(report["notes"], [])
        self.assertGreater(len(expected), 60)
        self.assertEqual(sorted(traced), sorted(expected))
        for size, stack in expected.items():
            self.assertEqual(traced[size], stack)

        # The same interpreter shuts down under hooks.
        for _ in range(3):
            run = self.trace(self.python(version), SCRIPT.with_name("shutdown.py"))
            self.assertEqual(run.report()["outcome"], "ok")
            self.assertGreater(run.counts().allocations, 0)


class Frames(FramesTestCase):
    def test_an_unknown_interpreter_gets_no_frames_and_a_note(self):
        report, traced, expected = self.stacks(self.python("3.14t"))
        self.assertEqual(report["processes"][0]["allocations"], len(expected))
        self.assertEqual([stack for stack in traced.values() if stack], [])
        self.assertRegex(report["notes"][0], r"Python 3\.14.*free-threaded.*no Python frames")

    def test_a_very_deep_stack_keeps_both_ends(self):
        _, traced, expected = self.stacks(sys.executable, "--deep")
        ours, whole = traced[max(expected)], expected[max(expected)]
        self.assertEqual(ours, [*whole[:384], ["...", "", None, None], *whole[-128:]])

    def test_python_frames_can_be_turned_off(self):
        _, traced, _ = self.stacks(sys.executable, env={"VLMTRACE_PYTHON": "0"})
        self.assertEqual({len(stack) for stack in traced.values()}, {0})


for _version in SUPPORTED:
    setattr(
        Frames,
        f"test_python_{_version.replace('.', '_')}_matches_traceback",
        lambda self, version=_version: self.check_version(version),
    )
