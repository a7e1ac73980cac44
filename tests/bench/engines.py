"""What tracing adds to real PyTorch, transformers and vLLM, beside PyTorch's own recorder."""

import contextlib
import os
import re
import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from tests.bench.figures import BENCH, Figure, added, interleave, ratio, row, scratch
from tests.engines.transformers import environment
from tests.engines.vllm import models, server
from tests.format import reader
from tests.support import TRACER, Run, analyze

SCRIPT = Path(__file__).with_name("workloads.py")
MODES = ("untraced", "vlmtrace", "peer")
CYCLES = int(os.environ.get("BENCH_CYCLES", 20))
PAIRS, TURNS = 12, 60  # in a cycle
START_UPS = 6
OBSERVED_STEPS = 1000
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
            is_engine=True,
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


def time_a_tensor(worker):
    worker.ask()  # a server's caches are not cold
    span, count = worker.ask()
    return span / count


def time_the_peer(pair, kind):
    """It cannot be switched quickly, so one process has it on and one off, round about. Then they
    change places, which cancels what else differs between them."""
    halves = []
    for on, off in (pair, pair[::-1]):
        on.ask(f"peer {kind}")
        samples = interleave(
            PAIRS, peer=partial(time_a_tensor, on), untraced=partial(time_a_tensor, off)
        )
        on.ask("peer off")
        halves.append(added(samples, "peer").middle)
    return statistics.mean(halves)


