"""Puts the simulator under PyTorch and the kernel compilers as any Python process imports them."""

from __future__ import annotations

import ctypes
import gc
import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

# Beside this file, whose folder is on PYTHONPATH.
import sim_flashinfer  # type: ignore[import-not-found]
import sim_triton  # type: ignore[import-not-found]

# Collections take much of an import's time, and can free no GPU memory before CUDA has started.
COLLECTS_LATE = "SIM_COLLECT_LATE" in os.environ
# For an engine that starts CUDA in the middle of its imports: the module that ends them.
COLLECTS_AFTER = os.environ.get("SIM_COLLECT_AFTER")


def start_collecting(_: ModuleType) -> None:
    gc.freeze()
    gc.enable()


def prepare_torch(torch: ModuleType) -> None:
    ctypes.CDLL(os.environ["SIM_TORCH_KERNELS"])
    if COLLECTS_LATE:
        torch.cuda._lazy_call(gc.enable)


AFTER_IMPORT: dict[str, Callable[[ModuleType], None]] = {
    "torch": prepare_torch,
    "triton.runtime.jit": sim_triton.skip_compiler,
    "triton.runtime.autotuner": sim_triton.shorten_tuning,
    "flashinfer.jit.core": sim_flashinfer.skip_nvcc,
    "cutlass.cute": sim_flashinfer.skip_cute_compiler,
}


class ActAfterImport:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in AFTER_IMPORT else None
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
