"""Which failed request is the failure, and what the tracer prints about it."""

import signal

from tests.report.case import ReportTestCase
from tests.support import MIB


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
