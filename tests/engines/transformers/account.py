"""Compares a report with the account that answer.py printed."""

from tests.engines import harness


class Account:
    """Needs `report`, and `own`, the printed figures.

    A phase counts PyTorch's blocks, which are up to 1 MiB larger than their tensors. `padded` names
    the phases where that can add over 1%: they are held to the blocks, not to the tensors.
    """

    padded = ()

    def reported(self, phase, gpu=0):
        return sum(d["phases"][phase] for d in self.report["devices"] if d["ordinal"] == gpu)

    def check_phase(self, phase):
        for gpu in (0, 1):
            own_bytes = self.own.get(f"gpu{gpu}_{phase}", 0)
            if not own_bytes:
                # Threads load in any order, so two small tensors of one size may change places.
                self.assertLessEqual(self.reported(phase, gpu), self.reported(phase) / 10_000)
                continue
            if phase in self.padded:
                print(f"[PyTorch pads {own_bytes:,}]", end=" ")
                own_bytes = self.own[f"gpu{gpu}_{phase}_blocks"]
            self.assert_within_one_percent(self.reported(phase, gpu), own_bytes)

    def test_vision_weights_match_the_towers_parameters(self):
        self.check_phase("vision_weights")

    def test_llm_weights_match_the_other_parameters(self):
        self.check_phase("llm_weights")

    def test_kv_cache_matches_the_caches_tensors(self):
        self.check_phase("kv_cache")
        self.assertEqual(self.reported("kv_cache"), self.own["gpu0_kv_cache_blocks"])

    def test_nothing_is_unknown_and_under_one_percent_is_unsplit(self):
        for device in self.report["devices"]:
            phases = device["phases"]
            self.assertEqual(phases["unknown"], 0)
            self.assertLess(phases["weights"] + phases["activations"], sum(phases.values()) / 100)

    def test_the_engine_and_its_version_are_named(self):
        version = ".".join(str(self.own[f"{part}_version"]) for part in ("major", "minor", "patch"))
        engine = self.report["engine"]
        self.assertEqual((engine["name"], engine["version"]), ("transformers", version))

    def test_every_tensor_is_counted(self):
        (process,) = self.report["processes"]
        self.assertEqual(process["tensors"], self.own["tensors"])
        self.assertTrue(self.report["complete"])


class VisionModel(Account):
    def test_the_tower_is_blamed(self):
        self.assertEqual(self.report["outcome"], "oom")
        failure = self.report["failure"]
        self.assertEqual((failure["phase"], failure["stage"]), ("vision_activations", "serve"))
        self.assertEqual(harness.finding_ids(self.report)[:1], ["vision-spike"])
        self.assertNotIn("quadratic-attention", harness.finding_ids(self.report))

    def test_vision_activations_are_what_the_request_holds_beside_its_prompt(self):
        own_bytes = self.own["request_holds"] - self.own.get("gpu0_embedded_prompt", 0)
        self.assert_within_one_percent(self.reported("vision_activations"), own_bytes)


class TextModel(Account):
    def test_there_is_no_vision_memory(self):
        self.assertEqual(self.report["failure"]["phase"], "llm_activations")
        self.assertEqual(self.reported("vision_weights") + self.reported("vision_activations"), 0)
        self.assertNotIn("vision-spike", harness.finding_ids(self.report))

    def test_activations_are_what_the_request_holds(self):
        self.assert_within_one_percent(self.reported("llm_activations"), self.own["request_holds"])
