"""What tracing adds to real PyTorch, transformers and vLLM, beside PyTorch's own recorder."""

import contextlib
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.bench.figures import BENCH, Figure, added, interleave, row, scratch
from tests.engines.transformers import environment
from tests.engines.vllm import models, server
from tests.format import reader
from tests.support import TRACER, Run, analyze

SCRIPT = Path(__file__).with_name("workloads.py")
MODES = ("untraced", "vlmtrace", "peer")
CYCLES = int(os.environ.get("BENCH_CYCLES", 40))
START_UPS = 6
SWITCHED = f"{BENCH / 'switch.so'}:{TRACER}"
REAL_PYTHON = os.environ.get("BENCH_PYTHON")
SUM_SNAPSHOT = """\
import collections, pickle, sys, time
start = time.perf_counter()
sizes, live = collections.Counter(), {}
for entry in pickle.load(open(sys.argv[1], "rb"))["device_traces"][0]:
    if entry["action"] == "alloc":
        live[entry["addr"]] = entry
    elif entry["action"] == "free_completed":
        live.pop(entry["addr"], None)
for entry in live.values():
    sizes[tuple(frame["name"] for frame in entry["frames"])] += entry["size"]
print(time.perf_counter() - start)
"""


class Worker(Run):
    def __init__(self, workload, mode, prefix=(), **more):
        if workload == "decode":
            commands, env = server.prepare(server.NEW)
            python = commands / "python"
            env = env | {"VLLM_ENABLE_V1_MULTIPROCESSING": 0, "VLLM_LOGGING_LEVEL": "WARNING"}
        else:
            python, env = (REAL_PYTHON, {}) if REAL_PYTHON else environment.prepare()
        env = env | more | ({} if mode == "vlmtrace" else {"LD_PRELOAD": None})
        super().__init__(
            [*prefix, python, SCRIPT, workload, mode],
            scratch(),
            gpus=None if python == REAL_PYTHON else "24GiB",
            env=env,
        )

    def ask(self, line=""):
        print(line, file=self.child.stdin, flush=True)
        answer = self.child.stdout.readline()
        if not answer:
            raise RuntimeError(self.stderr[-3000:])
        return list(map(int, answer.split()))


@contextlib.contextmanager
def workers(workload, modes=MODES, **options):
    started = {mode: Worker(workload, mode, **options) for mode in modes}
    try:
        for worker in [*started.values()] * 3:
            worker.ask()
        yield started
    finally:
        for worker in started.values():
            worker.kill()


@contextlib.contextmanager
def compare(title, workload, cycles):
    with workers(workload, ["vlmtrace"], LD_PRELOAD=SWITCHED) as started:
        samples = [started["vlmtrace"].ask("turns") for _ in range(cycles)]
        base, ring, unbounded = (Figure.of(sample[at] for sample in samples) for at in range(3))
        ours = Figure.of(added for sample in samples for added in sample[3:])
        row(
            title,
            f"{base.middle:.0f} ns untraced; +{ours.show('ns')}",
            f"+{ring.show('ns')} with a ring; +{unbounded.show('ns')} unbounded",
            f"{ours.over(ring)}; {ours.over(unbounded)}",
        )
        yield started["vlmtrace"]


def tensors():
    with compare("A tensor, 42 Python frames deep", "tensors", CYCLES):
        pass


def forward():
    with compare("A tensor of a transformers forward pass", "forward", CYCLES):
        pass


def decode():
    with compare("A tensor of vLLM's eager decode steps", "decode", CYCLES) as worker:
        total = 0
        while total < 200_000:
            total += worker.ask()[1]
    (trace,) = worker.traces
    data = trace.read_bytes()
    chunks = list(reader.chunks(data))[-6:]
    events = sum(
        kind > reader.THREAD for chunk in chunks[:-1] for kind, *_ in reader.decode(chunk[3])
    )
    row(
        "Trace size in those steps",
        f"{(chunks[-1][0] - chunks[0][0]) / events:.3f} bytes an event",
        "",
        "",
    )


def instructions():
    counts, prefix = (
        {},
        ["valgrind", "--tool=callgrind", "--instr-atstart=no", "--separate-threads=yes"],
    )
    with workers("tensors", prefix=prefix) as started:
        for mode, worker in started.items():
            (count,) = worker.ask(f"count {BENCH / 'counting.so'}")
            (dump,) = worker.folder.parent.glob("callgrind.out.*.1-01")
            counts[mode] = (
                int(re.search(r"^(?:summary|totals): (\d+)", dump.read_text(), re.M)[1]) / count
            )
    ours, peer = (counts[mode] - counts["untraced"] for mode in MODES[1:])
    row(
        "Instructions a tensor, on the program's thread",
        f"{counts['untraced']:.0f} untraced; +{ours:.0f}",
        f"+{peer:.0f}",
        f"{ours / peer:.2f}",
    )


def tensor_latency():
    with workers("forward", ["vlmtrace"], LD_PRELOAD=SWITCHED) as started:
        spans = [started["vlmtrace"].ask(f"latency {is_traced}") for is_traced in (1, 0)]
    ours, base = (" / ".join(f"{ns / 1000:.1f}" for ns in each) + " us" for each in spans)
    row(
        "A tensor's hook in that forward pass: median / 99.9% / worst",
        ours,
        f"untraced: {base}",
        "",
    )


def start_up():
    """The two start side by side, so that they meet the same noise."""

    def start(env):
        folder = scratch()
        models.qwen2_vl().write(folder / "model")
        began = time.perf_counter()
        with server.Server(server.NEW, folder, ["--enforce-eager"], gpus="24GiB", env=env) as vllm:
            if not vllm.starts():
                raise RuntimeError(vllm.run.stderr[-3000:])
            return time.perf_counter() - began

    start({})
    samples, envs = {"untraced": [], "vlmtrace": []}, {"untraced": {"LD_PRELOAD": None}}
    with ThreadPoolExecutor(2) as pool:
        for index in range(START_UPS):
            names = sorted(samples, reverse=bool(index % 2))
            spans = pool.map(start, [envs.get(name, {}) for name in names])
            for name, span in zip(names, spans, strict=True):
                samples[name].append(span)
    more, base = added(samples, "vlmtrace"), Figure.of(samples["untraced"])
    row(
        "vLLM's start-up",
        f"{base.show('s')} untraced; {more.show('s')} more",
        "",
        f"{more.middle / base.middle:.1%} ± {more.margin() / base.middle:.1%}",
    )


def report():
    def time_ours():
        began = time.perf_counter()
        analyze("report", trace, "--at", "end").check_returncode()
        return time.perf_counter() - began

    snapshot = scratch() / "snapshot.pickle"
    with workers("forward", MODES[1:], PEER_ENTRIES=1 << 40) as started:
        for worker in started.values():
            total = 0
            while total < 170_000:  # the peer makes three entries of a tensor
                total += worker.ask()[1]
        started["peer"].ask(f"dump {snapshot}")
        trace = started["vlmtrace"].finish().traces[0]
    command = [sys.executable, "-c", SUM_SNAPSHOT, snapshot]
    samples = interleave(5, ours=time_ours, peer=lambda: float(subprocess.check_output(command)))
    ours, peer = map(Figure.of, samples.values())
    sizes = [f"{path.stat().st_size / 1e6:.3g} MB" for path in (trace, snapshot)]
    row(
        f"A report on {total:,} tensors",
        f"{ours.show('ms', 1e-3)}; {sizes[0]}",
        f"{peer.show('ms', 1e-3)}; {sizes[1]}",
        f"1/{peer.middle / ours.middle:.0f}",
    )
