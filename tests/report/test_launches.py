"""Of several launches, a command takes the right one, and reads little of the others."""

import os
import signal
import sys
from pathlib import Path

from tests.report.case import HERE, ReportTestCase
from tests.support import ANALYZER, KIB, MIB, PATIENCE_S, SANITIZER, TRACER, analyze, json_report

# Prints how many bytes a command and its children read.
BYTES_READ = """\
import subprocess, sys
def count():
    return int(open("/proc/self/io").read().split()[1])
before = count()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL)
print("read", count() - before)
"""
BUSY = """
import random
segment, chance = take(1000), random.Random(1)
for _ in range({count}):
    address, size = segment + chance.randrange(1 << 20) * 512, chance.randrange(1, 1 << 18) * 512
    report_usage(u64(address), ctypes.c_int64(size), size_t(), size_t(), FIRST_GPU)
    report_usage(u64(address), ctypes.c_int64(-size), size_t(), size_t(), FIRST_GPU)
"""


class LaunchesTestCase(ReportTestCase):
    def setUp(self):
        self.folder = self.scratch()

    def under_run(self, script, before=()):
        env = {"LD_PRELOAD": SANITIZER and TRACER, "PYTHONPATH": HERE}
        command = [ANALYZER, "run", sys.executable, "-c", f"from toy import *\n{script}"]
        return self.start(*before, *command, env=env, folder=self.folder)

    def stop(self, run, number):
        run.wait_until_ready().child.send_signal(number)
        run.child.wait(PATIENCE_S)
        return run.finish()


class Choosing(LaunchesTestCase):
    def assert_chosen(self, outcome, note):
        report = json_report(self.folder)
        self.assertEqual(report["outcome"], outcome)
        self.assertRegex(report["notes"][-1], note)

    def test_a_lack_of_memory_comes_before_any_number_of_stops(self):
        self.play("take(30000)", folder=self.folder)
        waiting = "take(1); ready()"
        grumpy = f"import signal; signal.signal(15, lambda *_: sys.exit(1)); {waiting}"
        for count, (run, script, number) in enumerate(
            (
                (self.under_run, waiting, signal.SIGINT),
                (self.under_run, waiting, signal.SIGTERM),
                (self.under_run, grumpy, signal.SIGTERM),
                (self.bare, waiting, signal.SIGINT),
                (self.bare, waiting, signal.SIGKILL),
                (self.bare, grumpy.replace("exit(1)", "exit(143)"), signal.SIGTERM),
            ),
            start=1,
        ):
            self.stop(run(script), number)
            self.assert_chosen("oom", rf"the latest that ran out of memory \({count} later one")

        pack = self.scratch() / "oom.zip"
        self.assertIn("that ran out of memory", analyze("pack", self.folder, "-o", pack).stderr)
        self.assertEqual(json_report(pack)["outcome"], "oom")

    def bare(self, script):
        return self.launch(script, folder=self.folder)

    def test_so_does_one_that_was_caught_or_that_somebody_then_stopped(self):
        self.play("take(1); torch_fails(30000)", status=0, folder=self.folder)
        self.stop(self.bare("take(1); ready()"), signal.SIGINT)
        self.assert_chosen("oom", "ran out of memory")
        stuck = self.stop(self.under_run("take(1); torch_fails(40000); ready()"), signal.SIGINT)
        self.play("take(1)", status=0, folder=self.folder)
        self.assertEqual(stuck.report()["failure"]["requested_bytes"], 40000 * MIB)

    def test_a_later_failure_of_another_kind_is_still_the_latest(self):
        self.play("take(30000)", folder=self.folder)
        self.play("take(1); sys.exit(5)", status=5, folder=self.folder)
        self.stop(self.under_run("take(1); ready()"), signal.SIGINT)
        self.assert_chosen("failed", r"that ended badly \(1 later one was stopped")

    def test_an_id_in_place_of_a_path_leads_to_the_option(self):
        self.under_run("take(30000)").finish()
        launch = json_report(self.folder)["launch"]
        result = analyze("report", launch, env={"VLMTRACE_DIR": str(self.folder)})
        self.assertEqual(result.returncode, 1)
        self.assertIn(f"use --launch {launch}", result.stderr)

    def test_a_stop_is_no_failure(self):
        self.stop(self.under_run("take(1); ready()"), signal.SIGINT)
        self.assertNotIn("previous launch", self.under_run("take(1)").finish().stderr)
        self.assert_chosen("ok", "this is the latest;")

    def script_of_engines(self, lines):
        """Under run, a script in which `serve CODE` starts an engine, as a launch of its own."""
        engine = self.scratch() / "vllm"
        engine.write_text(f"#!{sys.executable}\nfrom toy import *\nexec(os.environ['CODE'])\n")
        engine.chmod(0o755)
        script = f'serve() {{ CODE="$1" {engine} serve model; }}\n{lines}'
        env = {"LD_PRELOAD": SANITIZER and TRACER, "PYTHONPATH": HERE}
        return self.start(ANALYZER, "run", "sh", "-c", script, env=env).finish()

    def test_run_chooses_among_the_engines_of_its_script(self):
        run = self.script_of_engines(
            "serve 'take(30000)'; serve 'take(1); os.kill(os.getpid(), 15)'"
        )
        self.assertEqual(run.report()["launches_found"], 2)
        self.assertIn("\nOut of memory on GPU 0", run.stderr)

    def test_a_script_that_ends_well_may_kill_its_engine(self):
        run = self.script_of_engines("serve 'take(1); os.kill(os.getpid(), 9)'; true")
        self.assertNotIn("Launch ", self.expect_status(run, 0).stderr)

    def test_a_crash_is_one(self):
        self.play("take(1); os.kill(os.getpid(), 9)", status=-9, folder=self.folder)
        self.assertIn("previous launch", self.under_run("take(1)").finish().stderr)
        self.assert_chosen("killed", "that ended badly;")


