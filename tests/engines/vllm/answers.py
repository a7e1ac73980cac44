"""Ways in which operators' vLLM runs out of memory, with whole models, and their right reports.

The right answers are model-labelled. test_answers.py runs them, and again with the first fix;
recorded/test_recorded.py holds their kept traces to the same checks.
"""

import json
import re
from typing import NamedTuple

from tests.engines import harness
from tests.support import json_report

EAGER = "--enforce-eager"
FRACTION, CONTEXT = "--gpu-memory-utilization", "--max-model-len"
SEQUENCES, BATCH = "--max-num-seqs", "--max-num-batched-tokens"
PROCESSOR, UNPROFILED = "--mm-processor-kwargs", "--skip-mm-profiling"
PHOTO, LARGE_PHOTO = "image:1280x720", "image:4096x4096"
A10G, L40S = "22587MiB", "45589MiB"
GIB = 1 << 30
# vLLM's own words, when it will not start.
REFUSAL = re.compile(
    r"\(([\d.]+) GiB KV cache is needed, which is larger than the available KV cache memory "
    r"\(([\d.]+) GiB\)(?:.*?maximum model length is (\d+))?"
)


class Answer(NamedTuple):
    model: str
    gpus: str
    flags: tuple
    leads: tuple  # any of these; empty if no fault may be named
    sets: tuple = ()  # the first fix has each of these flags. With none, it is not run
    says: str = ""  # a pattern for the lead's sentences
    steps: tuple = (PHOTO,)
    neighbour_mib: int = 0
    files: dict = {}
    tried: str = ""  # a later fix, which has this flag, is run too
    only: bool = False  # the first fix has no other flag


def _unprofiled(*flags, **more):
    """The cache takes what a large image would have needed."""
    flags = (EAGER, UNPROFILED, CONTEXT, 20480, *flags)
    return Answer(
        "qwen3-vl-8b", "28GiB", flags, ("vision-spike",), steps=(PHOTO, LARGE_PHOTO), **more
    )


REFUSED = ("kv-budget-refused",)
PIXELS_FILE = """\
mm-processor-kwargs:
  max_pixels: 12000000
  min_pixels: 65536
  fps: 1
limit-mm-per-prompt:
  image: 3
"""
ANSWERS = {
    "refused-after-warm-up": Answer(
        "qwen3-vl-8b", "24GiB", (EAGER, CONTEXT, 37120), REFUSED, (CONTEXT,), only=True
    ),
    "no-fraction-would-do": Answer(
        "qwen3-vl-8b",
        "24GiB",
        (EAGER, CONTEXT, 24576, FRACTION, 0.9),
        REFUSED,
        (CONTEXT,),
    ),
    "weights-over-the-gpu": Answer(
        "qwen3-vl-8b", "16GiB", (EAGER, CONTEXT, 8192), ("weights-too-large",), ("--quantization",)
    ),
    "hybrid-cache": Answer("qwen3.5-9b", "24GiB", (EAGER,), REFUSED, (CONTEXT,), r"needs 8\.2 GiB"),
    "windowed-cache": Answer("gemma3-4b", "13GiB", (EAGER,), REFUSED, (CONTEXT,)),
    "state-blocks": Answer(
        "qwen3.5-9b", "24GiB", (CONTEXT, 13312), REFUSED, (SEQUENCES,), "state", only=True
    ),
    "draft-model": Answer(
        "qwen3.5-9b",
        A10G,
        (EAGER, "--speculative-config", '{"method": "mtp", "num_speculative_tokens": 1}'),
        ("weights-too-large", "load-peak"),
        ("--quantization",),
        "draft model",
    ),
    "experts-over-the-gpu": Answer(
        "qwen3-vl-30b-a3b", L40S, (EAGER,), ("weights-too-large",), ("--quantization", CONTEXT)
    ),
    "cache-in-bytes": _unprofiled(
        f"--kv-cache-memory={10 * GIB}", sets=("--kv-cache-memory-bytes",), only=True
    ),
    "cache-in-blocks": _unprofiled(
        "--num-gpu-blocks", 1140, sets=("--num-gpu-blocks-override",), only=True
    ),
    "unprofiled-image": _unprofiled(
        sets=(FRACTION,), says=UNPROFILED, tried="--no-skip-mm-profiling"
    ),
    "pixels-in-a-file": _unprofiled(
        "--config",
        "serve.yaml",
        FRACTION,
        0.995,
        files={"serve.yaml": PIXELS_FILE},
        tried=PROCESSOR,
    ),
    "second-server": Answer(
        "qwen3-vl-8b", "24GiB", (EAGER, CONTEXT, 8192), ("other-process",), neighbour_mib=23800
    ),
    "neighbour-arrives": Answer(
        "qwen3-vl-8b",
        "80GiB",
        (EAGER, CONTEXT, 32768),
        ("other-process",),
        steps=(PHOTO, "neighbour:2300", LARGE_PHOTO),
    ),
    "experts-scratch": Answer(
        "qwen3-vl-30b-a3b",
        "64GiB",
        (EAGER, "--language-model-only", CONTEXT, 8192, BATCH, 131072),
        ("activation-spike", "prefill-spike"),
        (BATCH,),
        steps=("text:500",),
        only=True,
    ),
    "many-sequences": Answer(
        "qwen3-8b",
        "19GiB",
        (EAGER, CONTEXT, 4096, SEQUENCES, 1024),
        REFUSED,
        (SEQUENCES,),
        steps=("text:500",),
    ),
    "large-token-budget": Answer(
        "qwen3-vl-8b", "24GiB", (EAGER, CONTEXT, 16384, BATCH, 65536), ("vision-spike",), (BATCH,)
    ),
    "weights-nearly-fill": Answer("qwen3-vl-8b", "20GiB", (EAGER,), REFUSED, (CONTEXT,)),
    "crash-in-the-profile": Answer(
        "qwen3-vl-8b", "20GiB", (EAGER, PROCESSOR, '{"patch_size": 14}'), ()
    ),
    "crash-in-the-load": Answer(
        "qwen3-vl-8b",
        "24GiB",
        (EAGER, "--hf-overrides", '{"vision_config": {"depth": 1, "intermediate_size": -1}}'),
        (),
    ),
    "data-parallel": Answer(
        "qwen3-vl-8b",
        "14GiB,14GiB",
        (EAGER, CONTEXT, 8192, "-dp", 2),
        ("weights-too-large",),
        ("--tensor-parallel-size", "--data-parallel-size"),
    ),
    "pipeline-on-four": Answer(
        "qwen3-vl-30b-a3b",
        ",".join([A10G] * 4),
        (EAGER, CONTEXT, 8192, "-pp", 2),
        ("weights-too-large",),
        ("--tensor-parallel-size",),
    ),
}


