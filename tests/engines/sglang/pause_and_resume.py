"""Makes weights and a KV cache under torch_memory_saver, then pauses and resumes them.

After each step it prints `ready`, and waits for a line of input.
"""

import sys

import torch
from torch_memory_saver import torch_memory_saver as saver


class SmallVisionModel(torch.nn.Linear):
    pass


def allocate_kv_cache():
    return torch.empty(1 << 30, dtype=torch.uint8, device="cuda")


def wait():
    print("ready", flush=True)
    sys.stdin.readline()


with saver.region("weights"):
    model = SmallVisionModel(8192, 8192, bias=False, device="cuda")
with saver.region("kv_cache"):
    cache = allocate_kv_cache()
outside = torch.empty(64 << 20, dtype=torch.uint8, device="cuda")
print("vision_weights", model.weight.nbytes)
print("kv_cache", cache.nbytes)
print("unknown", outside.nbytes)
wait()
saver.pause("kv_cache")
wait()
saver.pause("weights")
wait()
saver.resume()
wait()
