"""Runs PyTorch out of memory, then prints PyTorch's own counters and dies of the exception.

usage: python3 fill_gpu.py eager|capture
"""

import sys

import torch

REQUEST_BYTES = 1 << 30


def fill(kept):
    while True:
        kept.append(torch.empty(REQUEST_BYTES, dtype=torch.uint8, device="cuda"))


def capture_and_replay(matrix):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        doubled = matrix * 2
    matrix.fill_(21)
    graph.replay()
    print("replayed", int(doubled[0, 0].item()))
    return graph


def main(mode):
    matrix = torch.ones(2048, 2048, device="cuda")
    for rows in (1, 100, 2048):
        (matrix[:rows] @ matrix).sum().item()
    kept = []
    try:
        if mode == "capture":
            kept.append(capture_and_replay(matrix))
            with torch.cuda.graph(torch.cuda.CUDAGraph()):
                fill(kept)
        else:
            fill(kept)
    except torch.cuda.OutOfMemoryError:
        print("request", REQUEST_BYTES)
        print("filled", REQUEST_BYTES * sum(map(torch.is_tensor, kept)))
        print("peak", torch.cuda.max_memory_allocated())
        print("tensors", torch.cuda.memory_stats()["allocation.all.allocated"])
        print("reserved", torch.cuda.memory_reserved())
        print("free", torch.cuda.mem_get_info()[0])
        print("total", torch.cuda.mem_get_info()[1])
        raise


if __name__ == "__main__":
    main(sys.argv[1])
