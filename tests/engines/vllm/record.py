"""Runs live tests, and keeps what they leave in recorded/.

usage: tests/engines/record.sh vllm [VERSION-NAME | answer-NAME]...
"""

import shutil
import sys
import unittest
from pathlib import Path

from tests.engines import harness
from tests.engines.vllm import answers, checks, test_answers, test_serve
from tests.engines.vllm.scenarios import RECORDED_RUNS

RECORDED = Path(__file__).parent / "recorded"


def keep(folder):
    fixture = RECORDED / folder.name
    fixture.mkdir(exist_ok=True)
    for name in ("vllm.log", "client.json"):
        shutil.copy(folder / name, fixture)
    # vLLM kills its workers, which leaves a journal of mostly zeros in each trace.
    shutil.make_archive(str(fixture / "traces"), "xztar", folder, "traces")


def case_of(version, name):
    if version == "answer":
        return getattr(test_answers, answers.title(name))
    return getattr(test_serve, checks.title(version, name))


if __name__ == "__main__":
    everything = [*RECORDED_RUNS, *(("answer", name) for name in answers.ANSWERS)]
    for version, name in [word.split("-", 1) for word in sys.argv[1:]] or everything:
        case = case_of(version, name)
        harness.run_tests(unittest.defaultTestLoader.loadTestsFromTestCase(case))
        if hasattr(case, "folder"):
            keep(case.folder)
