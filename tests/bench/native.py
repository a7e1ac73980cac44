"""What tracing adds to CUDA calls and to other processes."""

import functools
import os
import time

from tests.bench.figures import BENCH, Figure, added, interleave, row, scratch
from tests.support import TRACER, Run

ROUNDS = 300_000


def _calls(mode, threads=1, rounds=ROUNDS, **env):
    env = {"LD_LIBRARY_PATH": BENCH, "VLMTRACE_NVML": 0, **env}
    return Run([BENCH / "calls", mode, threads, rounds], scratch(), env=env).finish().facts


def cuda_call():
    def time_ns(mode, **env):
        return lambda: _calls(mode, **env)["wall_ns"] / ROUNDS

    samples = interleave(
        21,
        untraced=time_ns("allocate", LD_PRELOAD=None),
        vlmtrace=time_ns("allocate"),
        bare=time_ns("unwind", LD_PRELOAD=None),
    )
    ours, bare = added(samples, "vlmtrace"), Figure.of(samples["bare"])
    row(
        "An allocation, 35 native frames deep",
        f"+{ours.show('ns')}",
        f"one unw_backtrace: {bare.show('ns')}",
        ours.over(bare),
    )


def threads():
    def cpu_ns(count):
        return lambda: _calls("free", count)["cpu_ns"] / (2 * ROUNDS * count)

    cores = len(os.sched_getaffinity(0))
    one, many = map(Figure.of, interleave(15, one=cpu_ns(1), many=cpu_ns(cores)).values())
    row(
        f"CPU time an event, with {cores} threads",
        many.show("ns"),
        f"one thread: {one.show('ns')}",
        many.over(one),
    )


def call_latency():
    shown = []
    for env in ({}, {"LD_PRELOAD": None}):
        facts = _calls("latency", rounds=3_000_000, **env)
        shown.append(
            " / ".join(f"{facts[f'{name}_ns'] / 1000:.1f}" for name in ("median", "rare", "worst"))
        )
    row("A CUDA call: median / 99.9% / worst", f"{shown[0]} us", f"untraced: {shown[1]} us", "")


def idle_process():
    def run(**env):
        env["TMPDIR"] = os.environ["TMPDIR"]
        began = time.perf_counter()
        os.waitpid(os.posix_spawn("/bin/true", ["true"], env), 0)
        return time.perf_counter() - began

    samples = interleave(500, untraced=run, vlmtrace=functools.partial(run, LD_PRELOAD=str(TRACER)))
    row("A process that never uses CUDA", f"+{added(samples, 'vlmtrace').show('ms', 1e-3)}", "", "")
