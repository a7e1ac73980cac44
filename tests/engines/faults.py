"""A command that gets an engine into trouble, what the report must say, and its fix's proof."""

import contextlib
import dataclasses
import sys
import tempfile
from pathlib import Path

from tests.engines import harness
from tests.support import Run

NEIGHBOUR = """\
import ctypes, sys
pointer = ctypes.c_void_p()
runtime, size = ctypes.CDLL("libcudart.so.13"), int(sys.argv[1]) << 20
if size < 0:
    free = ctypes.c_size_t()
    runtime.cudaMemGetInfo(ctypes.byref(free), ctypes.byref(ctypes.c_size_t()))
    size += free.value
assert runtime.cudaMalloc(ctypes.byref(pointer), ctypes.c_size_t(size)) == 0
print("ready", flush=True)
sys.stdin.read()
"""


@contextlib.contextmanager
def neighbour(size_mib, gpus, books=None):
    """An untraced process that holds memory. Gives the environment that shares its GPUs.

    With `books`, it joins the GPUs of a program that is already running. A negative size is what
    it leaves free.
    """
    if not size_mib:
        yield {}
        return
    with tempfile.TemporaryDirectory(prefix="vlmtrace-test-") as scratch:
        command = [sys.executable, "-c", NEIGHBOUR, size_mib]
        shared = {"SIM_BOOKS": books or Path(scratch) / "books"}
        run = Run(command, Path(scratch), gpus=gpus, env={"LD_PRELOAD": None, **shared})
        try:
            run.wait_until_ready()
            yield shared
        finally:
            run.kill()


@dataclasses.dataclass(frozen=True)
class Fault:
    """`setting` is in the first fix: as a flag or a variable if `closes_loop`, or else in words."""

    name: str
    gpus: str
    words: str
    findings: tuple
    setting: str
    closes_loop: bool = True
    neighbour_mib: int = 0
    env: dict = dataclasses.field(default_factory=dict)
    never: tuple = ()  # flags that no fix may have
    tried: int = 1  # how many of the fixes are run, if they close the loop


class FaultTestCase(harness.EngineTestCase):
    """A subclass gives ENGINE, and `command(fault)`, which returns words and an environment."""

    @classmethod
    def provoke(cls, fault, fix=None):
        command, env = cls.command(fault)
        name = f"{fault.name}-fixed" if fix else fault.name
        fix = fix or {"args": [], "env": {}}
        with neighbour(fault.neighbour_mib, fault.gpus) as shared:
            env = env | shared | fault.env | fix["env"]
            return harness.run_engine(
                cls.ENGINE, name, [*command, *fix["args"]], gpus=fault.gpus, env=env
            )

    def check_report(self, fault, report):
        """Returns the fixes to try."""
        self.assertEqual(report["outcome"], "oom")
        self.assertEqual(harness.causes(report), list(fault.findings))
        fix = harness.first_fix(report)
        settings = [*fix["args"], *fix["env"]]
        self.assertEqual(bool(settings), fault.closes_loop, fix)
        self.assertIn(fault.setting, settings or fix["text"])
        fixes = [fix for finding in report["findings"] for fix in finding["fixes"]]
        self.assertFalse({word for fix in fixes for word in fix["args"]} & set(fault.never), fixes)
        self.assertGreaterEqual(len(fixes), fault.tried)
        return fixes[: fault.tried]

    def check_run(self, fault):
        fixes = self.check_report(fault, self.provoke(fault).report())
        for fix in fixes if fault.closes_loop else ():
            again = self.provoke(fault, fix)
            self.assertEqual(again.status, 0, f"{fix}\n{again.stderr[-4000:]}")
            self.assertEqual(again.report()["outcome"], "ok")
