"""Runs live tests, and keeps what they leave in recorded/.

usage: tests/engines/record.sh vllm [VERSION-NAME...]
"""

import shutil
import sys
import unittest
from pathlib import Path

from tests.engines import harness
from tests.engines.vllm import checks, test_serve
from tests.engines.vllm.scenarios import RECORDED_RUNS

RECORDED = Path(__file__).parent / "recorded"


def keep(folder):
    fixture = RECORDED / folder.name
    fixture.mkdir(exist_ok=True)
    for name in ("vllm.log", "client.json"):
        shutil.copy(folder / name, fixture)
    # vLLM kills its workers, which leaves a journal of mostly zeros in each trace.
    shutil.make_archive(str(fixture / "traces"), "xztar", folder, "traces")


if __name__ == "__main__":
    for version, name in [word.split("-", 1) for word in sys.argv[1:]] or RECORDED_RUNS:
        case = getattr(test_serve, checks.title(version, name))
        harness.run_tests(unittest.defaultTestLoader.loadTestsFromTestCase(case))
        if hasattr(case, "folder"):
            keep(case.folder)
