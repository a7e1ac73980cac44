"""`vlmtrace fit` on real engines and whole models, with no weights and no compiler."""

import os
import shutil
import struct

from tests.engines import harness
from tests.engines.llama_cpp import case as llama_cpp
from tests.engines.llama_cpp import qwen2_vl
from tests.engines.lmdeploy import models as stored
from tests.engines.lmdeploy import scenarios as lmdeploy
from tests.engines.sglang import scenarios as sglang
from tests.engines.transformers import environment as transformers
from tests.engines.vllm.server import NEW
from tests.engines.vllm.whole_models import MODELS
from tests.fit import asking
from tests.support import GIB

NO_COMPILER = {"CC": "false", "CXX": "false"}
QWEN2_7B_BYTES = 2 * 7_615_616_512
SCRIPT = """
import torch, transformers
model = transformers.AutoModelForCausalLM.from_pretrained("model", dtype="auto", device_map="cuda")
model.generate(torch.ones(1, 2000, dtype=torch.long, device="cuda"), max_new_tokens=2)
"""


class FitTestCase(harness.EngineTestCase):
    def setUp(self):
        self.folder = harness.folder_of("fit") / self.id().split(".", 4)[-1]
        shutil.rmtree(self.folder, ignore_errors=True)
        (self.folder / "home").mkdir(parents=True)

    def ask(self, options, command):
        env = {**NO_COMPILER, "HOME": self.folder / "home", "XDG_CACHE_HOME": None}
        self.runs = self.folder / f"runs-{len(list(self.folder.glob('runs-*')))}"
        words = [*options.split(), "--folder", self.runs, "--", *command]
        self.report = asking.answer(*words, folder=self.folder, programs=self.programs(), env=env)
        print("\n ", options, "->", *self.report["fit"]["sentences"], flush=True)
        return self.report["fit"]

    def assert_fits(self, fit):
        self.assertEqual(fit["verdict"], "fits", fit["sentences"])

    def assert_has_a_fix_that_was_run(self, fit):
        self.assertEqual(fit["verdict"], "does-not-fit", fit["sentences"])
        self.assertEqual(harness.first_fix(self.report)["checked"], "simulated")

    def keep_only_headers(self):
        for path in (self.folder / "model").glob("*.safetensors"):
            with path.open("rb") as file:
                os.truncate(path, 8 + struct.unpack("<Q", file.read(8))[0])


class Vllm(FitTestCase):
    def programs(self):
        return asking.vllm_programs(NEW)

    def serve(self, model, flags):
        MODELS[model].write(self.folder / "model")
        return ["vllm", "serve", "model", *flags.split()]

    def test_it_gives_the_engines_own_figures_and_leaves_the_caches(self):
        command = self.serve("qwen3-vl-8b", "--max-model-len 32768")
        fit = self.ask("--gpu L40S --image 4000x3000 --video 640x480x16", command)
        self.assert_fits(fit)
        log = (self.runs / "1" / "engine.log").read_text()
        self.assertIn(f"Model loading took {fit['weights_bytes'] / GIB:.2f} GiB", log)
        self.assertIn(f"KV cache size: {fit['kv_cache_tokens']:,} tokens", log)
        self.assertEqual(list((self.folder / "home").iterdir()), [])

    def test_a_fix_clears_the_error(self):
        command = self.serve("qwen3-vl-8b", "--enforce-eager")
        self.assert_has_a_fix_that_was_run(self.ask("--gpu RTX4090", command))
        self.assert_fits(
            self.ask("--gpu RTX4090", command + harness.first_fix(self.report)["args"])
        )

    def test_two_ranks(self):
        command = self.serve("qwen3-vl-8b", "--max-model-len 32768 -tp 2 --enforce-eager")
        fit = self.ask("--gpu 2xA10G --largest video", command)
        self.assert_fits(fit)
        self.assertEqual((len(self.report["devices"]), fit["largest"]["limit"]), (2, "engine"))

    def check_largest(self, model, card):
        command = self.serve(model, "--max-model-len 20480 --enforce-eager --skip-mm-profiling")
        largest = self.ask(f"--gpu {card} --largest image", command)["largest"]
        self.assertEqual(largest["limit"], "memory")
        width, height = largest["width"], largest["height"]
        self.assert_fits(self.ask(f"--gpu {card} --image {width}x{height}", command))
        larger = self.ask(f"--gpu {card} --no-fixes --image {width * 5 // 4}x{height}", command)
        self.assertNotEqual(larger["verdict"], "fits")

    def test_the_largest_image_of_qwen3_vl(self):
        self.check_largest("qwen3-vl-8b", "L40S")

    def test_the_largest_image_of_qwen2_vl(self):
        self.check_largest("qwen2-vl-7b", "A10G")

    def test_the_largest_image_of_qwen3_5(self):
        self.check_largest("qwen3.5-9b", "A100-40GB")

    def test_a_tower_that_scales_every_image_is_its_own_cap(self):
        fit = self.ask("--gpu L4 --largest image", self.serve("gemma3-4b", "--enforce-eager"))
        self.assertEqual(fit["largest"]["limit"], "engine")


