"""Real LMDeploy on the simulated GPU: the report against the engine's own figures."""

from tests.engines import harness
from tests.engines.lmdeploy.scenarios import SCENARIOS
from tests.engines.serving import checks


class Serve(checks.ScenarioTestCase):
    pass


harness.add_tests(Serve, SCENARIOS.values(), Serve.check_run)
