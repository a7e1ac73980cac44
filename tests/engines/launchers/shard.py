"""Is one rank's share of a small vision model, for torchrun and for Ray."""

import os
import time

import torch

WIDTH, WIDE = 1024, 4096


class VisionTower(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.up = torch.nn.Linear(WIDTH, WIDE, bias=False)

    def forward(self, patches):
        return self.up(torch.empty(patches, WIDTH, device="cuda"))


class Shard:
    def __init__(self):
        self.tower = VisionTower().to("cuda")

    @torch.no_grad()
    def encode(self, patches):
        self.tower(patches)

    def account(self):
        return {
            "pid": os.getpid(),
            "clock": int(time.time()),
            "weights": self.tower.up.weight.nbytes,
            "peak": torch.cuda.max_memory_allocated(),
        }
