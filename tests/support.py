"""Runs a program under the tracer, and reads back its report and the simulated GPU's books."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import NamedTuple

from tests import network, own_folder  # noqa: F401 (own_folder acts when imported)
from tests.sim import books

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / os.environ.get("TEST_BUILD", "build")
SANITIZER = os.environ.get("TEST_SANITIZER")  # a run-time library that must be preloaded first
TRACER = BUILD / "libvlmtrace.so"
ANALYZER = BUILD / "vlmtrace"
SIM = BUILD / "sim"

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
PATIENCE_S = 120  # only ends a hang; nothing is timed
# A child's peak counts its parent's memory, so the parent has to be small.
PEAK_MEMORY = """\
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss)
sys.exit(status != 0)
"""


class Counts(NamedTuple):
    """A process's device memory, under the names that the report and the books share."""

    allocations: int
    frees: int
    live_bytes: int
    peak_bytes: int

    @classmethod
    def of(cls, process):
        return cls(*(process[field] for field in cls._fields))


def clean_environment():
    """This process's environment, less whatever would steer the tracer or the simulator."""
    steering = ("VLMTRACE_", "SIM_", "LD_PRELOAD")
    return {name: value for name, value in os.environ.items() if not name.startswith(steering)}


def with_sanitizer(preload):
    return f"{SANITIZER}:{preload}" if SANITIZER else preload


def parse_facts(output):
    """The `name integer` lines of a test program's output."""
    pairs = (line.split() for line in output.splitlines())
    return {
        pair[0]: int(pair[1]) for pair in pairs if len(pair) == 2 and pair[1].lstrip("-").isdigit()
    }


def analyze(*arguments, env=None):
    """Runs the analyzer and returns the finished process, whatever its status."""
    return subprocess.run(
        [ANALYZER, *map(str, arguments)],
        env={**clean_environment(), **(env or {})},
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )


def memory_of_report(folder):
    """The most bytes that the analyzer had resident."""
    command = [sys.executable, "-S", "-c", PEAK_MEMORY, ANALYZER, "report", folder]
    return int(subprocess.check_output([*command, "-o", os.devnull])) * KIB


def check_device_sums(report):
    """Fails unless each device's terms are non-negative and add up to its size."""
    for device in report["devices"]:
        terms = [device[f"{name}_bytes"] for name in ("cached", "untracked", "free")]
        terms += [device["other_processes_bytes"] or 0, *device["phases"].values()]
        excess = device["oversubscribed_bytes"]
        if min(*terms, excess) < 0 or sum(terms) - excess != device["total_bytes"]:
            raise AssertionError(f"the device's memory does not add up: {device}")


def json_report(path, *options):
    """The JSON report of a trace or a folder, with its device sums checked."""
    result = analyze("report", path, "--format", "json", *options)
    if result.returncode != 0:
        raise AssertionError(f"vlmtrace report exited with {result.returncode}: {result.stderr}")
    report = json.loads(result.stdout)
    check_device_sums(report)
    return report


