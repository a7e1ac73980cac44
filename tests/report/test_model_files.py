"""A model's JSON files are read as transformers reads them."""

import json
import math
import os

from tests.preload.case import everything_in
from tests.report.case import FindingsTestCase
from tests.support import analyze

SHAPE = {
    "model_type": "qwen2_vl",
    "torch_dtype": "bfloat16",
    "num_hidden_layers": 28,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
    "hidden_size": 3584,
    "intermediate_size": 18944,
    "vocab_size": 152064,
    "max_position_embeddings": 163840,
}
TIGHT = """
    take(9000, "llm_weights"); profile(500, "vision_activations"); free_mib()
    take(9500, "kv_cache"); serve(1000, "vision_activations"); serve(900, "vision_activations")
"""
LARGE_PROFILE = 'take(15000, "llm_weights"); profile(6000, "vision_activations")'


class ModelFiles(FindingsTestCase):
    def read(self, files, script=TIGHT):
        """Each is text, or else is written as Python writes JSON."""
        self.folder = self.scratch()
        for name, content in files.items():
            text = content if isinstance(content, str) else json.dumps(content)
            (self.folder / name).write_text(text, newline="")
        self.ids(script, f"vllm serve {self.folder} --gpu-memory-utilization 0.95")
        self.notes = "\n".join(self.report["notes"])
        return {**self.report["model"], "path": None, "fix": self.fix()["args"]}

    def test_however_the_config_was_written(self):
        plain = self.read({"config.json": SHAPE})
        self.assertIn("--max-model-len", plain["fix"])
        layers = {f"model.layers.{i}.mlp.experts.down_proj": {"bits": 4} for i in range(50000)}
        for name, config in {
            "Infinity": {"limit": [-math.inf, math.inf, math.nan], **SHAPE},
            "large": {"per_layer": layers, **SHAPE},
            "long numbers": {"model_max_length": 10**30, **SHAPE},
            "escapes": {'"}\\': "\0\N{LLAMA}", **SHAPE},
            "Windows": "\ufeff" + json.dumps(SHAPE, indent="\t").replace("\n", "\r\n"),
            "a key twice": '{"hidden_size": 1, ' + json.dumps(SHAPE)[1:],
            "a part": {"model_type": "qwen2_vl", "thinker_config": {"text_config": SHAPE}},
        }.items():
            with self.subTest(name):
                self.assertEqual(self.read({"config.json": config}), plain)
                self.assertNotIn("not read", self.notes)

    def test_a_recurrent_layer_has_no_cache(self):
        def fix(**more):
            return self.read({"config.json": {**SHAPE, **more}})["fix"]

        kinds = ["linear_attention", "full_attention"] * 28
        hybrid = fix(num_hidden_layers=56, layer_types=kinds)
        self.assertEqual(fix(num_hidden_layers=112, full_attention_interval=4), hybrid)
        # Its 28 other layers cache what the plain model's do, and its states take 256 MiB.
        state_tokens = (256 << 20) / (28 * 2 * 4 * 128 * 2)
        self.assertAlmostEqual(int(hybrid[3]), int(fix()[3]) - state_tokens, delta=256)

    def test_the_index_gives_its_own_total(self):
        for total in (123456, 123456.0, "123456"):
            index = {"weight_map": {"total_size": "9.bin"}, "metadata": {"total_size": total}}
            model = self.read({"config.json": SHAPE, "model.safetensors.index.json": index})
            self.assertEqual(model["weight_bytes"], 123456)

    def test_the_image_limit_is_taken_from_the_file_that_transformers_prefers(self):
        def pixels_fix(**files):
            files = {f"{name}_config.json": content for name, content in files.items()}
            self.read({"config.json": SHAPE, **files}, LARGE_PROFILE)
            args = self.fix()["args"]
            return json.loads(args[args.index("--mm-processor-kwargs") + 1])["max_pixels"]

        limit = {"size": {"longest_edge": 1000000}}
        wanted = pixels_fix(preprocessor=limit)
        self.assertLess(wanted, 1000000)
        self.assertEqual(pixels_fix(processor={"image_processor": limit}), wanted)
        self.assertEqual(pixels_fix(processor={"patch_size": 14}, preprocessor=limit), wanted)
        self.assertEqual(
            pixels_fix(processor={"image_processor": limit}, preprocessor={"max_pixels": 9 << 20}),
            wanted,
        )

    def test_only_listed_members_are_recorded(self):
        private = {"label2id": {"hunter2": 1}, "hunter2": 2, "layer_types": ["hunter2"]}
        self.read({"config.json": {**SHAPE, **private, "vision_config": private}})
        contents = everything_in(self.traced.traces[0])
        self.assertEqual((b"152064" in contents, b"hunter2" in contents), (True, False))

    def test_a_file_that_cannot_be_read_gets_a_note(self):
        for name, content, reason in (
            ("config.json", '{\n"a": 1,\nhunter2}', "it is not valid JSON, at line 3"),
            ("config.json", "[" * 100000, "it is nested too deeply"),
            ("config.json", " " * (17 << 20), "it is over 16"),
            ("processor_config.json", "", "it is not valid JSON, at line 1"),
            ("model.safetensors.index.json", "version https://git-lfs", "it is not valid JSON"),
        ):
            self.read({"config.json": SHAPE, name: content})
            note = f"the model's {name} was not read: {reason}"
            self.assertIn(note, self.notes)
            self.assertNotIn(b"hunter2", everything_in(self.traced.traces[0]))
            self.assertIn(
                note, analyze("report", self.traced.folder, "--model", self.folder).stderr
            )

    def test_a_pipe_is_not_opened(self):
        folder = self.model(**SHAPE)
        os.mkfifo(folder / "processor_config.json")
        self.ids(LARGE_PROFILE, f"vllm serve {folder}")
        self.assertIn("it is not a regular file", " ".join(self.report["notes"]))
