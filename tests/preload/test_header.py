"""A program labels its own memory through include/vlmtrace.h."""

from tests.preload.case import PreloadTestCase, everything_in, phases_in_use
from tests.support import MIB


class Header(PreloadTestCase):
    def phases(self, scenario):
        return phases_in_use(self.only_device(self.play("phases", scenario)))

    def test_one_stack_takes_whichever_phase_is_set(self):
        expected = {"kv_cache": 2 * MIB, "vision_weights": 4 * MIB, "unknown": 8 * MIB}
        self.assertEqual(self.phases("one_call_site"), expected)

    def test_a_phase_belongs_to_its_thread(self):
        self.assertEqual(self.phases("other_thread"), {"kv_cache": 2 * MIB, "unknown": 8 * MIB})

    def test_a_name_that_is_not_a_phase_is_refused(self):
        self.assertEqual(self.phases("misspelt"), {"unknown": 2 * MIB})

    def test_a_failure_has_the_phase_that_was_set(self):
        run = self.play("phases", "out_of_memory", status=1, gpus="2000MiB")
        self.assertEqual(run.report()["failure"]["phase"], "vision_activations")

    def test_a_mark_is_recorded(self):
        run = self.play("phases", "mark", "request 7")
        occurrences = everything_in(run.traces[0]).count(b"request 7")
        control = self.play("phases", "one_call_site", "request 7")  # only in the command line
        self.assertGreater(occurrences, everything_in(control.traces[0]).count(b"request 7"))

    def test_a_huge_mark_does_no_harm(self):
        self.assertTrue(self.play("phases", "mark", "x" * 100_000).report()["complete"])

    def test_the_header_does_nothing_without_the_tracer(self):
        run = self.run_untraced(self.programs / "phases", "one_call_site")
        self.assertEqual((run.traces, run.stderr), ([], ""))
