"""`vlmtrace run` stands in for its command."""

import json
import os
import re
import shutil
import signal
import sys

from tests.report.case import HERE, ReportTestCase
from tests.support import ANALYZER, BUILD, ROOT, SANITIZER, TRACER, analyze, json_report


class Run(ReportTestCase):
    def begin(self, script, *options, analyzer=ANALYZER):
        command = [sys.executable, "-c", f"from toy import *; {script}"]
        env = {"LD_PRELOAD": SANITIZER and TRACER, "PYTHONPATH": HERE}  # a sanitizer must be first
        return self.start(analyzer, "run", *options, "--", *command, env=env)

    def test_a_healthy_command_gets_no_post_mortem(self):
        run = self.expect_status(self.begin("take(1); print('out')"), 0)
        self.assertEqual(run.stdout, "out\n")
        self.assertRegex(run.stderr, r"\Avlmtrace: tracing to .*\n\Z")

    def test_a_failure_gets_one_and_keeps_its_status(self):
        run = self.expect_status(self.begin("attempt(30000); sys.exit(7)", "-o", "here/traces"), 7)
        self.assertEqual(run.stdout, "")
        self.assertIn("Out of memory on GPU 0", run.stderr)
        report = json_report(run.folder.parent / "here" / "traces")
        self.assertEqual(report["exit_status"], 7)
        self.assertTrue(report["command"].startswith(f"{sys.executable} -c "))

    def test_a_signal_is_passed_on(self):
        for number in (signal.SIGTERM, signal.SIGABRT, signal.SIGPWR, signal.SIGRTMIN + 3):
            script = f"import signal; signal.signal({number:d}, lambda *_: sys.exit(3)); ready()"
            run = self.begin(script).wait_until_ready()
            os.kill(run.pid, number)
            run.child.wait()
            self.expect_status(run, 3)

    def test_a_preload_that_would_not_load_is_replaced_where_it_stands(self):
        self.skip_if_sanitized("the real library has to be preloaded after the sanitizer's")
        for stale in ("/gone/libvlmtrace.so", "libvlmtrace.so"):
            env = {"LD_PRELOAD": f"libm.so.6 {stale}:libdl.so.2"}
            run = self.trace(ANALYZER, "run", "printenv", "LD_PRELOAD", env=env)
            self.assertEqual(run.stdout, f"libm.so.6:{TRACER.resolve()}:libdl.so.2\n")

    def test_a_signal_arrives_once_however_it_is_sent(self):
        script = (
            "import signal; signal.pthread_sigmask(signal.SIG_BLOCK, [10]); "
            "print('ready', flush=True); "
            "signal.sigwait([10]); sys.exit(4 if signal.sigtimedwait([10], 1) else 3)"
        )
        for send in (os.kill, os.killpg):
            run = self.begin(script).wait_until_ready()
            send(run.pid, signal.SIGUSR1)
            self.expect_status(run, 3)

    def test_death_by_a_signal_is_named(self):
        run = self.expect_status(self.begin("take(1); os.kill(os.getpid(), 9)"), -9)
        self.assertIn("Killed by signal 9", run.stderr)
        self.assertEqual((run.report()["outcome"], run.report()["signal"]), ("killed", 9))

    def test_it_works_from_a_folder_with_a_space(self):
        folder = self.scratch() / "my tools"
        folder.mkdir()
        for path in (ANALYZER, TRACER):
            shutil.copy(path, folder)
        run = self.expect_status(self.begin("take(1)", analyzer=folder / "vlmtrace"), 0)
        self.assertEqual(run.report()["processes"][0]["allocations"], 1)
        self.assertIn("with a space", self.trace(folder / "vlmtrace", "--library").stderr)

    def test_flags_set_the_variables(self):
        script = "import json; print(json.dumps(dict(os.environ)))"
        run = self.begin(script, "--quiet", "--no-mmap", "--launch", "job-1")
        env = json.loads(self.expect_status(run, 0).stdout)
        self.assertEqual((env["VLMTRACE_QUIET"], env["VLMTRACE_MMAP"]), ("1", "0"))
        self.assertEqual((run.report()["launch"], run.stderr), ("job-1", ""))

    def test_a_command_that_cannot_be_run(self):
        self.assert_refused(["run", "--", "no-such-command"], 127, "cannot run no-such-command")
        self.assert_refused(["run", "-o", "/dev/null/traces", "true"], 2, "Not a directory")

    def test_a_command_that_never_uses_cuda(self):
        log = self.scratch() / "log"
        arguments = ["run", "-o", self.scratch(), "--termination-log", log, "false"]
        self.assert_refused(arguments, 1, "left no trace")
        self.assertIn("false exited with status 1, and left no trace", log.read_text())

    def test_the_manual_lists_every_setting(self):
        def variables(text):
            return set(re.findall(r"VLMTRACE_[A-Z_]+", text))

        manual = (ROOT / "docs" / "reference" / "settings.md").read_text()
        self.assertEqual(variables(manual), variables(analyze("run", "--help").stdout))


class Demo(ReportTestCase):
    def test_it_ends_in_a_vision_spike(self):
        env = {"VLMTRACE_RULES": ROOT / "tests" / "demo" / "toy_server.rules"}
        run = self.trace(BUILD / "demo" / "toy_server", env=env, gpus="24GiB", status=1)
        report = run.report()
        self.assertEqual(report["findings"][0]["id"], "vision-spike")
        self.assertEqual(report["devices"][0]["phases"]["unknown"], 0)
        self.assertEqual(run.counts(), run.booked_counts())
