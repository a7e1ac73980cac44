"""transformers on CUDA PyTorch, against PyTorch's counters and the model's own tensors."""

import re
from pathlib import Path

from tests.engines import harness
from tests.engines.transformers.environment import ENGINE, HERE, prepare

TIGHT_GPU = "17.5GiB"  # 15.4 GiB of weights, and room for a small request
LARGE_IMAGE, LONG_PROMPT = "4000x3000", "30000"

# PyTorch pads a tensor of up to 1 MiB by under 512 bytes, and a larger one by up to 1 MiB. The
# report counts the padding. The first image's KV tensors are below that line, the second's above.
SMALL_IMAGE, MEDIUM_IMAGE = "800x600", "1280x720"


class Scenario:
    """Runs generate.py once, and checks what holds however it ends."""

    gpus = TIGHT_GPU
    allocator = None

    @classmethod
    def setUpClass(cls):
        python, env = prepare()
        command = [python, HERE / "generate.py", *cls.arguments]
        env = {**env, "PYTORCH_ALLOC_CONF": cls.allocator}
        cls.engine = harness.run_engine(ENGINE, cls.name, command, gpus=cls.gpus, env=env)
        cls.own = cls.engine.facts
        if "tensors" not in cls.own:
            raise AssertionError(f"the model did not load:\n{cls.engine.stderr}")

    def test_tensor_peak_equals_max_memory_allocated(self):
        self.assertEqual(
            self.engine.process()["tensor_peak_bytes"], self.own["max_memory_allocated"]
        )

    def test_every_tensor_is_counted(self):
        self.assertEqual(self.engine.process()["tensors"], self.own["tensors"])

    def test_counts_equal_the_books(self):
        self.assertEqual(self.engine.counts(), self.engine.booked_counts())
        self.assertTrue(self.engine.report()["complete"])


class OutOfMemory(Scenario):
    """A small image is answered and its cache kept; the second request does not fit."""

    def test_failure_is_pytorchs_own(self):
        self.assertIn("torch.OutOfMemoryError", self.engine.stderr)
        report = self.engine.report()
        self.assertEqual(report["outcome"], "oom")
        self.assertEqual(report["failure"]["phase"], self.failing_phase)

    def test_failure_has_the_frames_of_the_traceback(self):
        stack = self.engine.report()["failure"]["stack"]
        frames = [frame for frame in stack if (frame["file"] or "").endswith(".py")]
        reported = [(Path(f["file"]).name, f["line"], f["function"]) for f in reversed(frames)]
        printed = re.findall(r'File ".*/(.+?)", line (\d+), in (\S+)', self.engine.stderr)
        own = [(file, int(line), name) for file, line, name in printed if file != "sim_integers.py"]
        self.assertEqual(reported, own)

    def test_weights_match_the_models_parameters(self):
        phases = harness.phases(self.engine.report())
        weights = sum(phases.get(f"{part}weights", 0) for part in ("", "vision_", "llm_"))
        self.assert_within_one_percent(weights, self.own["weights_bytes"])

    def test_kv_cache_equals_the_blocks_of_the_caches_tensors(self):
        reported = harness.phases(self.engine.report()).get("kv_cache", 0)
        self.assertEqual(reported, self.own["kv_cache_block_bytes"])
        self.assertGreater(reported, 0)


class VisionSpike(OutOfMemory):
    arguments = (SMALL_IMAGE, LARGE_IMAGE)
    failing_phase = "vision_activations"

    def test_kv_cache_matches_the_caches_tensors(self):
        reported = harness.phases(self.engine.report()).get("kv_cache", 0)
        self.assert_within_one_percent(reported, self.own["kv_cache_bytes"])

    def test_cause_is_a_vision_spike(self):
        self.assertEqual(harness.finding_ids(self.engine.report())[:1], ["vision-spike"])


class LargeImage(VisionSpike, harness.EngineTestCase):
    name = "large-image"


class ExpandableSegments(VisionSpike, harness.EngineTestCase):
    name = "expandable-segments"
    allocator = "expandable_segments:True"
    gpus = "17GiB"  # fails sooner, with the encoder holding under a tenth of the GPU

    def test_memory_came_in_pages(self):
        largest_page_bytes = 20 << 20
        least = self.own["weights_bytes"] // largest_page_bytes
        self.assertGreater(self.engine.process()["allocations"], least)


class LongPrompt(OutOfMemory, harness.EngineTestCase):
    """Also loads the model the other way, with .to(), whose frames tell the two towers apart."""

    name = "long-prompt"
    arguments = ("--move", MEDIUM_IMAGE, LONG_PROMPT)
    failing_phase = "llm_activations"

    def test_vision_is_not_blamed(self):
        self.assertNotIn("vision-spike", harness.finding_ids(self.engine.report()))

    def test_vision_weights_match_the_towers_parameters(self):
        reported = harness.phases(self.engine.report()).get("vision_weights", 0)
        self.assert_within_one_percent(reported, self.own["vision_weights_bytes"])


class Healthy(Scenario, harness.EngineTestCase):
    name = "healthy"
    gpus = "40GiB"
    arguments = (SMALL_IMAGE, LARGE_IMAGE)

    def test_outcome_is_ok_and_nothing_is_blamed(self):
        self.assertEqual(self.engine.status, 0, self.engine.stderr)
        report = self.engine.report()
        self.assertEqual((report["outcome"], report["failure"]), ("ok", None))
        self.assertEqual(harness.finding_ids(report), [])

    def test_under_one_percent_is_unknown_at_the_peak(self):
        phases = harness.phases(self.engine.report(at="peak"))
        self.assertLess(phases.get("unknown", 0), sum(phases.values()) / 100)
