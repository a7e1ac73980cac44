"""Runs every scenario on both versions of vLLM. `tests/run.py -k V0_35_0_eager` picks one."""

import itertools

from tests.engines import harness
from tests.engines.vllm import checks, server
from tests.engines.vllm.scenarios import SCENARIOS


class Live(harness.EngineTestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = SCENARIOS[cls.name].run(cls.version, cls.name)


globals().update(checks.make_cases(Live, itertools.product((server.OLD, server.NEW), SCENARIOS)))
