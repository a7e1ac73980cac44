"""What tracing adds to CUDA calls and to other processes, and how the analyzer scales."""

import functools
import os
import time

from tests.bench.figures import BENCH, Figure, added, interleave, row, scratch
from tests.support import BUILD, MIB, TRACER, Run, memory_of_report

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


def _time_report(title, folder, events):
    def once():
        began = time.perf_counter()
        peak_bytes = memory_of_report(folder)
        return time.perf_counter() - began, peak_bytes

    spans, sizes = zip(*(once() for _ in range(3)), strict=True)
    span = Figure.of(spans)
    row(
        title,
        f"{span.show('s')}; at most {max(sizes) / MIB:.0f} MiB",
        "",
        f"{span.middle / events * 1e9:.0f} ns an event",
    )


def scale():
    """Each run ends in an OOM, so the report has to read all of it."""
    server, env = BUILD / "bounds" / "server", {"VLMTRACE_MAX_FILE": "1G"}
    for millions, live in ((1, 1000), (10, 1000), (100, 1000), (10, 100_000)):
        gpus = "2GiB" if live == 1000 else "4GiB"
        run = Run([server, millions * 10**6, live, "leak"], scratch(), gpus=gpus, env=env)
        _time_report(
            f"A report on {millions} million events, {live:,} weights",
            run.folder,
            run.finish(600).facts["events"],
        )

    folder, events = scratch(), 0
    for rank in range(0, 64, 8):
        host = [
            "unshare",
            "--map-root-user",
            "--uts",
            "sh",
            "-c",
            f'hostname h{rank}; exec "$@"',
            "sh",
        ]
        command, gpus = [*host, server, 160_000, 1000, "leak"], ",".join(["2GiB"] * 8)
        settings = [{"VLMTRACE_LAUNCH": "ranks", "CUDA_VISIBLE_DEVICES": gpu} for gpu in range(8)]
        runs = [Run(command, scratch(), gpus=gpus, folder=folder, env=env) for env in settings]
        events += sum(run.finish().facts["events"] for run in runs)
    _time_report(f"A report on 64 ranks, {events / 1e6:.0f} million events", folder, events)
