"""The five worked examples say what they must, and the page shows what they say."""

import json
import unittest

from tests.engines import harness
from tests.engines.examples import page
from tests.support import ROOT


class Examples(unittest.TestCase):
    maxDiff = None

    def check(self, name, causes, *sayings):
        report = json.loads(page.output_of("report", name, options=["--format", "json"]))
        self.assertEqual(harness.causes(report), causes.split())
        text = " ".join(page.output_of("report", name).split())
        for saying in sayings:
            self.assertRegex(text, saying)
        return report

    def test_the_page_is_current(self):
        self.assertEqual(page.PAGE.read_text(), page.filled(), "run tests.engines.examples.page")

    def test_a_pipeline_built_twice(self):
        loads = (
            r"first load began .* in, from main \(notebook.py:\d+\)\. The second began .*notebook"
        )
        self.check(
            "lmdeploy/a100-loaded-twice",
            "duplicate-model",
            loads,
            "first still holds",
            "No other process",
        )
        self.check("lmdeploy/a100-stale-kernel", "other-process", r"End pid \d+")

    def test_an_attention_matrix_larger_than_the_gpu(self):
        self.check(
            "llama_cpp/attention-matrix",
            "vision-spike quadratic-attention",
            r"2\.[78] times the whole GPU",
            "times its peak at start-up",
            r"--image-max-tokens \d+",
            "Will not help: .*more GPUs",
        )

    def test_a_video_beyond_the_profile(self):
        self.check(
            "vllm/0.10.2-l40s-video",
            "vision-spike no-headroom",
            "times its peak at start-up",
            r"--gpu-memory-utilization 0\.9\d \(now 0\.95\)",
            "expandable_segments False .observed",
        )

    def test_memory_that_only_looks_too_large(self):
        runs = "vllm/0.10.2-a100-default", "vllm/0.10.2-a100-half"
        self.check(runs[0], "kv-preallocation", "Healthy")
        self.assertRegex(
            page.output_of("diff", *runs), r"^The difference is in KV cache.* against 1\.8"
        )
        self.assertIn("before the KV cache of 1.8 GiB", page.output_of("report", runs[1]))
        self.check(
            "examples/a100-true",
            "no-headroom",
            "needed 44 MiB more.* 461 MiB was left",
            "gpu_memory_utilization=0",
        )

    def test_a_model_too_large_for_four_gpus(self):
        for name, causes in (("v2-5", " idle-gpus"), ("v3", " idle-gpus"), ("v3-tp4", "")):
            report = self.check(
                f"lmdeploy/a10g-deepseek-{name}",
                f"weights-too-large{causes}",
                "The whole model is",
                r"at least \d\d GPUs of this size",
            )
            self.assertNotIn(
                "--tp", [word for f in report["findings"] for x in f["fixes"] for word in x["args"]]
            )

    def test_a_refusal_is_compared_by_its_budget(self):
        lead = page.output_of("diff", "vllm/0.35.0-text", "vllm/0.35.0-small-budget").split("\n\n")[
            0
        ]
        self.assertRegex(lead, "(?s)no room for its KV cache.*--gpu-memory-utilization.*0.15")


class Readme(unittest.TestCase):
    def test_its_post_mortem_is_part_of_a_real_one(self):
        shown = (ROOT / "README.md").read_text().split("```text")[1].split("```")[0]
        real = page.output_of("report", "vllm/0.10.2-l40s-video")
        self.assertLessEqual(set(shown.splitlines()), set(real.splitlines()))
