"""Starts of vLLM with whole models. One costs much, so each combines several things to check."""

import json
from typing import NamedTuple

from tests.engines import harness
from tests.engines.vllm import launch, whole_models
from tests.engines.vllm.models import Model
from tests.engines.vllm.server import NEW, NEWEST
from tests.engines.vllm.whole_models import MODELS

COMMON = "--enforce-eager --max-num-seqs 8 --worker-extension-cls parameter_bytes.Extension"
FP8 = "--quantization fp8"
IMAGE, SOUND = "image:1280x720", "audio:20"


def speculation(method, **more):
    config = {"method": method, "num_speculative_tokens": 2, **more}
    return f"--speculative-config {json.dumps(config, separators=(',', ':'))}"


class WholeRun(NamedTuple):
    model: Model
    flags: str = ""
    gpus: str = "40GiB"
    steps: tuple = (IMAGE,)
    version: str = NEW

    def run(self, name):
        """Returns a folder as launch.serve leaves it, with a parameters-UUID.json for each GPU."""
        folder = harness.folder_of("vllm") / name
        launch.serve(
            self.model,
            folder,
            f"{COMMON} {self.flags}".split(),
            gpus=self.gpus,
            steps=("call:write_parameter_bytes", *self.steps),
            version=self.version,
            env={"VLLM_SERVER_DEV_MODE": 1},
        )
        return folder


SHORT = "--max-model-len 16384"
# Requests name `model`, which here is the adapter.
LORA = "--enable-lora --max-lora-rank 64 --served-model-name base --lora-modules model=model/lora"
EAGLE3 = speculation("eagle3", model="model/eagle3")

WHOLE_RUNS = {
    "qwen3-vl-eagle3-lora": WholeRun(
        whole_models.with_adapter(MODELS["qwen3-vl-8b"]),
        f"{SHORT} {LORA} {EAGLE3} --kv-cache-dtype fp8",
        gpus="80GiB",
    ),
    "qwen3-vl-fp8-from-files": WholeRun(
        whole_models.qwen3_vl_with_checkpoint(), f"{SHORT} {FP8} --load-format auto"
    ),
    "qwen3-vl-awq-pipeline": WholeRun(
        MODELS["qwen3-vl-8b-awq"], f"{SHORT} -pp 2", gpus="16GiB,16GiB"
    ),
    "qwen3-vl-moe-fp8": WholeRun(MODELS["qwen3-vl-30b-a3b"], f"{SHORT} {FP8}", gpus="45GiB"),
    "qwen3.5-mtp": WholeRun(
        MODELS["qwen3.5-9b"],
        f"{SHORT} {speculation('mtp')}",
        steps=(f"text:12000+{IMAGE}",),
        version=NEWEST,
    ),
    "gemma3-replicas": WholeRun(
        MODELS["gemma3-4b"], "-dp 2 --api-server-count 1", gpus="24GiB,24GiB"
    ),
    "gemma4-fp8": WholeRun(MODELS["gemma4-e4b"], FP8, steps=(IMAGE, SOUND), version=NEWEST),
    "omni": WholeRun(MODELS["qwen2.5-omni-7b"], steps=(IMAGE, SOUND, "audio:300")),
    "whisper-fp8": WholeRun(MODELS["whisper-turbo"], FP8, steps=("transcribe:20",)),
}