class Run:
    """One started command. Its traces go to `scratch`/traces unless `folder` says otherwise.

    `gpus` is the value of SIM_GPUS, or None for the machine's real driver. `env` is added last; a
    value of None removes the variable. Other options go to subprocess.Popen.

    An engine gets a network of its own, with only loopback; network.Connection reaches it. Whatever
    runs on the simulator's stand-ins is an engine, and `is_engine` says so of anything else.
    """

    def __init__(
        self, command, scratch, *, gpus="8GiB", env=None, folder=None, is_engine=False, **options
    ):
        self.folder = Path(folder or scratch / "traces")
        self.simulated = gpus is not None
        self._books_path = scratch / "books"
        self._stderr_path = scratch / "stderr"
        self.stdout = ""

        settings = {"LD_PRELOAD": TRACER, "VLMTRACE_DIR": self.folder}
        if self.simulated:
            settings.update(LD_LIBRARY_PATH=SIM, SIM_GPUS=gpus, SIM_BOOKS=self._books_path)
            settings.update(CUDA_VISIBLE_DEVICES=None)
        is_engine = is_engine or "SIM_LIBRARIES" in (env or {})
        if is_engine:
            settings.update(network.ENVIRONMENT)
        merged = {**clean_environment(), **settings, **(env or {})}
        merged["LD_PRELOAD"] = merged["LD_PRELOAD"] and with_sanitizer(merged["LD_PRELOAD"])
        if is_engine:  # the launch begins with the engine, not with what sets up its network
            loading = {name: merged.pop(name, None) for name in ("LD_PRELOAD", "LD_AUDIT")}
            words = [f"{name}={value}" for name, value in loading.items() if value is not None]
            command = [*network.loopback_only(), "env", *words, *command]
        with self._stderr_path.open("wb") as stderr:
            self.child = subprocess.Popen(
                list(map(str, command)),
                env={name: str(value) for name, value in merged.items() if value is not None},
                cwd=scratch,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                text=True,
                start_new_session=True,
                **options,
            )
        self.pid = self.child.pid

    def __str__(self):
        return " ".join(self.child.args)

    def wait_until_ready(self):
        """Waits for the line `ready`, after which a test program waits for its input to close."""
        for line in self.child.stdout:
            self.stdout += line
            if line == "ready\n":
                return self
        raise AssertionError(f"the program ended before it was ready:\n{self.stderr}")

    def finish(self, timeout_s=PATIENCE_S):
        """Closes the program's input and waits for its end."""
        if not self.child.stdout.closed:
            self.stdout += self.child.communicate(timeout=timeout_s)[0]
        return self

    def kill(self):
        """Sends SIGKILL to the program and all that it started, if it is still running."""
        if self.child.returncode is None:
            os.killpg(self.pid, signal.SIGKILL)
        return self.finish()

    @property
    def status(self):
        """The exit status; minus the signal's number after a signal."""
        return self.child.returncode

    @property
    def stderr(self):
        return self._stderr_path.read_text(errors="replace")

    @property
    def tracer_lines(self):
        return [line for line in self.stderr.splitlines() if line.startswith("vlmtrace:")]

    @property
    def facts(self):
        return parse_facts(self.stdout)

    @property
    def traces(self):
        return sorted(self.folder.glob("*.vlmt"))

    def report(self, at=None):
        return json_report(self.folder, *(["--at", at] if at else []))

    def process(self, pid=None):
        """The report's entry for one process: by default, the one that was started."""
        found = [entry for entry in self.report()["processes"] if entry["pid"] == (pid or self.pid)]
        if len(found) != 1:
            raise AssertionError(f"the report lists pid {pid or self.pid} {len(found)} times")
        return found[0]

    def counts(self, pid=None):
        return Counts.of(self.process(pid))

    def books(self, pid=None):
        """The simulator's entry for one process."""
        return books.read(self._books_path).process(pid or self.pid)

    def booked_counts(self, pid=None):
        entry = self.books(pid)
        return Counts(*map(entry.total, Counts._fields))


class TracedTestCase(unittest.TestCase):
    """Gives each run a scratch folder, and leaves neither files nor processes behind."""

    gpus = "8GiB"
    maxDiff = None

    def scratch(self):
        folder = tempfile.TemporaryDirectory(prefix="vlmtrace-test-")
        self.addCleanup(folder.cleanup)
        return Path(folder.name)

    def skip_if_sanitized(self, reason):
        if SANITIZER:
            self.skipTest(reason)

    def start(self, *command, **options):
        """Starts `command` under the tracer; the options are those of Run."""
        run = Run(command, self.scratch(), **{"gpus": self.gpus, **options})
        self.addCleanup(run.kill)
        return run

    def trace(self, *command, status=0, **options):
        """Runs `command` to its end, which must come with `status`."""
        return self.expect_status(self.start(*command, **options), status)

    def expect_status(self, run, status):
        run.finish()
        self.assertEqual(run.status, status, f"{run}\n{run.stdout}{run.stderr}")
        return run

    def run_untraced(self, *command, env=None, **options):
        return self.trace(*command, env={"LD_PRELOAD": None, **(env or {})}, **options)

    def assert_counts(self, run, expected, pid=None):
        """The report gives `expected`, and so do the books where the GPU is simulated."""
        if run.simulated:
            self.assertEqual(run.booked_counts(pid), expected, f"in the books of {run}")
        self.assertEqual(run.counts(pid), expected, f"in the report of {run}")
        self.assertTrue(run.report()["complete"], run)
