"""Holds traces of real `vllm serve` runs to the same checks as live ones; see record.sh."""

import shutil
import tempfile
from pathlib import Path

from tests.engines import harness
from tests.engines.vllm import answers, checks
from tests.engines.vllm.scenarios import RECORDED_RUNS


class Recorded(harness.EngineTestCase):
    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory(prefix="vlmtrace-test-")
        cls.addClassCleanup(scratch.cleanup)
        cls.folder = Path(scratch.name)
        fixture = Path(__file__).parent / f"{cls.version}-{cls.name}"
        shutil.copytree(fixture, cls.folder, dirs_exist_ok=True)
        shutil.unpack_archive(fixture / "traces.tar.xz", cls.folder)


globals().update(checks.make_cases(RECORDED_RUNS, Recorded))
globals().update(answers.make_cases(Recorded))
