"""`vlmtrace run` as a container's first process."""

import json
import stat
import subprocess
import sys

from tests.report.case import HERE, ReportTestCase
from tests.support import ANALYZER, SANITIZER, TRACER, analyze

PID_NAMESPACE = ("unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", "--kill-child")
FAILING = "assert os.getppid() == 1; take(12000, 'llm_weights'); take(12000, 'llm_weights')"


class FirstProcess(ReportTestCase):
    def setUp(self):
        if subprocess.run([*PID_NAMESPACE, "true"], capture_output=True).returncode:
            self.skipTest("this user cannot make a pid namespace")
        self.volume = self.scratch()

    def container(self, script, *options):
        command = [ANALYZER, "run", *options, sys.executable, "-c", f"from toy import *\n{script}"]
        preload = [f"LD_PRELOAD={SANITIZER}:{TRACER}"] if SANITIZER else []
        env = {"LD_PRELOAD": None, "PYTHONPATH": HERE}
        return self.start(*PID_NAMESPACE, "env", *preload, *command, env=env, folder=self.volume)

    def launches(self):
        return json.loads(analyze("list", self.volume, "--format", "json").stdout)

    def test_a_crash_loop(self):
        starts = [self.expect_status(self.container(FAILING), 1) for _ in range(3)]
        self.assertEqual([launch["outcome"] for launch in self.launches()], ["oom"] * 3)
        told = [
            "previous launch with a trace in this folder ended badly" in run.stderr
            for run in starts
        ]
        self.assertEqual(told, [False, True, True])

        loading = self.container("take(5000, 'llm_weights'); ready()").wait_until_ready()
        launches, report = self.launches(), loading.report()
        self.assertEqual([launch["outcome"] for launch in launches], ["running", *["oom"] * 3])
        self.assertEqual((report["outcome"], report["launch"]), ("oom", launches[1]["launch"]))
        self.assertRegex(loading.stderr, rf"(?s)Out of memory.*--launch {report['launch']}")

    def test_the_verdict_goes_to_the_termination_log(self):
        log = self.scratch() / "termination-log"
        self.expect_status(self.container("take(1)", "--termination-log", log), 0)
        self.assertFalse(log.exists())
        self.expect_status(self.container(FAILING, "--termination-log", log), 1)
        self.assertRegex(log.read_text(), r"(?s)\AOut of memory on GPU 0.*vlmtrace report")

    def test_orphans_are_reaped(self):
        script = """
import time
orphan = int(subprocess.check_output("sleep 0.1 >/dev/null & echo $!", shell=True))
while os.path.exists(f"/proc/{orphan}"):
    time.sleep(0.01)
"""
        self.expect_status(self.container(script), 0)

    def test_a_worker_that_is_left_behind_does_not_count_as_running(self):
        lingering = "import time; take(1); print(flush=True); time.sleep(999)"
        run = self.expect_status(self.container(f"worker({lingering!r}); os._exit(3)"), 3)
        self.assertNotIn("running", run.stderr.split("Launch ")[0])

    def test_it_exits_with_128_plus_the_signal_that_it_passed_on(self):
        script = "import time; take(1); os.kill(1, 15); time.sleep(999)"
        self.assertIn("signal 15", self.expect_status(self.container(script), 143).stderr)

    def test_the_mode_is_settable(self):
        self.expect_status(self.container("take(1); os.abort()", "--mode", "644"), 134)
        modes = {stat.S_IMODE(path.stat().st_mode) for path in self.volume.iterdir()}
        self.assertEqual(modes, {0o644})
