"""PyTorch's tensors and its own OOM are seen through c10's report functions, and forwarded.

The program itself checks that each report reaches the stand-in libc10 unchanged.
"""

from tests.format import reader
from tests.preload.case import TOO_MUCH, PreloadTestCase, in_use
from tests.support import MIB, Counts


class Tensors(PreloadTestCase):
    def command(self):
        return ["tensors"]

    def outcome_of(self, *arguments, status):
        return self.play(*self.command(), *arguments, status=status).report()

    def test_tensors_are_counted_apart_from_their_segment_and_from_the_cpus(self):
        run = self.play(*self.command(), "on_both")
        self.assert_counts(run, Counts(1, 0, 64 * MIB, 64 * MIB))
        self.assertEqual(run.process()["tensors"], 3)
        self.assertEqual(run.process()["tensor_peak_bytes"], 40 * MIB)

    def test_the_rest_of_a_segment_is_cached(self):
        device = self.only_device(self.play(*self.command(), "carve"), "end")
        self.assertEqual((in_use(device), device["cached_bytes"]), (14 * MIB, 50 * MIB))

    def test_a_tensors_time_is_no_older_than_a_tick_of_the_kernel(self):
        (trace,) = self.play(*self.command(), "frees_after_pauses").traces
        times_us = [each.time_us for each in reader.read(trace) if each.type == reader.TENSOR_FREE]
        self.assertGreater(min(times_us[1] - times_us[0], times_us[2] - times_us[1]), 89_000)

    def test_cpu_tensors_alone_make_no_trace(self):
        run = self.play(*self.command(), "on_the_cpu")
        self.assertEqual((run.traces, run.stderr), ([], ""))

    def test_the_failure_carries_pytorchs_request_and_the_tensors_live_then(self):
        report = self.outcome_of("out_of_memory", 1, status=1)
        self.assertEqual(report["outcome"], "oom")
        self.assertEqual(report["failure"]["requested_bytes"], TOO_MUCH - 512)
        self.assertEqual(in_use(report["devices"][0]), 14 * MIB)

    def test_pytorchs_oom_counts_even_if_the_program_exits_cleanly(self):
        self.assertEqual(self.outcome_of("out_of_memory", 0, status=0)["outcome"], "oom")

    def test_an_oom_needs_no_failed_call(self):
        report = self.outcome_of("over_the_fraction", status=1)
        self.assertEqual(report["outcome"], "oom")
        self.assertEqual(report["failure"]["requested_bytes"], 100 * MIB)

    def test_a_program_that_carries_on_allocating_has_recovered(self):
        report = self.outcome_of("carries_on", status=0)
        self.assertEqual((report["outcome"], report["failure"]), ("ok", None))

    def test_a_tensor_from_the_cache_recovers_a_failed_call(self):
        report = self.outcome_of("served_from_the_cache", 3, status=3)
        self.assertEqual((report["outcome"], report["failure"]), ("failed", None))

    def test_a_failed_call_that_the_allocator_recovers_from_prints_nothing(self):
        run = self.play(*self.command(), "served_from_the_cache", 0)
        self.assertEqual(len(run.tracer_lines), 1, run.stderr)

    def test_a_server_that_hangs_is_explained_while_it_runs(self):
        run = self.pause(*self.command(), "hangs_after_failing")
        self.assertEqual(run.report()["outcome"], "oom")
        self.assertIn("vlmtrace report", run.tracer_lines[-1])

    def test_messages_about_repeated_ooms_are_rate_limited(self):
        once = self.play(*self.command(), "out_of_memory", 1, status=1)
        often = self.play(*self.command(), "keeps_failing", status=1)
        self.assertGreater(len(once.tracer_lines), 1)
        self.assertLess(len(often.tracer_lines), 20 * len(once.tracer_lines))


class TensorsInALocalLibrary(Tensors):
    def command(self):
        return ["run_local", self.programs / "tensors.so"]
