"""Runs one round of a workload for each line of input, and prints how long it took.

usage: workloads.py tensors|forward|decode untraced|vlmtrace|peer

The line `count LIBRARY` runs a round for callgrind, and `dump FILE` saves the peer's history.
`peer off|ring|unbounded` sets PyTorch's recorder. The rest need switch.so: `tracer 0|1` sends the
reports past vlmtrace or through it, `latency 0|1` times each of them, and `turns` prints the
nanoseconds that vlmtrace adds to a tensor. With looks.so, `looks` prints how many looks it has
taken at the engine's objects, their nanoseconds, and those of this thread.
"""

import ctypes
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

import torch

from tests.engines.transformers import qwen2_vl
from tests.engines.vllm import models

FRAMES, TENSORS = 42, 5000
PEER_ENTRIES = int(os.environ.get("PEER_ENTRIES", 100_000))


class Layer:
    def forward(self, depth, work):
        return self.forward(depth - 1, work) if depth else work()


def deep(work):
    """Leaves room for the last layer and `work`."""
    return Layer().forward(FRAMES - sum(1 for _ in traceback.walk_stack(sys._getframe())) - 2, work)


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
    options = SamplingParams(max_tokens=30_000, ignore_eos=True, temperature=0, detokenize=False)
    for index in range(4):
        engine.llm_engine.add_request(str(index), "Hello", options)
    return engine.llm_engine.step


def time_each_report(work, is_traced):
    switch, spans = ctypes.CDLL(None), (ctypes.c_long * 300_000)()
    switch.switch_tracer(is_traced)
    switch.time_reports(spans, len(spans))
    while not spans[-1]:
        work()
    spans = sorted(spans)
    return spans[len(spans) // 2], spans[len(spans) * 999 // 1000], spans[-1]


def allocated():
    return torch.cuda.memory_stats()["allocation.all.allocated"]


def record_history(**options):
    torch.cuda.memory._record_memory_history(stacks="python", context="alloc", **options)


def time_round(work):
    before, start = allocated(), time.perf_counter_ns()
    work()
    return time.perf_counter_ns() - start, allocated() - before


def set_peer(work, kind):
    """It forgets its history when it is turned off, so a ring is filled each time."""
    if kind == "off":
        torch.cuda.memory._record_memory_history(None)
    elif kind == "unbounded":
        record_history()
    else:
        record_history(max_entries=PEER_ENTRIES)
        full = allocated() + PEER_ENTRIES // 3  # it makes three entries of a tensor
        while allocated() < full:
            work()


def take_turns(work):
    """Over two rounds, each part of the work is done once traced and once not."""
    switch, sums = ctypes.CDLL(None), (ctypes.c_long * 2)()
    for is_traced in (1, 0):
        switch.switch_tracer(is_traced)
        switch.alternate(sums)
        work()
        reports = switch.alternate(None)
    return round((sums[1] - sums[0]) / (reports / 2))  # a tensor is made and freed


def serve(work, answers):
    for command, *arguments in (line.split() or [""] for line in sys.stdin):
        figures = ()
        if command == "latency":
            figures = time_each_report(work, int(*arguments))
        elif command == "dump":
            torch.cuda.memory._dump_snapshot(*arguments)
        elif command == "turns":
            figures = (take_turns(work),)
        elif command == "looks":
            totals = (ctypes.c_long.in_dll(ctypes.CDLL(None), f"look_{n}") for n in ("count", "ns"))
            figures = (*(total.value for total in totals), time.thread_time_ns())
        elif command == "peer":
            set_peer(work, *arguments)
        elif command == "tracer":
            ctypes.CDLL(None).switch_tracer(int(*arguments))
        elif command == "count":
            counter = ctypes.CDLL(*arguments)
            for begin in (int, counter.counting_start):  # the first round's stacks are new
                before = allocated()
                begin()
                work()
            counter.counting_stop()
            figures = (allocated() - before,)
        else:
            figures = time_round(work)
        print(*figures, file=answers, flush=True)


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    with tempfile.TemporaryDirectory() as scratch:
        work = globals()[sys.argv[1]](Path(scratch))
        if sys.argv[2] == "peer":
            record_history(max_entries=PEER_ENTRIES)
        serve(work, answers)
