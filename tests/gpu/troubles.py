"""Gets real PyTorch into one kind of trouble, sized to the GPU, and prints PyTorch's counters.

usage: python3 troubles.py NAME
"""

import ctypes
import sys

import torch
from torch import nn

GIB = 1 << 30


def block(size_bytes):
    return torch.empty(size_bytes, dtype=torch.uint8, device="cuda")


def free_bytes():
    return torch.cuda.mem_get_info()[0]


class Attention(nn.Module):
    def forward(self, x):
        heads = x.view(len(x), 16, -1).transpose(0, 1)
        scores = (heads @ heads.transpose(1, 2)).softmax(-1)
        return (scores @ heads).transpose(0, 1).reshape(x.shape)


class DecoderLayer(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(1024, 4096), nn.Linear(4096, 1024)

    def forward(self, x):
        return x + self.down(nn.functional.gelu(self.up(x)))


class LanguageModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(*(DecoderLayer() for _ in range(32)))

    def forward(self, x):
        return self.layers(x)


class VisionModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.attention = nn.Linear(1024, 1024), Attention()

    def forward(self, x):
        return self.attention(self.embed(x))


def fragmentation():
    """Each large segment is freed but for one small tensor, and then a larger block is needed."""
    size, pins = free_bytes() // 10, []
    for _ in range(9):
        block(size)
        pins += [block(size - (64 << 20)), block(64 << 20)]
    del pins[::2]
    block(3 * size)


@torch.no_grad()
def leak():
    model, answers = LanguageModel().cuda(), []
    ballast = block(free_bytes() - 4 * GIB)
    while ballast is not None:
        answers.append(model(torch.zeros(8192, 1024, device="cuda")))


def autograd():
    LanguageModel().cuda()(torch.zeros(free_bytes() // 600_000, 1024, device="cuda"))


@torch.no_grad()
def attention():
    model = VisionModel().cuda()
    for patches in (1_000, 70_001):
        model(torch.zeros(patches, 1024, device="cuda"))


@torch.no_grad()
def graphs():
    """Captures a graph for each batch size, each in a pool of its own."""
    model, kept = LanguageModel().cuda(), []
    batch = torch.zeros(16384, 1024, device="cuda")
    model(batch)
    kept.append(block(free_bytes() - 3 * GIB))
    for rows in range(16384, 0, -256):
        kept.append(torch.cuda.CUDAGraph())
        with torch.cuda.graph(kept[-1]):
            model(batch[:rows])


def pinned():
    """Would offload to more pinned memory than any host has."""
    model = LanguageModel().cuda()
    return model, torch.empty(1 << 44, dtype=torch.uint8, pin_memory=True)


@torch.no_grad()
def stack_limit():
    """The driver sets aside a stack for every thread that the GPU can run."""
    model = LanguageModel().cuda()
    ballast = block(free_bytes() - 18 * GIB)
    ctypes.CDLL("libcuda.so.1").cuCtxSetLimit(0, ctypes.c_size_t(64 << 10))
    return ballast, model(torch.zeros(131072, 1024, device="cuda"))


def unexplained():
    return block(free_bytes() // 2), block(free_bytes() + GIB)


def neighbour():
    """Holds all but 10 GiB until its input closes."""
    held = block(free_bytes() - 10 * GIB)
    print("ready", flush=True)
    return sys.stdin.read(), held


if __name__ == "__main__":
    try:
        globals()[sys.argv[1]]()
    finally:
        print("max_memory_allocated", torch.cuda.max_memory_allocated())
        print("tensors", torch.cuda.memory_stats()["allocation.all.allocated"])
