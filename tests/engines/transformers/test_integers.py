"""Engines compute lengths on the GPU, so the simulator must give those their true values."""

from tests.engines import harness
from tests.engines.transformers import environment

PROGRAM = """
import torch
lengths = torch.tensor([3, 0, 4], device="cuda")
buffers = [torch.zeros(3, dtype=torch.long, device="cuda") for _ in range(2)]
torch._foreach_copy_(buffers, [lengths, 2 * lengths])
print("ends", lengths.cumsum(0).tolist())
print("used", lengths.nonzero().flatten().tolist())
print("copied", torch.cat(buffers).tolist())
"""


class Integers(harness.EngineTestCase):
    def test_small_tensors_have_their_values(self):
        python, env = environment.prepare()
        command = [python, "-c", PROGRAM]
        run = harness.run_engine(environment.ENGINE, "integers", command, gpus="4GiB", env=env)
        self.assertEqual(
            run.stdout.splitlines(), ["ends [3, 3, 7]", "used [0, 2]", "copied [3, 0, 4, 6, 0, 8]"]
        )
