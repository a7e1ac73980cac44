"""Traces of real SGLang, against the figures that it gave in the same runs."""

from pathlib import Path

from tests.engines import harness
from tests.engines.recording import Recording
from tests.engines.serving import checks
from tests.engines.sglang.scenarios import SCENARIOS

HERE = Path(__file__).parent


class Recorded(checks.ScenarioTestCase):
    def test_where_preparing_images_on_the_cpu_is_no_cure_the_cache_gives_way(self):
        """With --image-processor-backend pil, both servers ran out again."""
        for name in ("encoder-comes-next", "own-processor"):
            report = Recording(HERE / name, type(self)).report()
            self.assertEqual(harness.causes(report)[0], "stray-context")
            self.assertEqual(harness.first_fix(report)["args"][0], "--mem-fraction-static", name)


harness.add_tests(
    Recorded, SCENARIOS.values(), lambda test, scenario: test.check_recording(scenario, HERE)
)
