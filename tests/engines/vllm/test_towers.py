"""The rules, on every multimodal model that vLLM registers. See inside/walk_classes.py."""

import collections
import json
import os
from pathlib import Path

from tests.engines.vllm.recorded.test_chains import LOAD, QUANTISE, ChainTestCase
from tests.engines.vllm.server import NEW, NEWEST, run_script

WALK = Path(__file__).parent / "inside" / "walk_classes.py"
RIGHT = {
    "llm": {"llm_weights"},
    "vision": {"vision_weights"},
    "audio": {"audio_weights"},
    "either": {"vision_weights", "audio_weights"},
}


def part_of(row):
    """vLLM's mark, but for two cases that the source does not settle."""
    if "Gemma3nMultimodalEmbedder" in str(row["chain"]):  # an argument says whose it is
        return "either"
    is_text = (row["model"], row["layer"]) == ("Phi3VForCausalLM", "model.embed_tokens")
    return "llm" if is_text else row["part"]  # built with the tower, it embeds the prompt


def is_whole(layer):
    return layer and not layer.startswith("0")


class Towers(ChainTestCase):
    def walk(self, version):
        run = run_script(version, self.scratch(), WALK.read_text(), gpus="8GiB", env={})
        self.assertEqual(run.status, 0, run.stderr)
        return [json.loads(line) for line in run.stdout.splitlines() if line.startswith("{")]

    def mistakes(self, rows, chain_of):
        """The rows that get another phase than their part's, each with that `phase`."""
        given = [{"model": r["model"], "layer": r["layer"], "chain": chain_of(r)} for r in rows]
        tagged = [row | {"phase": phase} for row, phase in zip(rows, self.phases_of(given))]
        return [row for row in tagged if row["phase"] not in RIGHT[row["part"]]]

    def assert_none(self, mistakes):
        by_model = collections.defaultdict(set)
        for row in mistakes:
            names = " > ".join(os.path.basename(frame) for frame in row["chain"])
            by_model[row["model"]].add(f"{row['part']} as {row['phase']}: {row['layer']}, {names}")
        self.assertEqual(dict(by_model), {})

    def check(self, version):
        marked = [row | {"part": part_of(row)} for row in self.walk(version) if row["part"]]
        models = {part: {row["model"] for row in marked if row["part"] == part} for part in RIGHT}
        print({part: len(names) for part, names in models.items()}, end=" ", flush=True)
        self.assertGreater(len(models["vision"]), 90, "the walk has lost its way")
        self.assertGreater(len(models["audio"]), 20, "the walk has lost its way")
        self.assert_none(self.mistakes(marked, lambda row: LOAD + row["chain"]))

        # A quantised layer has only its name. The walk cannot work out every one from the source.
        named = [row for row in marked if row["is_quantised"] and is_whole(row["layer"])]
        self.assertGreater(len(named), 500, "the walk has lost its way")
        self.assert_none(self.mistakes(named, lambda _: LOAD + QUANTISE))

    def test_towers_of_0_35_0(self):
        self.check(NEW)

    def test_towers_of_0_36_0(self):
        self.check(NEWEST)
