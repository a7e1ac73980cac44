"""What the tests ask of vLLM. A run leaves all that the checks read in one folder."""

import json
import re
import shutil
from collections.abc import Callable
from typing import NamedTuple

from tests.engines import faults, harness
from tests.engines.vllm import models
from tests.engines.vllm.launch import now
from tests.engines.vllm.server import NEW, NEWEST, OLD, Server, image, run_script, video
from tests.support import analyze

SMALL_IMAGE, LARGE_IMAGE = (1280, 720), (4000, 3000)
EAGER = ("--enforce-eager",)
FRACTION = "--gpu-memory-utilization"
MEMORY_LINES = re.compile(
    r"Model loading took|Memory profiling takes|Available KV cache|Extended KV cache"
    r"|Graph capturing finished|Sleep mode freed|OutOfMemoryError: |ValueError: "
)

SCRIPT = """\
import sys

from PIL import Image
from vllm import LLM, SamplingParams

if __name__ == "__main__":
    llm = LLM(sys.argv[1], load_format="dummy", {keywords})
    request = {{"prompt": {prompt!r}, "multi_modal_data": {{"image": Image.new("RGB", {size})}}}}
    (answer,) = llm.generate(request, SamplingParams(max_tokens=4, temperature=0))
    print("tokens", len(answer.outputs[0].token_ids))
"""


def ask_about_an_image(server):
    return {"reply": server.ask(image(*SMALL_IMAGE))}


def ask_about_text(server):
    return {"reply": server.ask()}


def ask_about_a_large_image(server):
    return {**ask_about_an_image(server), "large_reply": server.ask(image(*LARGE_IMAGE))}


def ask_about_a_video(server):
    return {**ask_about_an_image(server), "large_reply": server.ask(video(448, 448, frames=42))}


def ask_for_prompt_logprobs(server):
    return {**ask_about_text(server), "large_reply": server.ask(text="a" * 4000, prompt_logprobs=1)}


def sleep_and_wake(server):
    server.post("/sleep?level=1")
    asleep = now()
    server.post("/wake_up")
    return {"asleep": asleep, "awake": now(), **ask_about_an_image(server)}


class Scenario(NamedTuple):
    """With `keywords`, a script passes them to vllm.LLM. Otherwise `client` talks to a server."""

    model: models.Model = models.qwen2_vl()
    flags: tuple = EAGER
    config: str = ""  # the text of a --config file
    keywords: dict = {}
    env: dict = {}
    ranks: int = 1
    idle_gpus: int = 0
    gpu: str = "24GiB"
    neighbour_mib: int = 0
    client: Callable = ask_about_an_image
    versions: tuple = (OLD, NEW)
    # For a scenario that goes wrong: what the report must say, and what its first fix must set.
    outcome: str = "oom"
    findings: tuple = ()
    setting: str | None = FRACTION

    def with_fix(self, fix):
        """The same, as a user would run it who took this fix from the report."""
        return self._replace(flags=(*self.flags, *fix["args"]), env=self.env | fix["env"])

    def run(self, version, name):
        """Returns a folder with traces/, vLLM's lines on memory, and what the client saw."""
        folder = harness.folder_of("vllm") / f"{version}-{name}"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        self.model.write(folder / "model")
        gpus = ",".join([self.gpu] * (self.ranks + self.idle_gpus))
        with faults.neighbour(self.neighbour_mib, gpus) as shared:
            start = self._script if self.keywords else self._serve
            seen = start(version, folder, gpus=gpus, env=self.env | shared)

        log = re.sub(r"\x1b\[[\d;]*m", "", (folder / "stderr").read_text(errors="replace"))
        (folder / "vllm.log").write_text("".join(filter(MEMORY_LINES.search, log.splitlines(True))))
        (folder / "client.json").write_text(json.dumps(seen, indent=2) + "\n")
        (folder / "report.txt").write_text(analyze("report", folder / "traces").stdout)
        return folder

    def _serve(self, version, folder, **options):
        flags = list(self.model.flags)
        if self.ranks > 1:
            flags += ["--tensor-parallel-size", self.ranks]
        if self.config:
            (folder / "serve.yaml").write_text(self.config)
            flags += ["--config", "serve.yaml"]
        with Server(version, folder, [*flags, *self.flags], **options) as server:
            return {"ready": now(), **self.client(server)} if server.starts() else {}

    def _script(self, version, folder, **options):
        keywords = ", ".join(f"{name}={value}" for name, value in self.keywords.items())
        source = SCRIPT.format(keywords=keywords, prompt=self.model.image_prompt, size=SMALL_IMAGE)
        return run_script(version, folder, source, **options).facts


