"""Runs an engine under the tracer, in a network of its own, and keeps its own figures."""

import contextlib
import dataclasses
import fcntl
import json
import os
import re
import shutil
import signal
import sys

from tests.engines import harness
from tests.engines.serving import ask
from tests.sim import books
from tests.support import GIB, MIB, TRACER, Run, analyze

NO_IMAGE, SMALL_IMAGE, LARGE_IMAGE = "0x0", "1280x720", "4000x3000"


def logged(log, pattern):
    """The number in the first match of `pattern`, where # stands for it."""
    found = re.search(pattern.replace("#", r"([\d.]+)"), log)
    if not found:
        raise AssertionError(f"the log lacks '{pattern}':\n{log[-8000:]}")
    return float(found[1])


def _refused_bytes(log):
    """The size in PyTorch's out-of-memory error, or None."""
    found = re.search(r"Tried to allocate ([\d.]+) ([MG])iB", log)
    return found and round(float(found[1]) * {"M": MIB, "G": GIB}[found[2]])


@dataclasses.dataclass(frozen=True)
class Fault:
    """What the report must say: the failure's phase and stage, the findings, and the setting that
    its first fix names, if any. With no phase, the engine refuses to start."""

    phase: str | None
    stage: str | None
    findings: tuple
    setting: str | None = None


@dataclasses.dataclass
class Scenario:
    """Starts a server and asks about each of `images`. A fault leaves the last unanswered.

    An engine's subclass gives ENGINE, READY (a line of the log), `command` and `figures`.
    """

    name: str
    model: object
    flags: tuple = ()
    gpus: str = "24GiB"
    images: tuple = (SMALL_IMAGE,)
    env: dict = dataclasses.field(default_factory=dict)
    fault: Fault | None = None

    def command(self):
        """Returns the words of the command, and its environment."""
        raise NotImplementedError

    def figures(self, log):
        """Returns the bytes that the engine has on each GPU, by its log and its checkpoint."""
        raise NotImplementedError

    def asking(self, command):
        """The command that starts `command`, and prints how many requests it answered."""
        return [sys.executable, ask.__file__, self.READY, ",".join(self.images), *command]

    def fixed(self, fix):
        """This scenario with one of its report's fixes applied."""
        changes = {"flags": (*self.flags, *fix["args"]), "env": self.env | fix["env"]}
        return dataclasses.replace(self, name=f"{self.name}-fixed", fault=None, **changes)

    def _run_in(self, folder):
        command, env = self.command()
        traced = ["env", f"LD_PRELOAD={env.get('LD_PRELOAD', TRACER)}", *command]
        env = {**env, **self.env, "PYTHONUNBUFFERED": 1, "LD_PRELOAD": None}
        run = Run(self.asking(traced), folder, gpus=self.gpus, env=env)
        try:
            run.finish(harness.PATIENCE_S)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)
        for trace in run.traces:  # a worker holds its trace's lock until it has died
            with trace.open() as file:
                fcntl.flock(file, fcntl.LOCK_SH)
        return run

    def run(self):
        """Returns the folder in build/engines that holds `traces` and `figures.json`."""
        folder = harness.folder_of(self.ENGINE) / self.name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        self.model.write(folder / ask.MODEL)
        run = self._run_in(folder)
        (folder / "report.txt").write_text(analyze("report", run.folder).stdout)

        answered = run.facts.get("answered", 0)
        if answered != len(self.images) - bool(self.fault):
            raise AssertionError(f"{answered} requests were answered:\n{run.stderr[-8000:]}")
        peaks = {e.pid: e.total("peak_bytes") for e in books.read(folder / "books").processes}
        peaks.pop(run.facts.get("stranger"), None)
        figures = {
            "bytes": self.figures(run.stderr) if answered else {},
            "refused_bytes": _refused_bytes(run.stderr),
            "peak_bytes_in_books": {pid: peak for pid, peak in peaks.items() if peak},
        }
        (folder / "figures.json").write_text(json.dumps(figures, indent=2) + "\n")
        return folder

    def record(self, test_class, recorded):
        """Runs its live test, and keeps the traces and figures in a folder of `recorded`."""
        harness.run_tests(test_class(f"test_{self.name.replace('-', '_')}"))
        folder, fixture = harness.folder_of(self.ENGINE) / self.name, recorded / self.name
        if (folder / "figures.json").exists() and (folder / "traces").exists():
            fixture.mkdir(exist_ok=True)
            shutil.copy(folder / "figures.json", fixture)
            # A process that was killed leaves a journal of mostly zeros.
            shutil.make_archive(str(fixture / "traces"), "xztar", folder, "traces")
