"""Installs transformers with its PyTorch, and lays other packages over them to share that."""

import functools
import os
from pathlib import Path

from tests.engines import install, simulate

ENGINE = "transformers"
HERE = Path(__file__).parent


@functools.cache
def prepare():
    """The Python that has transformers 5, and the settings that put it on the simulated GPU."""
    venv = install.from_pypi(ENGINE, HERE / "requirements.txt")
    return venv / "bin" / "python", simulate.environment()


def prepare_with(name, requirements):
    """The same, with the packages of a requirements file found first."""
    python, env = prepare()
    layer = install.layer_from_pypi(name, requirements, python)
    return python, {**env, "PYTHONPATH": f"{env['PYTHONPATH']}{os.pathsep}{layer}"}


def prepare_version(major):
    return prepare() if major == 5 else prepare_with("hf-4", HERE / "requirements-4.txt")