def _allocator(setting):
    return {"PYTORCH_CUDA_ALLOC_CONF": setting}


TEXT = Scenario(models.qwen2(), client=ask_about_text, versions=(OLD,))
SLEEP = Scenario(
    flags=(*EAGER, "--enable-sleep-mode"), env={"VLLM_SERVER_DEV_MODE": 1}, client=sleep_and_wake
)
A100 = Scenario(models.qwen2_vl(layers=28), gpu="40335MiB", versions=(OLD,))

HEALTHY = {
    "eager": Scenario(versions=(OLD, NEW, NEWEST)),
    "two-ranks": Scenario(ranks=2),
    "graphs": Scenario(flags=(), versions=(OLD, NEW, NEWEST)),
    "internvl-expandable": Scenario(
        models.internvl(), env=_allocator("expandable_segments:True"), versions=(NEW,)
    ),
    "llava-async": Scenario(
        models.llava(), env=_allocator("backend:cudaMallocAsync"), versions=(OLD,)
    ),
    "gemma3-sleep": SLEEP._replace(model=models.gemma3(), versions=(OLD,)),
    "sleep": SLEEP._replace(versions=(NEW,)),
    "text": TEXT._replace(versions=(NEW,)),
    "a100-default": A100,
    "a100-half": A100._replace(flags=(*EAGER, FRACTION, 0.5)),
    "a100-full": A100._replace(keywords={"enforce_eager": True, "gpu_memory_utilization": 0.99}),
}

TROUBLED = {
    "large-image": Scenario(
        flags=(*EAGER, "--skip-mm-profiling", FRACTION, 0.95),
        ranks=2,
        gpu="12GiB",
        client=ask_about_a_large_image,
        findings=("vision-spike", "no-headroom"),
    ),
    "l40s-video": Scenario(
        models.internvl_38b(),
        flags=(*EAGER, "--quantization", "fp8", FRACTION, 0.95, "--max-model-len", 40960),
        ranks=2,
        gpu="45588MiB",
        client=ask_about_a_video,
        versions=(OLD,),
        findings=("vision-spike", "no-headroom"),
    ),
    "whole-gpu": TEXT._replace(
        flags=(*EAGER, FRACTION, 1), outcome="refused", findings=("kv-budget-refused",)
    ),
    "small-budget": TEXT._replace(
        config="gpu-memory-utilization: 0.15\n",
        versions=(NEW, NEWEST),
        outcome="refused",
        findings=("kv-budget-refused",),
    ),
    "long-context": TEXT._replace(
        model=models.qwen2(layers=28, max_tokens=131072),
        gpu="20GiB",
        outcome="refused",
        findings=("kv-budget-refused",),
        setting="--max-model-len",
    ),
    "idle-gpu": TEXT._replace(
        model=models.qwen2(layers=28),
        gpu="12GiB",
        idle_gpus=1,
        findings=("weights-too-large", "idle-gpus"),
        setting="--tensor-parallel-size",
    ),
    "quantising": TEXT._replace(
        model=models.qwen2(layers=28),
        flags=(*EAGER, "--quantization", "fp8"),
        gpu="12GiB",
        findings=("load-peak",),
        setting=None,
    ),
    # The cache leaves 2.5 GiB. A pass needs under 0.5, and sampling for all sequences over 4.
    "sampler-warm-up": TEXT._replace(
        flags=(*EAGER, "--max-num-seqs", 1024, "--kv-cache-memory-bytes", 18_700 << 20),
        findings=("logits-spike", "no-headroom"),
        setting="--max-num-seqs",
    ),
    "large-graphs": TEXT._replace(
        flags=(
            "--kv-cache-memory-bytes",
            19_650 << 20,
            "--max-num-batched-tokens",
            8192,
            "--cudagraph-capture-sizes",
            8192,
        ),
        versions=(NEW,),
        findings=("graph-capture", "no-headroom"),
        setting="--kv-cache-memory-bytes",
    ),
    "neighbour": TEXT._replace(neighbour_mib=10000, outcome="refused", findings=("other-process",)),
    "prompt-logprobs": TEXT._replace(
        flags=(*EAGER, FRACTION, 0.95),
        client=ask_for_prompt_logprobs,
        findings=("logits-spike", "no-headroom"),
    ),
}

SCENARIOS = HEALTHY | TROUBLED
RUNS = [(version, name) for name, scenario in SCENARIOS.items() for version in scenario.versions]
RECORDED_RUNS = [(version, name) for version, name in RUNS if version != NEWEST]