class SGLang(FitTestCase):
    def programs(self):
        return sglang.prepare()[0] / "bin"

    def test_it_answers(self):
        MODELS["qwen2-vl-7b"].write(self.folder / "model")
        command = ["sglang", "serve", "--model-path", "model"]
        fit = self.ask("--gpu A100-80GB --image 1920x1080", command)
        self.assert_fits(fit)
        cache_bytes = harness.phases(self.report)["kv_cache"]
        self.assert_within_one_percent(fit["kv_cache_tokens"] * 56 * 1024, cache_bytes)


class LMDeploy(FitTestCase):
    def programs(self):
        return lmdeploy.prepare()[0]

    def test_it_answers_from_headers(self):
        stored.qwen2(28, 32768).write(self.folder / "model")
        self.keep_only_headers()
        fit = self.ask("--gpu A100-40GB", ["lmdeploy", "serve", "api_server", "model"])
        self.assert_fits(fit)
        self.assert_within_one_percent(fit["weights_bytes"], QWEN2_7B_BYTES)


class LlamaCpp(FitTestCase):
    def programs(self):
        return llama_cpp.installed()[0]

    def test_it_answers_from_headers(self):
        qwen2_vl.WHOLE.write(self.folder / "llm.gguf")
        qwen2_vl.write_projector(self.folder / "mmproj.gguf")
        for name in ("llm.gguf", "mmproj.gguf"):
            os.truncate(self.folder / name, 16 << 20)
        command = [
            "llama-server",
            "-m",
            "llm.gguf",
            "--mmproj",
            "mmproj.gguf",
            "--offline",
            "-ngl",
            "99",
            "-c",
            "32768",
        ]
        fit = self.ask("--gpu T4 --image 1280x720", command)
        self.assert_fits(fit)
        self.assertEqual(fit["kv_cache_tokens"], 32768)
        self.assertGreater(fit["margin_bytes"], 6 * GIB)
        self.assert_has_a_fix_that_was_run(self.ask("--gpu 7GiB", [*command, "--fit", "off"]))


class Transformers(FitTestCase):
    def programs(self):
        return transformers.prepare()[0].parent

    def test_a_script_answers_from_headers(self):
        stored.qwen2(28, 32768).write(self.folder / "model")
        self.keep_only_headers()
        fit = self.ask("--gpu L4 --any-command", ["python", "-c", SCRIPT])
        self.assert_fits(fit)
        self.assert_within_one_percent(fit["weights_bytes"], QWEN2_7B_BYTES)
        smaller = self.ask("--gpu T4 --any-command", ["python", "-c", SCRIPT])
        self.assertEqual(smaller["verdict"], "does-not-fit")
