"""A fix follows what the engine's data says of its settings."""

import json
import shlex

from tests.report.case import FindingsTestCase

TIGHT = """
    take(9000, "llm_weights"); profile(1400, "llm_activations"); free_mib(); take(9500, "kv_cache")
    serve(700, "llm_activations"); serve(700, "llm_activations")
"""
LONG_CONTEXT = 'take(9000, "llm_weights"); take(12000, "kv_cache")'
LARGE_PROFILE = 'take(15000, "llm_weights"); profile(6000, "vision_activations")'


class Fixes(FindingsTestCase):
    def flags(self):
        fixes = (fix for finding in self.report["findings"] for fix in finding["fixes"])
        return [word for fix in fixes for word in fix["args"] if word.startswith("--")]

    def test_a_setting_that_another_overrides_is_not_offered(self):
        for flags, offered in (
            ("", ["--gpu-memory-utilization"]),
            ("--kv-cache-memory=9961472000", ["--kv-cache-memory-bytes"]),
            ("--num-gpu-blocks-override 9500", ["--num-gpu-blocks-override"]),
        ):
            self.ids(TIGHT, f"vllm serve m --gpu-memory-utilization 0.95 {flags}")
            self.assertEqual(self.flags(), offered)

    def test_nor_one_that_needs_what_is_off(self):
        self.ids(LONG_CONTEXT, "llama-server -c 65536")
        self.assertEqual(self.flags(), ["--ctx-size", "--cache-type-k", "--cache-type-v"])
        self.ids(LONG_CONTEXT, "llama-server -c 65536 -fa off")
        self.assertEqual(self.flags(), ["--ctx-size"])

    def test_an_engine_with_no_flags_gets_a_variable(self):
        self.ids(LONG_CONTEXT, "ollama serve", env={"OLLAMA_CONTEXT_LENGTH": 65536})
        ((name, value),) = dict(self.fix()["env"]).items()
        self.assertEqual((name, self.fix()["args"]), ("OLLAMA_CONTEXT_LENGTH", []))
        self.assertLess(int(value), 65536 * 10500 / 12000)

    def pixels_fix(self, **options):
        model, value = self.model(model_type="qwen2_vl"), shlex.quote(json.dumps(options))
        self.ids(LARGE_PROFILE, f"vllm serve {model} --mm-processor-kwargs {value}")
        return self.fix()

    def test_json_keeps_its_other_members(self):
        flag, value, *_ = self.pixels_fix(fps=2, max_pixels=4000000)["args"]
        self.assertEqual((flag, json.loads(value)["fps"]), ("--mm-processor-kwargs", 2))
        self.assertLess(json.loads(value)["max_pixels"], 4000000)

    def test_json_that_was_not_recorded_whole_is_left_to_the_user(self):
        fix = self.pixels_fix(REDACTED="REDACTED", max_pixels=4000000)
        self.assertEqual(fix["args"], [])
        self.assertRegex(fix["text"], "max_pixels.*keep its other keys")


class Recognition(FindingsTestCase):
    def engine_of(self, path):
        self.ids(f"exec(compile('take(30000)', {path!r}, 'exec'))")
        return self.report["engine"] and self.report["engine"]["name"]

    def test_the_name_of_an_environment_is_no_engine(self):
        for name in ("transformers", "lmdeploy", "vllm"):
            for file in ("site-packages/torch/utils/data/_utils/worker.py", "threading.py"):
                self.assertIsNone(self.engine_of(f"/envs/{name}/lib/python3.11/{file}"), name)
        packages = "/envs/lmdeploy/lib/python3.11/site-packages"
        self.assertEqual(self.engine_of(f"{packages}/transformers/utils.py"), "transformers")

    def test_nor_is_the_name_of_a_folder_but_a_checkout_is(self):
        for name, file in (
            ("transformers", "modeling_utils.py"),
            ("LMDeploy", "pytorch/engine/engine.py"),
            ("vLLM", "v1/worker/gpu_worker.py"),
        ):
            folder = f"/home/me/{name.lower()}"
            self.assertIsNone(self.engine_of(f"{folder}/my_worker.py"), name)
            self.assertEqual(self.engine_of(f"{folder}/{name.lower()}/{file}"), name)

    def test_a_rank_is_read_from_a_title_that_has_one(self):
        for title, rank in (("a::w_TP12", 12), ("a::w_TP1_EP0", 1), ("a::w_PP1_TP0", None)):
            self.ids("take(30000)", wrapper=["bash", "-c", 'exec -a "$0" "$@"', title])
            self.assertEqual(self.report["failure"]["rank"], rank, title)