def flags_of(fix):
    """From each flag to its value, or to None."""
    words = [*fix["args"], "--"]
    return {
        word: None if after.startswith("--") else after
        for word, after in zip(words, words[1:])
        if word.startswith("--")
    }


class Checks:
    """For a TestCase with `name`, `answer`, and a `folder` that has traces/ and vllm.log."""

    def report(self):
        return json_report(self.folder / "traces")

    def test_the_lead(self):
        report = self.report()
        if not self.answer.leads:
            self.assertEqual((report["outcome"], report["findings"]), ("failed", []))
            return
        lead = report["findings"][0]
        self.assertIn(lead["id"], self.answer.leads)
        self.assertRegex(" ".join([lead["summary"], *lead["evidence"]]), self.answer.says or ".")
        if self.answer.sets:
            flags = set(flags_of(harness.first_fix(report)))
            self.assertEqual(
                flags if self.answer.only else flags & {*self.answer.sets}, {*self.answer.sets}
            )
        getattr(self, f"check_{self.name.replace('-', '_')}", lambda report: None)(report)
        if refusals := REFUSAL.findall((self.folder / "vllm.log").read_text()):
            self.check_against_the_engine(report, *refusals[-1])

    def check_against_the_engine(self, report, needed_gib, available_gib, tokens):
        lacking_gib = report["deficit"]["least_bytes"] / GIB
        self.assertAlmostEqual(lacking_gib, float(needed_gib) - float(available_gib), delta=0.011)
        self.assertIn(
            f" {tokens} tokens" * bool(tokens), " ".join(report["findings"][0]["evidence"])
        )

    def fixes(self, report):
        return [flags_of(fix) for finding in report["findings"] for fix in finding["fixes"]]

    def check_refused_after_warm_up(self, report):
        *_, held = REFUSAL.findall((self.folder / "vllm.log").read_text())[-1]
        self.assertTrue(0.95 * int(held) < int(self.fixes(report)[0][CONTEXT]) <= int(held))

    def check_no_fraction_would_do(self, report):
        self.assertNotIn({FRACTION}, map(set, self.fixes(report)))

    def check_unprofiled_image(self, report):
        self.assertTrue(any("--no-skip-mm-profiling" in fix for fix in self.fixes(report)))

    def check_pixels_in_a_file(self, report):
        value = next(json.loads(fix[PROCESSOR]) for fix in self.fixes(report) if PROCESSOR in fix)
        self.assertLess(value.pop("max_pixels"), 12000000)
        self.assertEqual(value, {"min_pixels": 65536, "fps": 1})

    def check_weights_nearly_fill(self, report):
        fix = self.fixes(report)[0]
        pixels = json.loads(fix[PROCESSOR])["max_pixels"] if PROCESSOR in fix else 4096 * 4096
        self.assertGreater(int(fix[CONTEXT]), pixels / 32**2)

    def check_pipeline_on_four(self, report):
        self.assertEqual(self.fixes(report)[0]["--tensor-parallel-size"], "2")


def title(name):
    return "Answer_" + name.replace("-", "_")


def make_cases(base):
    cases = {}
    for name, answer in ANSWERS.items():
        members = {"version": "answer", "name": name, "answer": answer}
        members["__module__"] = base.__module__
        cases[title(name)] = type(title(name), (Checks, base), members)
    return cases
