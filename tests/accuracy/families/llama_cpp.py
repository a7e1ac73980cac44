"""Asks llama.cpp's llama-mtmd-cli about a picture."""

import functools
import tempfile
from pathlib import Path

from tests.accuracy import starting
from tests.engines.llama_cpp import case as engine
from tests.engines.llama_cpp import qwen2_vl

BESIDE = ("other-process",)
KINDS = (
    *BESIDE,
    "vision-spike",
    "context-too-long",
    "prefill-spike",
    "weights-too-large",
    "healthy",
)
SHARE = 0.3
IN_PROJECTOR = "clip_model_loader|load_hparams"
TOWER = 2, 640  # layers and width: a fix may move it to the CPU, where it really computes
_MODELS = tempfile.TemporaryDirectory(prefix="vlmtrace-models-")


@functools.cache
def _written(write, layers, *width):
    path = Path(_MODELS.name, f"{write.__name__}-{layers}.gguf")
    write(path, *width, layers)
    return path


def command(settings, scratch):
    programs, _, env = starting.prepared(engine.prepare)
    (scratch / "photo.ppm").write_bytes(engine.black_image(*settings["image"]))
    llm = starting.prepared(lambda: _written(qwen2_vl.write_llm, settings["layers"]))
    projector = starting.prepared(lambda: _written(qwen2_vl.write_projector, *TOWER))
    words = [programs / "llama-mtmd-cli", "--model", llm, "--mmproj", projector, "--offline"]
    words += ["--n-gpu-layers", 99, "--fit", "off", "--ctx-size", settings["context"]]
    words += ["--batch-size", max(2048, settings["batch"]), "--ubatch-size", settings["batch"]]
    words += ["--image", "photo.ppm", "--prompt", "Describe it.", "--predict", 1, "--threads", 1]
    return [*words, *settings["args"]], env


def plan(case, _):
    side = case.count(150, 400)
    case.set(layers=case.pick(1, 2, 3), image=[side, side], context=8192, batch=512)
    if case.has("vision-spike"):
        side = case.count(1400, 1800)
        case.fault("vision-spike", image=[side, side])
    if case.has("context-too-long"):
        context = case.count(100_000, 1_000_000)
        later = {
            IN_PROJECTOR: (
                "context-too-long",
                "no-headroom",
                "vision-unbudgeted",
            ),
            "sched_reserve|graph_reserve": ("context-too-long", "no-headroom"),
        }
        case.fault("context-too-long", context=context, where=later)
    if case.has("prefill-spike"):
        case.fault(
            "prefill-spike", batch=case.pick(4096, 8192), ids=("prefill-spike", "logits-spike")
        )
    if case.has("weights-too-large"):
        later = {IN_PROJECTOR: ("weights-too-large", "vision-unbudgeted")}
        case.fault("weights-too-large", layers=case.pick(12, 20, 28), where=later)
