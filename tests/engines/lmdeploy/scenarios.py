"""Installs LMDeploy, and says how to run an unmodified `lmdeploy serve` on the simulated GPU."""

import dataclasses
import functools
import re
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
from tests.support import MIB

HERE = Path(__file__).parent


@functools.cache
def prepare():
    venv = install.from_pypi("lmdeploy", HERE / "requirements.txt")
    env = {"HOME": install.CACHE / "lmdeploy.compiled", "SIM_COLLECT_LATE": 1}
    return venv / "bin", simulate.environment() | env


class _LMDeploy(Scenario):
    ENGINE, READY = "lmdeploy", "Uvicorn running"

    def command(self):
        programs, env = prepare()
        words = [programs / "python", programs / "lmdeploy", "serve", "api_server", ask.MODEL]
        words += ["--backend", self.BACKEND, *self.flags]
        words += ["--log-level", "INFO", "--server-name", ask.HOST, "--server-port", ask.PORT]
        return words, env

    def figures(self, log):
        """Neither engine logs its weights."""
        return {
            "llm_weights": models.size_bytes(self.model.llm),
            "vision_weights": models.size_bytes(self.model.vision),
        }


@dataclasses.dataclass
class TurboMind(_LMDeploy):
    BACKEND = "turbomind"
    padded_tower: dict | None = None

    def figures(self, log):
        if "--tp" in self.flags:  # which tensors it splits is its own affair
            return {}
        return super().figures(log) | {
            "vision_weights": models.size_bytes(self.padded_tower or self.model.vision),
            "kv_cache": round(logged(log, "Object cache budget: # MB") * MIB),
        }


class PyTorch(_LMDeploy):
    BACKEND = "pytorch"

    def _run_in(self, folder):
        """On a busy machine LMDeploy's first two processes can race, and end before using CUDA."""
        for _ in range(3):
            run = super()._run_in(folder)
            if run.traces or "EOFError" not in run.stderr:
                break
        return run

    def figures(self, log):
        config = log.partition("Building CacheEngine with config")[2]
        blocks = logged(config, "num_gpu_blocks=#")
        tokens = int(blocks * logged(config, " block_size=#"))
        token_bytes = models.kv_bytes_per_token(self.model.base)
        return super().figures(log) | {"kv_cache": tokens * token_bytes}


@dataclasses.dataclass
class Notebook(Scenario):
    """Runs notebook.py, whose settings are `flags`, perhaps beside an earlier, untraced one."""

    ENGINE = "lmdeploy"
    how: str = "once"
    has_stranger: bool = False

    def command(self):
        programs, env = prepare()
        words = [programs / "python", HERE / "notebook.py", self.how, ",".join(self.images)]
        return [*words, *self.flags], env

    def asking(self, command):
        stranger = ["env", "LD_PRELOAD=", *self.command()[0][:2], "linger"]
        return [*stranger, *command] if self.has_stranger else command

    def fixed(self, fix):
        return super().fixed(fix | {"args": re.findall(r"\w+=[\d.]+", fix["text"])})

    def figures(self, log):
        return {}


_SMALL_BATCH = ("--max-batch-size", 2)
_SPIKE = Fault(
    "vision_activations", "serve", ("vision-spike", "no-headroom"), "--cache-max-entry-count"
)
_TOO_LARGE = Fault("llm_weights", "load", ("weights-too-large",))
_IDLE = Fault("llm_weights", "load", ("weights-too-large", "idle-gpus"))
_WHOLE_7B = models.qwen2_5_vl(layers=28, vision_layers=32)
_A100, _FOUR_A10G = "40339MiB", ",".join(["22712MiB"] * 4)
_ALL = (
    TurboMind(
        "turbomind-qwen",
        models.qwen2_5_vl(),
        ("--cache-max-entry-count", 0.95),
        images=(SMALL_IMAGE, LARGE_IMAGE),
        fault=_SPIKE,
        # TurboMind widens a head to the next size that its kernels take, and an MLP to eights.
        padded_tower=models.qwen2_5_vision_shapes(head=128, mlp=3424),
    ),
    TurboMind("turbomind-internvl", models.internvl(), ("--trust-remote-code",)),
    TurboMind("turbomind-text", models.qwen2(), images=(NO_IMAGE,)),
    PyTorch(
        "pytorch-qwen",
        models.qwen2_5_vl(),
        (*_SMALL_BATCH, "--cache-max-entry-count", 0.95, "--max-prefill-token-num", 2048),
        images=(SMALL_IMAGE, LARGE_IMAGE),
        fault=_SPIKE,
    ),
    PyTorch(
        "pytorch-internvl",
        models.internvl(),
        (*_SMALL_BATCH, "--eager-mode", "--trust-remote-code"),
    ),
    PyTorch("pytorch-text", models.qwen2(), (*_SMALL_BATCH, "--eager-mode"), images=(NO_IMAGE,)),
    TurboMind(
        "turbomind-idle-gpu",
        _WHOLE_7B,
        gpus="15GiB,15GiB",
        fault=dataclasses.replace(_IDLE, setting="--tp"),
    ),
    Notebook(
        "notebook-large-image",
        models.qwen2_5_vl(),
        ("cache_max_entry_count=0.95",),
        images=(SMALL_IMAGE, LARGE_IMAGE),
        fault=dataclasses.replace(_SPIKE, setting="cache_max_entry_count="),
    ),
    # A 7B model that does not fit an A100, and two runs that look like it. The report was of
    # LLaVA-1.5, which TurboMind no longer takes.
    Notebook(
        "a100-loaded-twice",
        _WHOLE_7B,
        gpus=_A100,
        images=(SMALL_IMAGE, SMALL_IMAGE),
        how="twice",
        fault=Fault("llm_weights", "load", ("duplicate-model",)),
    ),
    Notebook(
        "a100-closed-first",
        _WHOLE_7B,
        gpus=_A100,
        images=(SMALL_IMAGE, SMALL_IMAGE),
        how="close-first",
    ),
    Notebook(
        "a100-stale-kernel",
        _WHOLE_7B,
        gpus=_A100,
        has_stranger=True,
        fault=Fault("llm_weights", "load", ("other-process",)),
    ),
    # DeepSeek on four A10G. The report had V2.5 in TurboMind, which no longer takes it.
    PyTorch("a10g-deepseek-v2-5", models.deepseek_v2_5(), gpus=_FOUR_A10G, fault=_IDLE),
    PyTorch("a10g-deepseek-v3", models.deepseek_v3(), gpus=_FOUR_A10G, fault=_IDLE),
    PyTorch(
        "a10g-deepseek-v3-tp4", models.deepseek_v3(), ("--tp", 4), gpus=_FOUR_A10G, fault=_TOO_LARGE
    ),
)
SCENARIOS = {scenario.name: scenario for scenario in _ALL}
