"""The same settings, given in each way that real vLLM accepts, give one report.

The KV cache that they ask for cannot hold their context, so vLLM will not start.
"""

import shutil

from tests.engines import harness
from tests.engines.vllm import launch, models
from tests.engines.vllm.server import NEW, run_script
from tests.support import MIB, json_report

PLAIN = "--kv-cache-memory-bytes 20000000 --max-model-len 8000 --enforce-eager"
WAYS = {
    "plain": [*PLAIN.split(), "--mm-processor-kwargs", '{"max_pixels": 3000000}'],
    "abbreviated": [
        *["--kv-cache-memory=20m", "--max-model", "8k", "--enforce-eag", "--mm-processor-kw"],
        '{"max_pixels":3000000}',
    ],
    "dotted": [
        *PLAIN.replace("model-len", "model_len").split(),
        "--mm-processor-kwargs.max_pixels=3000000",
    ],
    "yaml": ["--config", "serve.yaml"],
}
YAML = """\
kv-cache-memory-bytes: 20m
max-model-len: 8k
enforce-eager: yes
mm-processor-kwargs:
  max_pixels: 3_000_000
"""
KEYWORDS = """\
import sys
from vllm import LLM

if __name__ == "__main__":
    LLM(sys.argv[1], load_format="dummy", kv_cache_memory_bytes=20_000_000, max_model_len=8000,
        enforce_eager=True, mm_processor_kwargs={"max_pixels": 3_000_000},
        max_num_batched_tokens=2048)  # its default here is not the server's
"""


def told(report):
    """All but the launch's identity and its times."""
    parts = ("outcome", "engine", "settings", "findings", "deficit", "account", "notes")
    return {part: report[part] for part in parts} | {"phases": harness.phases(report)}


class Ways(harness.EngineTestCase):
    @classmethod
    def report(cls, way):
        folder = harness.folder_of("vllm") / f"settings-{way}"
        launch.serve(models.qwen2_vl(), folder, WAYS[way], files={"serve.yaml": YAML})
        return json_report(folder / "traces")

    @classmethod
    def setUpClass(cls):
        cls.plain = cls.report("plain")

    def test_plainly(self):
        self.assertEqual(harness.causes(self.plain), ["kv-budget-refused"])
        self.assertIn("The weights take 4.2 GiB", " ".join(self.plain["findings"][0]["evidence"]))
        expected = {
            "--kv-cache-memory-bytes": "20000000",
            "--max-model-len": "8000",
            "--enforce-eager": "",
            "--mm-processor-kwargs": '{"max_pixels": 3000000}',
        }
        self.assertLessEqual(expected.items(), harness.observed(self.plain).items())

    def test_by_abbreviations_and_units(self):
        self.assertEqual(told(self.report("abbreviated")), told(self.plain))

    def test_by_a_dotted_key_and_underscores(self):
        self.assertEqual(told(self.report("dotted")), told(self.plain))

    def test_in_yaml(self):
        self.assertEqual(told(self.report("yaml")), told(self.plain))

    def test_by_python_keywords(self):
        """The fixes are spelt otherwise, and vLLM imports a module that makes 1 KiB of tensors."""
        folder = harness.folder_of("vllm") / "settings-python"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        models.qwen2_vl().write(folder / "model")
        report = run_script(NEW, folder, KEYWORDS, gpus="24GiB", env={}).report()

        def without_spelling(report):
            findings = [
                (each["id"], each["evidence"], [fix["change"] for fix in each["fixes"]])
                for each in report["findings"]
            ]
            sizes = {
                part: {name: round(size / MIB) for name, size in told(report)[part].items()}
                for part in ("phases", "account")
            }
            return told(report) | {"findings": findings} | sizes

        self.assertEqual(without_spelling(report), without_spelling(self.plain))
