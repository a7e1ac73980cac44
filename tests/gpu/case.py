"""Points a test case at the real driver and at the programs that `make test-gpu` builds."""

import functools
import itertools
import os
import unittest
from pathlib import Path

from tests.gpu.machine import why_no_gpu
from tests.support import BUILD

GPU_BUILD = BUILD / "gpu"
CUDARTS = [Path(path) for path in os.environ.get("GPU_TEST_CUDARTS", "").split()]
MAJORS = tuple(cudart.name.split(".")[2] for cudart in CUDARTS)
LIBRARY_PATH = os.pathsep.join(
    filter(None, [*(str(cudart.parent) for cudart in CUDARTS), os.environ.get("LD_LIBRARY_PATH")])
)

_run_numbers = itertools.count()


_why_no_gpu = functools.cache(why_no_gpu)


def require_gpu():
    if _why_no_gpu():
        raise unittest.SkipTest(_why_no_gpu())


def require_toolkit():
    require_gpu()
    if not CUDARTS:
        raise unittest.SkipTest("this needs the CUDA toolkit, and runs through `make test-gpu`")


class OnRealGpu:
    """Goes before a TracedTestCase among a class's bases. Keeps the traces."""

    gpus = None
    programs = GPU_BUILD / "programs" if CUDARTS else Path(__file__).with_name("prebuilt")

    @property
    def majors(self):
        require_toolkit()
        return MAJORS

    def setUp(self):
        require_gpu()

    def start(self, *command, env=None, **options):
        if not Path(command[0]).exists():
            require_toolkit()
        name = f"{type(self).__name__}.{self._testMethodName}.{next(_run_numbers)}"
        env = {"LD_LIBRARY_PATH": LIBRARY_PATH, **(env or {})}
        return super().start(*command, env=env, folder=GPU_BUILD / "traces" / name, **options)
