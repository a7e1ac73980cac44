"""A real Prometheus watches real vLLM, with the shipped rules, as ever larger images arrive."""

import random

from tests.accuracy.engines import case, models, running, vllm
from tests.engines.serving import ask
from tests.support import TracedTestCase
from tests.viewers import prometheus

MODEL, CARD_MIB, LEFT_GIB = models.QWEN2_5_VL_7B, 24564, 2
GROWTH = 1.25  # in pixels, from one image to the next


class Alerts(TracedTestCase):
    def test_silent_while_steady_and_firing_before_the_failure(self):
        folder, room_gib = self.scratch(), case.gib(CARD_MIB) - MODEL.weights_gib - case.CONTEXT_GIB
        flags = (vllm.EAGER, "--max-model-len", 32768, "--skip-mm-profiling")
        flags += vllm.leaving(random.Random(0), room_gib, LEFT_GIB)
        MODEL.write(folder / ask.MODEL)
        with (
            prometheus.watching(folder / "traces", self.scratch()) as server,
            running.launched(vllm, case.Case(MODEL, (CARD_MIB,), flags), folder) as run,
        ):

            def is_answered(width):
                return not running.refusal_of(run, case.Request(((int(width), 2048),)))

            self.assertTrue(running.starts(vllm, run), run.stderr)
            server.wait_for("vlmtrace_starting == 0")
            for width in range(400, 800, 50):
                self.assertTrue(is_answered(width))
            self.assertEqual(server.alerts_so_far(), set())
            for query in prometheus.dashboard_queries():
                self.assertTrue(server.query(query), query)

            width, warnings = 1600, []
            while width < 8000 and is_answered(width):
                warnings += [width] * ("GpuHeadroomLow" in server.alerts_so_far())
                width *= GROWTH
            print(f"[it warned at widths of {warnings}, and failed at {width}]", end=" ")
            self.assertTrue(warnings)
            self.assertEqual(run.report()["failure"]["phase"], "vision_activations")
            self.assertIn("GpuAllocationFailed", server.alerts_so_far())
