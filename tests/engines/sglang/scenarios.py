"""Installs SGLang, and says how to run an unmodified `sglang serve` on the simulated GPU."""

import dataclasses
import functools
import os
from pathlib import Path

from tests.engines import install, simulate
from tests.engines.lmdeploy import models
from tests.engines.serving import ask
from tests.engines.serving.scenario import (
    LARGE_IMAGE,
    NO_IMAGE,
    SMALL_IMAGE,
    Fault,
    Scenario,
    logged,
)
from tests.engines.vllm import models as dummy
from tests.support import GIB

HERE = Path(__file__).parent
OLD, NEW = "0.5.23", "1.0.1"


@functools.cache
def prepare(version=OLD):
    """Returns the virtual environment, and the settings under which it runs."""
    if version != OLD:
        (venv, env), pins = prepare(), HERE / f"requirements-{version}.txt"
        layer = install.layer_from_pypi(f"sglang-{version}", pins, venv / "bin" / "python")
        path = f"{env['PYTHONPATH']}{os.pathsep}{layer}"
        return venv, env | {"PYTHONPATH": path, "SGLANG_SKIP_SGL_KERNEL_VERSION_CHECK": 1}
    venv = install.from_pypi("sglang", HERE / "requirements.txt")
    return venv, {
        **simulate.environment(),
        "HOME": install.CACHE / "sglang.compiled",
        "PATH": f"{venv / 'bin'}:{os.environ['PATH']}",
        "SGLANG_HOST_IP": ask.HOST,
        # The default kernels for norms bring a static runtime, which cannot be simulated.
        "SGLANG_FORCE_FUSED_OP_BACKEND": "torch",
        "SIM_COLLECT_AFTER": "sglang.srt.models.registry",
        "SGLANG_PYSPY_DUMP_BEFORE_CRASH": 0,
        "SGLANG_CUDA_COREDUMP_BEFORE_CRASH": 0,
    }


def serve_command(version=OLD):
    """Returns the words that start a server on loopback, and their environment."""
    venv, env = prepare(version)
    words = [venv / "bin" / "python", venv / "bin" / "sglang", "serve"]
    words += ["--model-path", ask.MODEL, "--load-format", "dummy"]
    # FlashInfer, the default for both, spends many minutes in nvcc.
    words += ["--attention-backend", "triton", "--sampling-backend", "pytorch"]
    return [*words, "--host", ask.HOST, "--port", ask.PORT], env


@dataclasses.dataclass
class SGLang(Scenario):
    ENGINE, READY = "sglang", "ready to roll"
    version: str = OLD

    def command(self):
        words, env = serve_command(self.version)
        return [*words, *self.model.flags, *self.flags], env

    def figures(self, log):
        """The log's GB are GiB."""
        pools = [line for line in log.splitlines() if "KV Cache is allocated" in line]
        ranks = self.gpus.count(",") + 1
        kv_gib = sum(logged(line, f"{half} size: # GB") for line in pools for half in "KV")
        return {
            "weights": round(logged(log, "Load weight end.*mem usage=# GB") * GIB),
            "vision_weights": self.model.vision_bytes(ranks),
            "kv_cache": round(kv_gib / ranks * GIB),
        }


class SGLangWithSaver(SGLang):
    def figures(self, log):
        """The saver rules out expandable segments, and then 1.1% of the logged weights is cache."""
        return {name: size for name, size in super().figures(log).items() if name != "weights"}


def _model(model):
    """SGLang logs its weights as a fall in free memory, which includes up to 150 MiB that PyTorch
    has cached. With too few layers, that is more of the figure than it is of any real model's."""
    models.llm_config(model)["num_hidden_layers"] = 32
    return models.with_chat_template(model)


_EAGER = ("--cuda-graph-backend-decode", "disabled", "--cuda-graph-backend-prefill", "disabled")
_EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
_QWEN = _model(dummy.qwen2_vl())
_QWEN.config["vision_config"]["in_chans"] = 3
_ALL = (
    SGLang(
        "qwen",
        _QWEN,
        ("--cuda-graph-max-bs-decode", 2, "--mem-fraction-static", 0.93),
        gpus="40GiB",
        images=(SMALL_IMAGE, LARGE_IMAGE),
        fault=Fault(
            "vision_activations", "serve", ("vision-spike", "no-headroom"), "--mem-fraction-static"
        ),
    ),
    SGLang(
        "internvl",
        _model(models.internvl().base),
        _EAGER,
        fault=Fault(None, None, ("kv-budget-refused",), "--mem-fraction-static"),
    ),
    # With its default segments PyTorch pads this tower's tensors by 1.4%, which a phase includes.
    SGLang(
        "gemma-expandable",
        _model(dummy.gemma3()),
        (*_EAGER, "--enable-multimodal"),
        env=_EXPANDABLE,
    ),
    SGLang("text", _model(dummy.qwen2()), _EAGER, images=(NO_IMAGE,)),
    # With default segments, what is cached would be 1.6% of what each rank logs as weights.
    SGLang("two-ranks", _QWEN, (*_EAGER, "--tp-size", 2), gpus="24GiB,24GiB", env=_EXPANDABLE),
    SGLangWithSaver("memory-saver", _QWEN, (*_EAGER, "--enable-memory-saver"), gpus="40GiB"),
)
SCENARIOS = {scenario.name: scenario for scenario in _ALL}
