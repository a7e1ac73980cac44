"""The network that a process sees once it has PyTorch on the simulated GPU."""

from tests.engines import harness
from tests.engines.transformers import environment
from tests.tooling.test_guests import LOOK_AROUND, AloneOnLoopback


class Network(AloneOnLoopback, harness.EngineTestCase):
    def look_around(self):
        python, env = environment.prepare()
        command = [python, "-c", f"import torch; torch.empty(1, device='cuda')\n{LOOK_AROUND}"]
        return harness.run_engine(environment.ENGINE, "network", command, gpus="4GiB", env=env)
