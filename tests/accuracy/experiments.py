"""Runs a case's program under given settings, and remembers what happened."""

import contextlib
import dataclasses
import hashlib
import json
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from tests.accuracy import starting
from tests.engines import faults, install
from tests.engines.transformers import environment
from tests.sim import books
from tests.support import MIB, Run

CACHE = install.CACHE.parent / "accuracy"
CONTEXT_MIB = books.CONTEXT_BYTES // MIB
AMPLE_MIB = 1 << 19
SIGNALS = {
    "kill": signal.SIGKILL,
    "lives-on": signal.SIGKILL,  # leaves no mark: with its lock held, the trace is of a live one
    "terminate": signal.SIGTERM,
    "graceful": signal.SIGTERM,
}
_EXPERIMENT = {"ending": "at-once", "status": 0, "tracer_env": {}}
_PINS = (environment.HERE / "requirements.txt").read_text()


class BrokenProgram(Exception):
    """It ended for a reason other than memory."""


@dataclasses.dataclass
class Outcome:
    """Sizes are of the fullest GPU, and count contexts and neighbours."""

    failure: dict | None  # the step, its items and the place, if it ran out of memory
    caught: int  # failures that it expected and got over
    peak_mib: int  # taken from the GPU
    steps_mib: list  # in use at once: while it starts, then in each step
    resident_mib: int  # still in use after the last request
    floor_mib: int  # needed to reach the pause, and to let the neighbour in

    @property
    def live_mib(self):
        """No smaller GPU can do."""
        return max(self.steps_mib)


def digest(*parts):
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


class _Watch:
    """Follows one run, and starts the neighbour when it is due."""

    def __init__(self, settings, scratch, cleanup):
        self.settings, self.scratch, self.cleanup = settings, scratch, cleanup
        self.gpus = ",".join([f"{settings['gpu_mib']}MiB"] * settings["gpus"])
        self.neighbour_mib = self.floor_mib = 0

    def admit_neighbour(self, step):
        """Returns False if there is no room for it."""
        if not self.settings["neighbour_mib"] or self.settings["neighbour_step"] != step:
            return True
        (self.scratch / "neighbour").mkdir()
        command = [sys.executable, "-Sc", faults.NEIGHBOUR, self.settings["neighbour_mib"]]
        env = {"LD_PRELOAD": None, "SIM_BOOKS": self.scratch / "books"}
        run = Run(command, self.scratch / "neighbour", gpus=self.gpus, env=env)
        self.cleanup.callback(run.kill)
        self.neighbour_mib = self.settings["neighbour_mib"] + CONTEXT_MIB
        self.floor_mib = self.neighbour_mib + CONTEXT_MIB
        return run.child.stdout.readline() == "ready\n"

    def booked_mib(self, pid, field):
        usages = books.read(self.scratch / "books").process(pid).devices
        return max(getattr(usage, field) for usage in usages) // MIB

    def holding(self, tensor_bytes, step):
        """What the GPU must hold with these tensors at that step."""
        arrival = self.settings["neighbour_step"]
        is_alone = arrival is not None and step < arrival
        return tensor_bytes // MIB + CONTEXT_MIB + (0 if is_alone else self.neighbour_mib)

    def broken(self):
        return BrokenProgram((self.scratch / "stderr").read_text(errors="replace")[-3000:])

    def follow_python(self, process):
        for event in map(json.loads, process.stdout):
            if event["event"] == "done":
                break
            so_far_mib = self.booked_mib(process.pid, "peak_physical_bytes") + self.neighbour_mib
            if not self.admit_neighbour(self.settings["pause_at"]):
                return None
            now_mib = self.booked_mib(process.pid, "physical_bytes") + self.neighbour_mib
            self.floor_mib = max(so_far_mib, now_mib)
            process.go_on()
        else:
            raise self.broken()
        if self.settings["ending"] in SIGNALS:
            process.signal(SIGNALS[self.settings["ending"]])
        process.wait()
        peak_mib = self.booked_mib(process.pid, "peak_physical_bytes") + self.neighbour_mib
        steps_mib = [self.holding(size, step) for step, size in enumerate(event["peaks"], -1)]
        sizes = peak_mib, steps_mib, self.holding(event["resident"], event["step"]), self.floor_mib
        return Outcome(event["failure"], event["caught"], *sizes)

    def follow_engine(self, process):
        """An engine with no cache of its own needs all that it takes."""
        log = process.run.finish(starting.PATIENCE_S).stderr
        if process.run.status and "out of memory" not in log:
            raise self.broken()
        place = log.partition("out of memory")[0]
        failure = {"step": 0, "items": 1, "place": place[-1500:]} if process.run.status else None
        peak_mib = self.booked_mib(process.pid, "peak_physical_bytes") + self.neighbour_mib
        return Outcome(failure, 0, peak_mib, [peak_mib], peak_mib, self.floor_mib)