class Cost(LaunchesTestCase):
    def setUp(self):
        super().setUp()
        self.skip_if_sanitized("a sanitizer has reads and memory of its own")
        if not Path("/proc/self/io").exists():
            self.skipTest("this kernel does not count what a process reads")

    def bytes_read(self, *arguments):
        command = [sys.executable, "-S", "-c", BYTES_READ, ANALYZER, *arguments]
        return self.run_untraced(*command, folder=self.folder).facts["read"]

    def test_run_does_not_read_a_healthy_trace(self):
        counting = (sys.executable, "-S", "-c", BYTES_READ)
        small, large = (
            self.under_run(BUSY.format(count=count), counting).finish() for count in (1, 100_000)
        )
        size = max(trace.stat().st_size for trace in large.traces)
        self.assertLess(large.facts["read"] - small.facts["read"], size / 4)

    def test_run_still_tells_of_a_failure_that_ended_with_status_0(self):
        for script in (
            BUSY.format(count=1000) + "torch_fails(30000)",
            "worker('take(1); torch_fails(30000); os.kill(os.getpid(), 9)').wait()",
            "worker('attempt(30000); take(1); sys.exit(1)').wait()",
        ):
            self.folder = self.scratch()
            run = self.expect_status(self.under_run(script), 0)
            self.assertIn("\nOut of memory on GPU 0", run.stderr)

    def test_older_crashes_cost_only_their_headers(self):
        script = BUSY.format(count=1500) + "os.kill(os.getpid(), 9)"
        costs = []
        for _ in range(2):
            for _ in range(8):
                self.play(script, status=-signal.SIGKILL, folder=self.folder)
            commands = (["report"], ["top"], ["run", "true"], ["diff"], ["pack", "-o", os.devnull])
            costs.append({command[0]: self.bytes_read(*command) for command in commands})
        for command, before in costs[0].items():
            self.assertLess(costs[1][command] - before, 8 * 4 * KIB, command)
