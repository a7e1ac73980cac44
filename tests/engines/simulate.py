"""Puts an engine on the simulated GPU of this build. Each function returns its environment."""

from sim import standins
from sim.pytorch import prepare
from tests.engines import install
from tests.support import SIM

NVML = SIM / "libnvidia-ml.so.1"


def libraries(folder, real_libraries):
    """Builds, in `folder`, stand-ins for an engine's own CUDA libraries."""
    return standins.build(folder, real_libraries, NVML)


def environment(venv, folder):
    """Likewise for the PyTorch in `venv`."""
    recipe = prepare.kernels_recipe(venv)
    kernels = install.cached(
        f"{venv.name}.integer-kernels", recipe, lambda into: prepare.build_kernels(venv, into)
    )
    return prepare.environment(venv, folder, NVML, kernels)