def time_the_tracer(worker):
    samples = [worker.ask("turns")[0] for _ in range(TURNS // 2)]
    worker.ask("tracer 0")
    return samples


def time_a_cycle(pair):
    """The tracer is timed on both sides of the ring, so that they meet the same machine."""
    before = time_the_tracer(pair[0])
    ring = time_the_peer(pair, "ring")
    ours = statistics.median(before + time_the_tracer(pair[1]))
    return time_a_tensor(pair[0]), ours, ring, time_the_peer(pair, "unbounded")


@contextlib.contextmanager
def compare(title, workload):
    with (
        workers(workload, ["vlmtrace"], LD_PRELOAD=SWITCHED) as first,
        workers(workload, ["vlmtrace"], LD_PRELOAD=SWITCHED) as second,
    ):
        pair = first["vlmtrace"], second["vlmtrace"]
        pair[1].ask("tracer 0")
        base, ours, *peers = zip(*(time_a_cycle(pair) for _ in range(CYCLES)), strict=True)
        ring, unbounded = (Figure.of(peer).show("ns") for peer in peers)
        row(
            title,
            f"{statistics.median(base):.0f} ns untraced; +{Figure.of(ours).show('ns')}",
            f"+{ring} with a ring; +{unbounded} unbounded",
            "; ".join(ratio(ours, peer) for peer in peers),
        )
        yield pair[0]


def tensors():
    with compare("A tensor, 42 Python frames deep", "tensors"):
        pass


def forward():
    with compare("A tensor of a transformers forward pass", "forward"):
        pass


def decode():
    with compare("A tensor of vLLM's eager decode steps", "decode") as worker:
        worker.ask("tracer 1")
        total = 0
        while total < 600_000:  # for a whole stretch, with its state and its summary
            total += worker.ask()[1]
    (trace,) = worker.traces
    data = trace.read_bytes()
    chunks = list(reader.chunks(data))
    first, last = [at for at, chunk in enumerate(chunks) if chunk[1] == b"SUMM"][-2:]
    events = sum(
        kind > reader.THREAD
        for _, tag, _, records in chunks[first:last]
        for kind, *_ in reader.decode(records)
        if tag == b"CHNK"
    )
    row(
        "Trace size in those steps",
        f"{(chunks[last][0] - chunks[first][0]) / events:.3f} bytes an event",
        "",
        "",
    )


def observing():
    """The first steps have the looks that new stacks bring."""
    worker = Worker("decode", "vlmtrace", LD_PRELOAD=f"{BENCH / 'looks.so'}:{TRACER}")
    try:
        totals = [worker.ask("looks")]
        for steps in (10, OBSERVED_STEPS):
            for _ in range(steps):
                worker.ask()
            totals.append(worker.ask("looks"))
    finally:
        worker.kill()
    if not totals[0][0]:
        raise RuntimeError("no look was seen at start-up")
    titles = ("start-up", "first 10 eager steps", f"next {OBSERVED_STEPS:,} decode steps")
    for title, before, after in zip(titles, [(0, 0, 0), *totals], totals, strict=False):
        count, ours_ns, whole_ns = (b - a for a, b in zip(before, after, strict=True))
        row(
            f"Observing, in vLLM's {title}",
            f"{count} looks, {ours_ns / 1e6:.1f} ms",
            f"{whole_ns / 1e6:,.0f} ms of its thread's time",
            f"{ours_ns / whole_ns:.3%}",
        )


def count_events(title, workload):
    """Callgrind's last level stands for a core's own second level."""
    prefix = ["valgrind", "--tool=callgrind", "--instr-atstart=no", "--separate-threads=yes"]
    prefix += ["--cache-sim=yes", "--I1=32768,8,64", "--D1=32768,8,64", "--LL=524288,8,64"]
    counts = {}
    with workers(workload, prefix=prefix) as started:
        for mode, worker in started.items():
            (tensors,) = worker.ask(f"count {BENCH / 'counting.so'}")
            (dump,) = worker.folder.parent.glob("callgrind.out.*.1-01")
            found = re.search(r"^(?:summary|totals): (.*)", dump.read_text(), re.M)
            each = [int(word) / tensors for word in found[1].split()]
            counts[mode] = each[0], sum(each[3:6]), sum(each[6:9])
    for at, name in enumerate(("Instructions", "First-level misses", "Second-level misses")):
        base = counts["untraced"][at]
        ours, peer = (counts[mode][at] - base for mode in MODES[1:])
        cells = f"{base:.0f} untraced; +{ours:.0f}", f"+{peer:.0f}", f"{ours / max(peer, 1):.2f}"
        row(f"{name} a tensor, {title}", *cells)


def instructions():
    count_events("42 frames deep", "tensors")
    count_events("in the forward pass", "forward")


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


def cpu_seconds(session):
    """Of every thread of its processes, and of their children that have ended."""
    ticks = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            fields = path.read_text().rpartition(")")[2].split()
            ticks += sum(map(int, fields[11:15])) if int(fields[3]) == session else 0
    return ticks / os.sysconf("SC_CLK_TCK")


def start_vllm(core, mode, all_ready):
    """Returns the seconds until it is ready, by the clock and of CPU time. It then waits for the
    others, since its shutdown would take their core."""
    folder, env = scratch(), {} if mode == "vlmtrace" else {"LD_PRELOAD": None}
    models.qwen2_vl().write(folder / "model")
    options = {"gpus": "24GiB", "env": env, "wrapper": ["taskset", "-c", core]}
    began = time.perf_counter()
    with server.Server(server.NEW, folder, ["--enforce-eager"], **options) as vllm:
        if not vllm.starts():
            raise RuntimeError(vllm.run.stderr[-3000:])
        spans = time.perf_counter() - began, cpu_seconds(vllm.run.pid)
        all_ready.wait(timeout=600)
        return spans


def start_up():
    """A traced one and an untraced one share a core, so that they meet the same noise."""
    cores, pairs = sorted(os.sched_getaffinity(0))[:2], []
    start_vllm(cores[0], "vlmtrace", threading.Barrier(1))
    start = partial(start_vllm, all_ready=threading.Barrier(2 * len(cores)))
    with ThreadPoolExecutor(2 * len(cores)) as pool:
        while len(pairs) < START_UPS:
            batch = [[pool.submit(start, core, mode) for mode in MODES[:2]] for core in cores]
            pairs += [[future.result() for future in pair] for pair in batch]
    alone = statistics.median(untraced[1] for untraced, _ in pairs)
    for at, title in enumerate(("vLLM's start-up, by the clock", "Its CPU time")):
        more = Figure.of(traced[at] - untraced[at] for untraced, traced in pairs)
        row(
            title,
            f"{more.show('s')} more",
            f"{alone:.0f} s of CPU time, untraced",
            f"{more.middle / alone:.1%} ± {more.margin() / alone:.1%}",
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
