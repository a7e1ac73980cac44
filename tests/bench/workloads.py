"""Runs one round of a workload for each line of input, and prints how long it took.

usage: workloads.py tensors|forward|decode untraced|vlmtrace|peer

The line `latency` times each tensor alone, `count LIBRARY` runs a round for callgrind, and
`dump FILE` saves the peer's history.
"""

import ctypes
import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

import torch

from tests.engines.transformers import qwen2_vl
from tests.engines.vllm import models

FRAMES, TENSORS, NEW_TOKENS = 42, 5000, 16


class Layer:
    def forward(self, depth, work):
        return self.forward(depth - 1, work) if depth else work()


def deep(work):
    """The module, serve, its lambda, this and `work` are frames too."""
    return Layer().forward(FRAMES - 6, work)


def tensors(_):
    like = torch.empty(1024, device="cuda")

    def work():
        for _ in range(TENSORS):
            torch.empty_like(like)

    return lambda: deep(work)


def forward(folder):
    sys.path.insert(0, str(Path(qwen2_vl.__file__).parent))
    from transformers import Qwen2VLForConditionalGeneration

    qwen2_vl.write_checkpoint(folder)
    model = Qwen2VLForConditionalGeneration.from_pretrained(folder, device_map="cuda")
    tokens = torch.ones(1, 16, dtype=torch.long, device="cuda")
    return torch.inference_mode()(lambda: model(input_ids=tokens))


def decode(folder):
    from vllm import LLM, SamplingParams

    models.qwen2(layers=28).write(folder / "model")
    engine = LLM(str(folder / "model"), load_format="dummy", enforce_eager=True)
    options = SamplingParams(max_tokens=NEW_TOKENS, ignore_eos=True, temperature=0)
    return lambda: engine.generate(["Hello"] * 4, options, use_tqdm=False)


def time_each_tensor():
    like, spans = torch.empty(1024, device="cuda"), [0] * 300_000
    for index in range(len(spans)):
        start = time.perf_counter_ns()
        torch.empty_like(like)
        spans[index] = time.perf_counter_ns() - start
    spans.sort()
    return spans[len(spans) // 2], spans[len(spans) * 999 // 1000], spans[-1]


def allocated():
    return torch.cuda.memory_stats()["allocation.all.allocated"]


def serve(work, answers):
    for command, *arguments in (line.split() or [""] for line in sys.stdin):
        figures = ()
        if command == "latency":
            figures = deep(time_each_tensor)
        elif command == "dump":
            torch.cuda.memory._dump_snapshot(*arguments)
        else:
            counter = ctypes.CDLL(*arguments) if command == "count" else None
            before = allocated()
            if counter:
                counter.counting_start()
            start = time.perf_counter_ns()
            work()
            span = time.perf_counter_ns() - start
            if counter:
                counter.counting_stop()
            figures = span, allocated() - before
        print(*figures, file=answers, flush=True)


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    with tempfile.TemporaryDirectory() as scratch:
        work = globals()[sys.argv[1]](Path(scratch))
        if sys.argv[2] == "peer":
            entries = int(os.environ.get("PEER_ENTRIES", 100_000))
            torch.cuda.memory._record_memory_history(
                stacks="python", context="alloc", max_entries=entries
            )
        serve(work, answers)
