"""Traces of real LMDeploy, against the figures that it gave in the same runs."""

from pathlib import Path

from tests.engines import harness
from tests.engines.lmdeploy.scenarios import SCENARIOS
from tests.engines.recording import Recording
from tests.engines.serving import checks

HERE = Path(__file__).parent


class Recorded(checks.ScenarioTestCase):
    def test_a_failure_in_turbominds_warm_up_gets_room_for_the_rest_of_it(self):
        """With 0.87, which frees 426 MiB, this server ran out again."""
        report = Recording(HERE / "turbomind-warm-up", type(self)).report()
        flag, value = harness.first_fix(report)["args"]
        self.assertEqual(flag, "--cache-max-entry-count")
        self.assertLess(float(value), 0.8)


harness.add_tests(
    Recorded, SCENARIOS.values(), lambda test, scenario: test.check_recording(scenario, HERE)
)
