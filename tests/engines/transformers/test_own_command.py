"""A contributor's own command runs on the simulated GPU, as docs/development/simulator.md says."""

import sys

from tests.engines import harness
from tests.engines.transformers import environment
from tests.support import MIB, ROOT

PROGRAM = """
import torch, vlmtrace
with vlmtrace.phase("kv_cache"):
    cache = torch.empty(64 << 20, dtype=torch.uint8, device="cuda")
"""


class OwnCommand(harness.EngineTestCase):
    def test_it_keeps_its_variables_and_is_no_engine(self):
        python, _ = environment.prepare()
        simulate = [sys.executable, "-m", "tests.engines.simulate"]
        command = [*simulate, python, "-c", PROGRAM]
        env = {"PYTHONPATH": f"{ROOT / 'python'}:{ROOT}"}
        run = harness.run_engine(environment.ENGINE, "own-command", command, gpus="4GiB", env=env)
        report = run.report()
        self.assertEqual(harness.phases(report)["kv_cache"], 64 * MIB, run.stderr)
        self.assertIsNone(report["engine"])
