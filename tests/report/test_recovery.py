"""Which failed request is the failure, and what the tracer prints about it."""

import fcntl
import signal
import textwrap

from tests.format import reader, traces
from tests.report.case import ReportTestCase
from tests.support import MIB, json_report

SERVER = """
import threading
segment = take(2000)
tensor(segment, 100, "weights")

def caught(mib):
    attempt(mib, "activations"); torch_fails(mib, "activations")

class Model:
    def forward(self, mib, layers=1):
        for _ in range(layers):
            if mib > 1000:
                return caught(mib)
            tensor(segment + 200 * MIB, mib, "activations"); tensor(segment + 200 * MIB, -mib)
        return True

model = Model()

def pause(seconds):
    mark(str(seconds))
"""


class Recovery(ReportTestCase):
    def failed_mib(self, script, **options):
        failure = self.play(script, **options).report()["failure"]
        return failure and failure["requested_bytes"] // MIB

    def test_a_little_work_before_a_bad_exit_is_no_recovery(self):
        filled = "take(free_mib() - 900)\n"
        for rest in (
            "attempt(1000); take(200)",
            "for size in (1000, 1): attempt(size)",
            "attempt(1000); take(300, None, cuda.cuMemHostAlloc)",
        ):
            self.assertEqual(self.failed_mib(f"{filled}{rest}\nsys.exit(1)"), 1000, rest)

    def test_device_memory_does_not_make_up_for_pinned(self):
        script = "attempt(1 << 27, None, cuda.cuMemHostAlloc); take(1000); sys.exit(1)"
        self.assertEqual(self.failed_mib(script), 1 << 27)

    def test_backing_off_is_a_recovery_however_the_program_ends(self):
        script = "size = 64000\nwhile not attempt(size): size //= 2\nsys.exit(1)"
        self.assertIsNone(self.failed_mib(script))

    def test_a_survived_failure_does_not_hide_the_fatal_one(self):
        self.assertEqual(self.failed_mib("attempt(90000); take(10); take(30000)"), 30000)
        script = "import time; torch_fails(90000); time.sleep(2.5); torch_fails(30000); sys.exit(1)"
        self.assertEqual(self.failed_mib(script), 30000)

    def test_a_worker_that_dies_of_it_counts_though_the_root_exits_cleanly(self):
        worker = "from toy import *; take(30000)"
        script = f"import subprocess; subprocess.run([sys.executable, '-c', {worker!r}])"
        self.assertEqual(self.failed_mib(script, status=0), 30000)

    def test_a_process_that_becomes_another_program_was_not_killed(self):
        script = "take(1); os.execv(sys.executable, [sys.executable, '-c', ''])"
        report = self.play(script, status=0).report()
        self.assertEqual((report["outcome"], report["processes"][0]["outcome"]), ("ok", "ok"))


class LivingOn(ReportTestCase):
    def run_server(self, script, status):
        run = self.launch(SERVER + textwrap.dedent(script))
        return self.expect_status(run, status)

    def with_pauses(self, run, is_running=False):
        """The report of a copy of the run's trace, in which each `pause` has taken its time."""
        records, paused_us = b"", 0
        for record in reader.read(*run.traces):
            paused_us += int(record.text) * 1_000_000 if record.type == reader.MARK else 0
            records += traces.record(reader.CLOCK, time_us := record.time_us + paused_us)
            records += traces.record(reader.THREAD, record.thread)
            records += traces.record(record.type, *record.fields, text=record.text)
        path = self.scratch() / "a.vlmt"
        ending = 0 if is_running else 1
        path.write_bytes(traces.trace([records], run.status, time_us, ending))
        with path.open() as file:
            if is_running:
                fcntl.flock(file, fcntl.LOCK_EX)
            return json_report(path)

    def assert_failures(self, report, outcome, lead_mib, others_mib):
        failures = [report["failure"], *report.get("other_failures", [])]
        sizes = [failure and failure["requested_bytes"] // MIB for failure in failures]
        self.assertEqual((report["outcome"], sizes), (outcome, [lead_mib, *others_mib]))

    def test_a_notebooks_second_failure_is_not_hidden_by_its_first(self):
        script = """
            def second_cell():
                while address := attempt(500):
                    tensor(address, 500, "activations")
                torch_fails(500, "activations")
            caught(30000); pause(11); second_cell()
        """
        report = self.with_pauses(self.run_server(script, 0), is_running=True)
        self.assert_failures(report, "oom", 500, [30000])
        self.assertEqual(report["failure"]["stack"][1]["function"], "second_cell")

    def test_an_old_caught_failure_is_not_why_the_program_exits(self):
        script = """
            caught(30000)
            for _ in range({}):
                pause(4); model.forward(10)
            raise KeyError
        """
        soon, late = (self.with_pauses(self.run_server(script.format(n), 1)) for n in (2, 3))
        self.assert_failures(soon, "oom", 30000, [])
        self.assert_failures(late, "failed", None, [30000])

    def test_a_running_servers_latest_failure_leads_and_the_others_are_listed(self):
        script = """
            for mib in (30000, 40000, 50000):
                model.forward(mib); model.forward(10, layers=20)
            ready()
        """
        run = self.launch(SERVER + textwrap.dedent(script)).wait_until_ready()
        self.assert_failures(run.report(), "oom", 50000, [30000, 40000])

    def test_a_batch_that_is_halved_and_then_a_sigterm_is_no_fault(self):
        script = """
            mib = 32000
            while not model.forward(mib, layers=20):
                mib //= 2
            os.kill(os.getpid(), 15)
        """
        report = self.run_server(script, -signal.SIGTERM).report()
        self.assert_failures(report, "killed", None, [32000])
        self.assertEqual([finding["id"] for finding in report["findings"]], ["recovered"])

    def test_a_request_fails_on_one_thread_and_the_next_is_served_on_another(self):
        script = """
            failed, served = threading.Event(), threading.Event()
            def first():
                use(0); model.forward(30000); failed.set(); served.wait()
            def second():
                use(0); failed.wait(); model.forward(10, layers=20); served.set()
            threads = [threading.Thread(target=each) for each in (first, second)]
            for action in (threading.Thread.start, threading.Thread.join):
                for thread in threads:
                    action(thread)
            raise KeyError
        """
        self.assert_failures(self.run_server(script, 1).report(), "failed", None, [30000])


class Notices(ReportTestCase):
    def test_the_fatal_failure_is_printed_after_many_harmless_ones(self):
        script = (
            "for _ in range(9): attempt(90000); take(1)\nattempt(30720); os.kill(os.getpid(), 9)"
        )
        self.assertIn("asked for 30.0 GiB", self.play(script, status=-signal.SIGKILL).stderr)

    def test_an_abort_beside_pytorch_is_explained(self):
        script = """
            import resource
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            tensor(take(2), 1)
            attempt(30720)
            os.abort()
        """
        self.assertIn("asked for 30.0 GiB", self.play(script, status=-signal.SIGABRT).stderr)

    def test_a_file_that_took_the_place_of_stderr_is_left_alone(self):
        script = "os.close(2); os.open('data', os.O_WRONLY | os.O_CREAT); take(30000)"
        self.assertEqual((self.play(script).folder.parent / "data").read_text(), "")

    def test_sizes_that_differ_never_read_the_same(self):
        run = self.play("take(free_mib() - 2560); take(2570)")
        self.assertIn("2570 MiB, with 2560 MiB free", run.stderr)
        self.assertRegex(self.text(run.folder), r"2570 MiB more, and 2560 MiB")
