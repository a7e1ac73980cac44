"""How a launch ended, and which failed call, if any, was the cause."""

import signal
import socket

from tests.preload.case import TOO_MUCH, PreloadTestCase, in_use
from tests.support import MIB, Counts

STATUS_OF = {"abort": -signal.SIGABRT, "kill": -signal.SIGKILL, "quick": 3, "_0": 0, "_3": 3}


class EndingsTestCase(PreloadTestCase):
    def end(self, scenario, how, **options):
        return self.play("endings", scenario, how, status=STATUS_OF.get(how, how), **options)

    def assert_no_failure(self, scenario, how, outcome):
        report = self.end(scenario, how).report()
        self.assertEqual((report["outcome"], report["failure"]), (outcome, None), how)

    def assert_failure(self, run, call, requested_bytes):
        """`call` may be followed by a suffix of the export, such as _v2."""
        report = run.report()
        self.assertEqual(report["outcome"], "oom", run)
        self.assertEqual(report["failure"]["call"].split("_")[0], call, run)
        self.assertEqual(report["failure"]["requested_bytes"], requested_bytes, run)
        return report["failure"]


class Outcomes(EndingsTestCase):
    def test_a_clean_exit_is_ok(self):
        self.assert_no_failure("no_failure", 0, "ok")
        self.assert_no_failure("no_failure", "_0", "ok")

    def test_another_status_is_failed(self):
        self.assert_no_failure("no_failure", 3, "failed")
        self.assert_no_failure("no_failure", "_3", "failed")

    def test_a_quick_exit_is_an_exit(self):
        self.assert_no_failure("no_failure", "quick", "failed")

    def test_no_exit_is_killed(self):
        self.assert_no_failure("no_failure", "abort", "killed")
        self.assert_no_failure("no_failure", "kill", "killed")

    def test_only_the_low_byte_of_a_status_counts(self):
        self.assertEqual(self.play("endings", "no_failure", 256).report()["outcome"], "ok")

    def test_a_live_process_is_running_and_already_readable(self):
        run = self.pause("endings", "no_failure", "pause")
        self.assertEqual(run.report()["outcome"], "running")
        self.assert_counts(run, Counts(1, 0, 64 * MIB, 64 * MIB))
        self.assertEqual(run.finish().report()["outcome"], "ok")

    def test_calls_from_an_exit_handler_are_recorded(self):
        run = self.end("calls_during_exit", 3)
        self.assert_counts(run, Counts(2, 1, 64 * MIB, 65 * MIB))
        self.assertEqual(run.report()["outcome"], "failed")


class Failures(EndingsTestCase):
    def check_runtime_call(self, scenario, call, driver_call):
        """A static runtime's own calls are out of reach, so the driver's is the outermost."""
        for run in self.play_each(self.on_each_runtime("runtime_failures"), scenario, status=1):
            self.assert_failure(run, driver_call if ".static" in str(run) else call, TOO_MUCH)

    def test_the_failure_says_who_asked_for_what_and_where(self):
        run = self.end("failure", 1)
        failure = self.assert_failure(run, "cuMemAlloc", TOO_MUCH)
        self.assertEqual((failure["pid"], failure["device"]), (run.pid, 0))
        self.assertEqual(failure["host"], socket.gethostname())
        functions = [frame["function"] for frame in failure["stack"]]
        self.assertEqual(functions[:2], ["ask_for_too_much", "serve_request"])
        self.assertIn("main", functions)
        self.assert_counts(run, Counts(1, 0, 64 * MIB, 64 * MIB))

    def test_a_failure_explains_any_bad_ending(self):
        for how in ("_3", "abort", "kill"):
            self.assert_failure(self.end("failure", how), "cuMemAlloc", TOO_MUCH)

    def test_the_first_of_two_failures_is_the_cause(self):
        self.assert_failure(self.end("two_failures", 1), "cuMemAlloc", TOO_MUCH)

    def test_a_failure_in_each_runtime_call(self):
        self.check_runtime_call("plain", "cudaMalloc", "cuMemAlloc")
        self.check_runtime_call("pitched", "cudaMallocPitch", "cuMemAllocPitch")
        self.check_runtime_call("pitched_3d", "cudaMalloc3D", "cuMemAllocPitch")
        self.check_runtime_call("stream_ordered", "cudaMallocAsync", "cuMemAllocAsync")
        self.check_runtime_call("named_pool", "cudaMallocFromPoolAsync", "cuMemAllocFromPoolAsync")
        self.check_runtime_call("array_3d", "cudaMalloc3DArray", "cuArray3DCreate")

    def test_a_failure_to_create_physical_memory(self):
        self.assert_failure(self.end("physical_failure", 1), "cuMemCreate", TOO_MUCH)

    def test_another_error_is_not_an_oom(self):
        self.assert_no_failure("invalid_call", 3, "failed")

    def test_a_launch_that_exits_cleanly_has_recovered(self):
        self.assert_no_failure("failure", 0, "ok")

    def test_the_report_can_stop_at_the_failure_the_peak_or_the_end(self):
        run = self.end("failure_between_peak_and_end", 1)
        used = {at: in_use(self.only_device(run, at)) for at in (None, "failure", "peak", "end")}
        self.assertEqual(
            used, {None: 192 * MIB, "failure": 192 * MIB, "peak": 576 * MIB, "end": 64 * MIB}
        )


class FailuresOnAFullDevice(EndingsTestCase):
    def test_a_thread_that_then_gets_its_memory_has_recovered(self):
        self.assert_no_failure("retry", 3, "failed")
        self.assert_no_failure("retry", "kill", "killed")

    def test_a_recovered_failure_does_not_hide_a_later_one(self):
        self.assert_failure(self.end("retry_then_failure", 1), "cuMemAlloc", TOO_MUCH)

    def test_another_threads_success_is_no_recovery(self):
        run = self.end("other_thread_succeeds", 1)
        self.assert_failure(run, "cuMemAlloc", 256 * MIB)
        self.assertEqual(self.only_device(run)["free_bytes"], 128 * MIB)

    def test_no_room_for_a_context(self):
        report = self.end("context_failure", 1, gpus="200MiB").report()
        self.assertEqual(report["outcome"], "oom")
        self.assertEqual(report["failure"]["call"], "cuDevicePrimaryCtxRetain")

    def test_a_runtime_call_that_fails_before_it_reaches_an_allocation(self):
        programs = [f"runtime_failures.{major}" for major in self.majors]
        for run in self.play_each(programs, "first_call", status=1, gpus="200MiB"):
            self.assert_failure(run, "cudaMalloc", MIB)

    def test_no_room_to_launch_a_graph(self):
        report = self.play("graphs", "launch_that_does_not_fit", status=1).report()
        self.assertEqual((report["outcome"], report["failure"]["call"]), ("oom", "cuGraphLaunch"))
