"""Under a first process that exits with 0, a worker that was stopped is told from one that died."""

import shutil
import sys

from tests.report.case import ReportTestCase
from tests.support import ANALYZER, ROOT, SANITIZER, TRACER

# The parent uses no GPU, as an engine's front end does not.
FRONT_END = [sys.executable, "-c", "import subprocess, sys; exec(sys.argv[1])"]
START = "child = subprocess.Popen(sys.argv[2:], stdout=subprocess.PIPE); child.stdout.readline()"
WAITS = "take(100); print(flush=True); import time; time.sleep(60)"
CRASHES = "take(100); print(flush=True); ctypes.string_at(0)"


class Endings(ReportTestCase):
    def ending(self, folder):
        text = self.text(folder)
        self.assertIn("Exited normally", text)
        return [line.rpartition("; ")[2] for line in text.splitlines() if "): peak " in line][-1]

    def under_front_end(self, script, action):
        wrapper = [*FRONT_END, f"{START}; {action}; child.wait()"]
        return self.ending(self.play(script, status=0, wrapper=wrapper).folder)

    def test_one_that_its_parent_signalled(self):
        for action in ("child.terminate()", "child.kill()"):
            self.assertEqual(self.under_front_end(WAITS, action), "stopped by its parent")

    def test_one_that_crashed(self):
        self.assertEqual(self.under_front_end(CRASHES, "pass"), "killed or crashed")

    def test_a_signal_that_stops_no_other_process_does_not_count(self):
        action = (
            "import os, signal; signal.signal(15, signal.SIG_IGN); os.kill(os.getpid(), 15);"
            "os.kill(child.pid, 0); os.kill(child.pid, signal.SIGCONT)"
        )
        self.assertEqual(self.under_front_end(CRASHES, action), "killed or crashed")

    def test_under_run(self):
        for script, action, ending in (
            (WAITS, "child.terminate()", "stopped by its parent"),
            (CRASHES, "pass", "killed or crashed"),
        ):
            wrapper = [ANALYZER, "run", "--", *FRONT_END, f"{START}; {action}; child.wait()"]
            env = {"LD_PRELOAD": SANITIZER and TRACER}  # a sanitizer must be first
            run = self.play(script, status=0, wrapper=wrapper, env=env)
            self.assertEqual(self.ending(run.folder), ending)

    def test_a_failed_kill_keeps_its_error(self):
        script = """
            import errno
            libc = ctypes.CDLL(None, use_errno=True)
            for call, arguments, error in (
                (libc.kill, (os.getpid(), 999), errno.EINVAL),
                (libc.killpg, (-1, 0), errno.EINVAL),
            ):
                assert (call(*arguments), ctypes.get_errno()) == (-1, error)"""
        self.play(script, status=0)

    def test_under_a_parent_that_has_a_trace_of_its_own(self):
        for script, ending in (
            ("child = worker('take(100)'); child.kill()", "stopped by its parent"),
            ("child = worker('take(100); ctypes.string_at(0)')", "killed or crashed"),
        ):
            run = self.play(f"take(1); {script}; child.wait()", status=0)
            self.assertEqual(self.ending(run.folder), ending)

    def test_real_vllm(self):
        folder = self.scratch()
        shutil.unpack_archive(
            ROOT / "tests/engines/vllm/recorded/0.35.0-eager/traces.tar.xz", folder
        )
        self.assertEqual(self.ending(folder), "stopped by its parent")
