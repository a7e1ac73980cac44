"""Runs every scenario on real vLLM. ONLY=V0_35_0_eager picks one."""

import json

from tests.engines import harness
from tests.engines.vllm import checks
from tests.engines.vllm.scenarios import RUNS, SCENARIOS, TROUBLED
from tests.support import json_report


class Live(harness.EngineTestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = SCENARIOS[cls.name].run(cls.version, cls.name)


class _LiveAndFixed:
    def test_with_the_first_fix_every_request_is_answered(self):
        fixed = self.scenario.with_fix(harness.first_fix(self.report()))
        folder = fixed.run(self.version, f"{self.name}-fixed")
        seen = json.loads((folder / "client.json").read_text())
        statuses = {seen[name][0] for name in seen if name.endswith("reply")}
        self.assertEqual(statuses, {200}, seen)
        self.assertEqual(json_report(folder / "traces")["outcome"], "ok")


FIXABLE = [run for run in RUNS if run[1] in TROUBLED and TROUBLED[run[1]].setting]
globals().update(checks.make_cases(RUNS, Live) | checks.make_cases(FIXABLE, Live, _LiveAndFixed))
