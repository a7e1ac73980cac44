"""Puts an engine on the simulated GPU of this build.

usage: python3 -m tests.engines.simulate COMMAND...

That runs a command of your own on it.
"""

import os
import sys
from pathlib import Path

# Not from tests.support: importing that drops the VLMTRACE_ variables, which a command must keep.
BUILD = Path(__file__).resolve().parents[2] / os.environ.get("TEST_BUILD", "build")
HOME = BUILD / "vlmtrace-sim"


def environment():
    """None removes a variable."""
    stubs = BUILD / "engines" / "stubs"
    stubs.mkdir(parents=True, exist_ok=True)
    return {
        "LD_AUDIT": HOME / "redirect.so",
        "SIM_HOME": HOME,
        "SIM_LIBRARIES": stubs,
        "LD_LIBRARY_PATH": None,
        "PYTHONPATH": HOME / "python",
        "PYTHONDONTWRITEBYTECODE": None,
        "TRITON_LIBCUDA_PATH": HOME,
        "PYTORCH_ALLOC_CONF": None,
        "PYTORCH_CUDA_ALLOC_CONF": None,
    }


def main(*command):
    settings = environment()
    if os.environ.get("PYTHONPATH"):
        settings["PYTHONPATH"] = f"{settings['PYTHONPATH']}:{os.environ['PYTHONPATH']}"
    given = {name: str(value) for name, value in settings.items() if value is not None}
    os.execvpe(command[0], command, os.environ | given)


if __name__ == "__main__":
    if len(sys.argv) < 2 or not HOME.exists():
        sys.exit("usage, after `make`: python3 -m tests.engines.simulate COMMAND...")
    main(*sys.argv[1:])
