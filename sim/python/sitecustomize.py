"""Puts the simulator under PyTorch and the kernel compilers as any Python process imports them."""

from __future__ import annotations

import gc
import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

# Beside this file, whose folder is on PYTHONPATH.
import sim_flashinfer
import sim_safetensors
import sim_sglang
import sim_triton

# Collections take much of an import's time, and can free no GPU memory before CUDA has started.
COLLECTS_LATE = "SIM_COLLECT_LATE" in os.environ
# For an engine that starts CUDA in the middle of its imports: the module that ends them.
COLLECTS_AFTER = os.environ.get("SIM_COLLECT_AFTER")


def start_collecting(_: ModuleType) -> None:
    gc.freeze()
    gc.enable()


def prepare_torch(torch: ModuleType) -> None:
    importlib.import_module("sim_integers").install()
    if COLLECTS_LATE:
        torch.cuda._lazy_call(gc.enable)


AFTER_IMPORT: dict[str, Callable[[ModuleType], None]] = {
    "torch": prepare_torch,
    "triton.runtime.jit": sim_triton.skip_compiler,
    "triton.runtime.autotuner": sim_triton.shorten_tuning,
    "triton.backends.nvidia.driver": sim_triton.skip_c_compiler,
    "safetensors": sim_safetensors.open_headers,
    "flashinfer.jit.core": sim_flashinfer.skip_nvcc,
    "sglang.kernels.ops.memory.small_copy": sim_sglang.copy_with_pytorch,
    "cutlass.cute": sim_flashinfer.skip_cute_compiler,
}


def in_sim_vllm(name: str) -> Callable[[ModuleType], None]:
    return lambda module: getattr(importlib.import_module("sim_vllm"), name)(module)


if "SIM_VLLM" in os.environ:
    AFTER_IMPORT |= {
        "vllm": in_sim_vllm("leave_kernels_for_later"),
        "vllm.config": in_sim_vllm("adapt_config"),
        "vllm.model_executor.models.registry": in_sim_vllm("inspect_models_in_a_fork"),
        "vllm.v1.worker.gpu_worker": in_sim_vllm("take_overheads"),
    }


class ActAfterImport:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in AFTER_IMPORT:
            return None
        # An editable install has a finder of its own.
        finders = (each for each in sys.meta_path if not isinstance(each, ActAfterImport))
        spec = next(filter(None, (each.find_spec(name, path, target) for each in finders)), None)
        if spec and spec.loader:
            run_module = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                run_module(module)
                AFTER_IMPORT[name](module)

            spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


if COLLECTS_AFTER:
    AFTER_IMPORT[COLLECTS_AFTER] = start_collecting
if COLLECTS_LATE or COLLECTS_AFTER:
    gc.disable()
sys.meta_path.insert(0, ActAfterImport())

# This file hides the installation's own, if there is one.
elsewhere = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
hidden = PathFinder.find_spec("sitecustomize", elsewhere)
if hidden and hidden.loader:
    hidden.loader.exec_module(importlib.util.module_from_spec(hidden))
