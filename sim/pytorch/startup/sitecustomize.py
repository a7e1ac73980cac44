"""Loads the library that SIM_TORCH_KERNELS names once torch is imported, in any Python process."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType


class LoadAfterTorch:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == "torch" else None
        if spec and spec.loader:
            import_torch = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                import_torch(module)
                ctypes.CDLL(os.environ["SIM_TORCH_KERNELS"])

            spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


sys.meta_path.insert(0, LoadAfterTorch())
