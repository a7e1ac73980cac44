"""`vlmtrace top`, a frame at a time. tests/viewers drives it in a terminal."""

import re

from tests.share.case import ShareTestCase

# A MiB is kept for each millisecond that passes, however slowly this runs.
LEAKING = """
    import time
    take(4000, "kv_cache")
    start, kept = time.monotonic(), 0
    while True:
        time.sleep(0.01)
        due = int((time.monotonic() - start) * 500) * 2
        take(due - kept, {phase!r})
        if kept < 2000 <= due:
            print("ready", flush=True)
        kept = due
"""


class Top(ShareTestCase):
    def frame_of_growing(self, phase):
        run = self.launch(LEAKING.format(phase=phase), gpus="1000GiB").wait_until_ready()
        return self.output("top", run.folder)

    def test_a_model_that_is_loading_is_no_leak(self):
        self.assertNotRegex(self.frame_of_growing("llm_weights"), "full in|not growing")

    def test_a_steady_launch(self):
        run = self.launch("take(4096, 'kv_cache'); ready()").wait_until_ready()
        frame = self.output("top", run.folder)
        self.assertIn("1 process running", frame)
        self.assertRegex(frame, r"KV cache +4.0 GiB")
        self.assertNotIn("full in", frame)

    def test_a_leak_gets_its_holder_and_the_time_left(self):
        frame = self.frame_of_growing("llm_activations")
        rate = re.search(r"\+([\d.]+) GiB a minute, full in 1\dm", frame)
        self.assertTrue(rate, frame)
        self.assertAlmostEqual(float(rate[1]), 60_000 / 1024, delta=15)
        self.assertRegex(frame, r"Growing over the last .*\n.*/min")

    def test_one_that_has_ended_points_to_the_report(self):
        frame = self.output("top", self.play("take(30000)").folder)
        self.assertRegex(frame, r"(?s)ended after.*vlmtrace report")
