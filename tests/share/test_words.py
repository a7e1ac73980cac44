"""What the formats for people leave out, and what the JSON keeps of it."""

import re

from tests.share.case import ShareTestCase
from tests.support import MIB, json_report

# For each recording, plumbing that is in its stacks, and the model's frame that called it.
PLUMBING = {
    "vllm/recorded/0.35.0-large-image": {
        "create_weights": "ParallelLMHead.__init__",
        "CudaVmmDriver": "ExtensibleKVCache.commit",
        "tensor_model_parallel_all_gather": "Qwen2VisionAttention.split_qkv",
    },
    "lmdeploy/recorded/a100-loaded-twice": {
        "CudaMemPoolAllocator": "TurboMind::Impl::CreateEngine",
        "_copy_shard_to_param": "FfnBuilder.add_ffn",
        "<dictcomp>": "Qwen2Model._linear",
    },
    "llama_cpp/recorded/camera-image": {"ggml_backend_": "llama_model::load_tensors"},
    "transformers/recorded/LlavaConverted5": {
        "_materialize_copy": "library code",
        "inner": "CLIPAttention.forward",
    },
}
SMALL_ROW = re.compile(r"(?m)^(?:  [A-Za-z ,-]*|\|[^|]*\| |)[\d.]+ (?:KiB|B)\b.*$")
SCRAPS = """
    take(3000, "llm_weights")
    take(1 / 4, "workspace")
    take(30000, "vision_activations")
"""


class Words(ShareTestCase):
    def test_a_holder_is_named_by_the_models_frame(self):
        for name, callers in PLUMBING.items():
            folder = self.recorded(f"engines/{name}")
            everything = self.output("report", folder, "--holders", 8, "--format", "json")
            for kind in ("text", "markdown"):
                text = self.output("report", folder, "--holders", 8, "--format", kind)
                for plumbing, caller in callers.items():
                    with self.subTest(name=name, format=kind, plumbing=plumbing):
                        self.assertIn(plumbing, everything)
                        self.assertNotIn(plumbing, text)
                        self.assertIn(caller, text)

    def test_no_row_is_under_a_mebibyte_but_that_of_the_failure(self):
        folder = self.play(SCRAPS).folder
        self.assertEqual(json_report(folder)["devices"][0]["phases"]["workspace"], MIB // 4)
        for kind in ("text", "markdown"):
            text = self.output("report", folder, "--format", kind)
            (row,) = SMALL_ROW.findall(text)
            self.assertRegex(row, "Vision activations.*failed here")
            self.assertNotIn("Workspace", text)
        for command in (["top", folder], ["diff", folder, folder]):
            text = self.output(*command)
            self.assertIn("LLM weights", text)
            self.assertNotIn("Workspace", text)

    def test_the_tracers_lines_leave_out_what_is_under_a_mebibyte(self):
        self.assertRegex(self.play(SCRAPS).stderr, r"(?m)holds 2.9 GiB: llm_weights 2.9 GiB$")
