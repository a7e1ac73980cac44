"""Traces of real SGLang, against the figures that it gave in the same runs."""

from pathlib import Path

from tests.engines import harness
from tests.engines.serving import checks
from tests.engines.sglang.scenarios import SCENARIOS

HERE = Path(__file__).parent


class Recorded(checks.ScenarioTestCase):
    pass


harness.add_tests(
    Recorded, SCENARIOS.values(), lambda test, scenario: test.check_recording(scenario, HERE)
)
