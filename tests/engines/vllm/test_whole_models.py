"""Whole models on real vLLM: each tower's phase against the engine's own parameters."""

import collections
import json
import re

from tests.engines import harness
from tests.engines.vllm.whole_runs import WHOLE_RUNS
from tests.support import json_report

# By the groups of inside/parameter_bytes.py. Any other is the language model.
PHASES = {
    r"visual|vision_tower|embed_vision|multi_modal_projector": "vision_weights",
    r"audio_tower|embed_audio|model\.encoder": "audio_weights",
    r"draft": "draft_model",
    r"adapters": "adapters",
}
TOWERS = ("vision_weights", "audio_weights", "llm_weights")


def parameters_of(file):
    """By phase, the tensors' `own` bytes, and those `held` in the blocks that PyTorch gave them."""
    phases = collections.defaultdict(collections.Counter)
    for group, sizes in json.loads(file.read_text()).items():
        phase = next((PHASES[names] for names in PHASES if re.match(names, group)), "llm_weights")
        phases[phase].update(sizes)
    return phases


class Whole:
    @classmethod
    def setUpClass(cls):
        cls.folder = WHOLE_RUNS[cls.name].run(cls.name)

    def setUp(self):
        self.client = json.loads((self.folder / "client.json").read_text())
        self.assertTrue(self.client["ready"], f"see {self.folder}/stderr")

    def ranks(self):
        """For each GPU, the report's phases and its worker's parameters."""
        report = json_report(self.folder / "traces", "--at", self.client["ready"])
        self.assertEqual(len(report["devices"]), len(WHOLE_RUNS[self.name].gpus.split(",")))
        return [
            (device["phases"], parameters_of(self.folder / f"parameters-{device['uuid']}.json"))
            for device in report["devices"]
        ]

    def test_every_request_is_answered(self):
        statuses = [status for status, _ in self.client["replies"]]
        self.assertEqual(statuses, [200] * (1 + len(WHOLE_RUNS[self.name].steps)), self.client)
        report = json_report(self.folder / "traces")
        self.assertEqual((report["outcome"], report["complete"]), ("ok", True), report["notes"])

    def test_each_tower_has_its_parameters_bytes(self):
        for phases, parameters in self.ranks():
            for tower in TOWERS:
                with self.subTest(tower):
                    own, held = parameters[tower]["own"], parameters[tower]["held"]
                    if not own:
                        self.assertEqual(phases[tower], 0)
                        continue
                    print(f"\n  {tower}, padded by {held / own - 1:.2%}:", end=" ")
                    self.assert_within_one_percent(phases[tower], held)

    def test_a_draft_model_and_adapters_have_phases_of_their_own(self):
        """Each also owns its buffers."""
        for phases, parameters in self.ranks():
            for phase in ("draft_model", "adapters"):
                self.assertGreaterEqual(phases[phase], parameters[phase]["held"])
                self.assertEqual(phases[phase] > 0, parameters[phase]["held"] > 0, phase)

    def test_little_is_unknown_or_unsplit(self):
        for phases, _ in self.ranks():
            vague_bytes = phases["unknown"] + phases["weights"] + phases["activations"]
            self.assertLess(vague_bytes / sum(phases[tower] for tower in TOWERS), 0.01, phases)


for _name in WHOLE_RUNS:
    _title = re.sub(r"\W", "_", f"Whole-{_name}")
    globals()[_title] = type(_title, (Whole, harness.EngineTestCase), {"name": _name})
