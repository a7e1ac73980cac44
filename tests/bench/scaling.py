"""How the analyzer's CPU time follows a run's length, its size and the folder around it."""

import functools
import subprocess
import sys
import time

from tests.bench.figures import Figure, interleave, row, scratch
from tests.monitor.case import Exporter
from tests.support import ANALYZER, BUILD, KIB, MIB, Run, clean_environment

SERVER = BUILD / "bounds" / "server"
UNCAPPED = {"VLMTRACE_MAX_FILE": "1G"}
# A child's peak counts its parent's memory, so the parent has to be small.
USAGE = """\
import os, sys
quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, used = os.wait4(child, 0)
print(os.waitstatus_to_exitcode(status), used.ru_utime + used.ru_stime, used.ru_maxrss)
"""
COMMANDS = {
    "report": ["report"],
    "the page": ["report", "--format", "html"],
    **{name: [name] for name in ("list", "top", "check", "metrics")},
}


def cost(*arguments):
    """CPU seconds, of all its threads, and the most bytes that were resident."""
    command = [sys.executable, "-S", "-c", USAGE, ANALYZER, *arguments]
    status, seconds, peak = subprocess.check_output(command, env=clean_environment()).split()
    if int(status) not in (0, 3):
        raise RuntimeError(f"vlmtrace {arguments} exited with {int(status)}")
    return float(seconds), int(peak) * KIB


def compare(title, large, small, rounds=5):
    calls = {"large": functools.partial(cost, *large), "small": functools.partial(cost, *small)}
    samples = interleave(rounds, **calls).values()
    times = [Figure.of(seconds for seconds, _ in own) for own in samples]
    peaks = [max(peak for _, peak in own) / MIB for own in samples]
    cells = (f"{t.show('s')}; {peak:.0f} MiB" for t, peak in zip(times, peaks, strict=True))
    row(title, *cells, times[0].over(times[1]))


def served(millions, *ending, env=None):
    """It leaks until the GPU is full, and its sizes are random."""
    command = [SERVER, millions * 10**6, 1000, "leak", *ending]
    return Run(command, scratch(), gpus="2GiB", env=env).finish(900).folder


def processes(count):
    """Of one launch, one after another."""
    loop = ["sh", "-c", f'for i in $(seq {count}); do "$@"; done', "sh"]
    command, env = [*loop, SERVER, 20_000, 1000, "steady"], {"VLMTRACE_LAUNCH": "many"}
    return Run(command, scratch(), gpus="2GiB", env=env).finish(900).folder


def long_runs():
    short, long = served(10), served(300, env=UNCAPPED)
    for name, words in COMMANDS.items():
        compare(f"{name}: 300 million events, beside 10", [*words, long], [*words, short])
    killed = [served(millions, "killed", env=UNCAPPED) for millions in (300, 10)]
    compare("report: likewise, killed", *(["report", folder] for folder in killed))
    capped = served(200)
    for name in "report", "the page":
        compare(f"{name}: at the file's cap", [*COMMANDS[name], capped], [*COMMANDS[name], short])


def ranks():
    folder, gpus = scratch(), ",".join(["2GiB"] * 8)
    for host in range(8):
        named = ["unshare", "-r", "--uts", "sh", "-c", f'hostname h{host}; exec "$@"', "sh"]
        settings = [{"VLMTRACE_LAUNCH": "ranks", "CUDA_VISIBLE_DEVICES": gpu} for gpu in range(8)]
        command = [*named, SERVER, 160_000, 1000, "leak"]
        for run in [Run(command, scratch(), gpus=gpus, folder=folder, env=e) for e in settings]:
            run.finish()
    compare(
        "report: 10 million events on 64 ranks, beside one",
        ["report", folder],
        ["report", served(10)],
    )


def compare_commands(title, large, small):
    pack, export = ["pack", "-o", scratch() / "a.zip"], ["export", "--to=perfetto"]
    for name, words in (COMMANDS | {"pack": pack, "export": export}).items():
        compare(f"{name}: {title}", [*words, large], [*words, small], rounds=3)


def many_processes():
    compare_commands("640 processes, beside 64", processes(640), processes(64))


def many_launches():
    compare_commands("300 launches, beside 30", crashed(300), crashed(30))


def many_tensors():
    """The runs do next to nothing else."""
    runs = (Run([SERVER, 2 * live, live, "steady"], scratch()) for live in (300_000, 30_000))
    compare_commands("300,000 live tensors, beside 30,000", *(run.finish().folder for run in runs))


def crashed(count):
    folder = scratch()
    for _ in range(count):
        Run([SERVER, 36_000, 10, "steady", "killed"], scratch(), folder=folder).finish()
    return folder


def crashed_runs():
    """`run` says why the latest launch ended badly, whether there is one or 300."""
    many, one, none = (["run", "-o", crashed(count), "--", "true"] for count in (300, 1, 0))
    compare("`run -- true`: 300 crashed runs, beside one", many, one, rounds=21)
    compare("`run -- true`: 300 crashed runs, beside none", many, none, rounds=21)


def exporter():
    """vLLM's eager steps, on the simulator's instant kernels, make 50,000 events a second."""
    env = {"SERVER_EVENTS_A_SECOND": 100_000}
    run = Run([SERVER, 10**9, 1000, "steady"], scratch(), env=env)
    following = Exporter(run.folder, "--listen", 0)

    def share():
        def cpu_ns():
            return time.clock_gettime_ns(~following.child.pid << 3 | 2)  # clock_getcpuclockid's

        began, before = time.perf_counter_ns(), cpu_ns()
        for _ in range(5):
            time.sleep(1)
            following.scrape()
        return (cpu_ns() - before) / (time.perf_counter_ns() - began)

    try:
        following.wait_for({"up": 1})
        shares = Figure.of(share() for _ in range(7))
        resident = f"{following.resident_bytes() / MIB:.0f} MiB"
    finally:
        following.stop()
        run.kill()
    row(
        "The exporter, at 100,000 events and one scrape a second",
        shares.show("% of a core", 0.01),
        resident,
        "",
    )
