"""Puts an engine on the simulated GPU of this build. Each function returns its environment.

usage: python3 -m tests.engines.simulate VENV COMMAND...

That runs a command of your own, with the PyTorch in VENV on the simulated GPU.
"""

import os
import subprocess
import sys
import zlib
from pathlib import Path

from sim import standins
from sim.pytorch import prepare
from tests.engines import install

# Not from tests.support: importing that drops the VLMTRACE_ variables, which a command must keep.
BUILD = Path(__file__).resolve().parents[2] / os.environ.get("TEST_BUILD", "build")
NVML = BUILD / "sim" / "libnvidia-ml.so.1"


def libraries(folder, real_libraries):
    """Builds, in `folder`, stand-ins for an engine's own CUDA libraries."""
    return standins.build(folder, real_libraries, NVML)


def preload(folder, source):
    """Builds a library from one C file, beside the stand-ins in `folder`."""
    library = folder / "objects" / source.with_suffix(".so").name
    compiler = os.environ.get("CC", "cc").split()
    options = ["-D_GNU_SOURCE", "-O1", "-shared", "-fPIC"]
    subprocess.run([*compiler, *options, "-o", library, source], check=True)
    return library


def environment(venv, folder):
    """Likewise for the PyTorch in `venv`."""
    recipe = prepare.kernels_recipe(venv)
    name = f"integer-kernels-{zlib.crc32(recipe.encode()):08x}"  # engines often share a PyTorch
    kernels = install.cached(name, recipe, lambda into: prepare.build_kernels(venv, into))
    return prepare.environment(venv, folder, NVML, kernels)


def main(venv, *command):
    settings = environment(Path(venv).resolve(), BUILD / "engines" / "own" / "lib")
    if os.environ.get("PYTHONPATH"):
        settings["PYTHONPATH"] = f"{settings['PYTHONPATH']}:{os.environ['PYTHONPATH']}"
    given = {name: str(value) for name, value in settings.items() if value is not None}
    os.execvpe(command[0], command, os.environ | given)


if __name__ == "__main__":
    if len(sys.argv) < 3 or not NVML.exists():
        sys.exit("usage, after `make sim`: python3 -m tests.engines.simulate VENV COMMAND...")
    main(*sys.argv[1:])
