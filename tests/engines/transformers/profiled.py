"""Prints the memory events that torch.profiler gets for three tensors."""

import torch
from torch.profiler import ProfilerActivity, profile

torch.empty(1, device="cuda")
with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
    for size_mib in (1, 2, 4):
        torch.empty(size_mib << 20, dtype=torch.uint8, device="cuda")

changes = [
    event.nbytes()
    for event in profiler.profiler.kineto_results.events()
    if event.name() == "[memory]"
]
print("allocated", sum(change for change in changes if change > 0))
print("freed", -sum(change for change in changes if change < 0))