class Bench:
    """For one case. An outcome is None if the neighbour found no room."""

    def __init__(self, case, folder, servers):
        """Without `servers`, each program is started directly."""
        self.case, self.folder, self._servers = case, folder, servers
        self._sources = case.sources()
        self._version = digest(self._sources or case.family.program, _PINS)
        self._path = CACHE / f"{case.family.name}-{case.seed}.json"
        self._known = json.loads(self._path.read_text()) if self._path.exists() else {}
        (folder / "program").mkdir(parents=True, exist_ok=True)
        for name, text in self._sources.items():
            (folder / "program" / name).write_text(text)
        shutil.rmtree(folder / "program" / "__pycache__", ignore_errors=True)

    def _start(self, settings, scratch, env, tracer):
        family = self.case.family
        if family.command:
            command, simulated = family.command(settings, scratch)
            return starting.directly(command, scratch, simulated | env, tracer)
        (scratch / "settings.json").write_text(json.dumps(settings, indent=1))
        words = [self.folder / "program" / self.case.script, "settings.json"]
        if not self._servers:
            return starting.python_directly(words, scratch, env, tracer)
        return self._servers.get(family.uses_transformers, tracer).start(words, scratch, env)

    def _run(self, settings, tracer=None):
        with contextlib.ExitStack() as cleanup:
            scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="vlmtrace-")))
            watch = _Watch(settings, scratch, cleanup)
            if not watch.admit_neighbour(None):
                return None
            env = {"SIM_GPUS": watch.gpus, "SIM_BOOKS": scratch / "books"}
            env |= settings["env"] | (settings["tracer_env"] if tracer else {})
            follow = watch.follow_engine if self.case.family.command else watch.follow_python
            with self._start(settings, scratch, env, tracer) as process:
                outcome = follow(process)
            for name in ("traces", "stderr", "settings.json") if tracer else ():
                if (scratch / name).exists():
                    shutil.move(scratch / name, self.folder / name)
        if outcome and outcome.failure:
            outcome.failure["place"] = self.case.in_first_names(outcome.failure["place"])
        return outcome and dataclasses.asdict(outcome)

    def _key(self, settings):
        return digest(self._version, settings | _EXPERIMENT)

    def attempt(self, settings):
        """Runs it untraced, up to its first failure, unless that has been done before."""
        key = self._key(settings)
        if key not in self._known:
            self._known[key] = self._run(settings | _EXPERIMENT)
            CACHE.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=CACHE, delete=False) as file:
                json.dump(self._known, file)
            Path(file.name).replace(self._path)
        return self._known[key] and Outcome(**self._known[key])

    def succeeds(self, settings):
        """A run that took no more than this GPU has, on an ample one, would be the same run."""
        ample = None if settings["limit_mib"] else settings | {"gpu_mib": AMPLE_MIB}
        known = ample and self._known.get(self._key(ample))
        if known and not known["failure"] and known["peak_mib"] <= settings["gpu_mib"]:
            return True
        outcome = self.attempt(settings)
        return bool(outcome and not outcome.failure)

    def trace(self, settings, tracer, any_tracer_will_do=False):
        """Leaves the run's traces in the case's folder, unless they are there already."""
        path = self.folder / "run.json"
        kept = json.loads(path.read_text()) if path.exists() else {}
        status = tracer.stat()
        run = {
            "program": digest(self._version, settings, bool(self._servers)),
            "tracer": [str(tracer), status.st_size, status.st_mtime_ns],
        }
        is_same_tracer = any_tracer_will_do or kept.get("tracer") == run["tracer"]
        if kept.get("program") != run["program"] or not is_same_tracer:
            path.unlink(missing_ok=True)
            shutil.rmtree(self.folder / "traces", ignore_errors=True)
            kept = run | {"outcome": self._run(settings, tracer)}
            path.write_text(json.dumps(kept, indent=1))
        return kept["outcome"] and Outcome(**kept["outcome"])
