"""Uses the parts of PyTorch that generate.py does not, and prints `name integer` lines."""

import torch


def compute_with_integers():
    numbers = torch.arange(10, device="cuda")
    numbers += 1
    evens = numbers[numbers % 2 == 0]
    print("sum_of_repeated_evens", evens.repeat_interleave(evens).sum().item())
    rows = torch.zeros(10, 1 << 20, device="cuda")
    print("selected", rows[(numbers > 7).unsqueeze(1).expand_as(rows)].numel())


def capture_a_graph():
    batch = torch.zeros(4096, 4096, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        (batch * 2).relu()
    graph.replay()
    segments = torch.cuda.memory_snapshot(graph.pool())
    print("graph_bytes", sum(segment["total_size"] for segment in segments))
    return graph


def main():
    compute_with_integers()
    kept = [capture_a_graph()] if torch.cuda.get_allocator_backend() == "native" else []
    kept.append(torch.empty(1 << 30, dtype=torch.uint8, device="cuda"))  # makes this the peak
    print("max_memory_allocated", torch.cuda.max_memory_allocated())


if __name__ == "__main__":
    main()
