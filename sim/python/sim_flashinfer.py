"""FlashInfer on the simulated GPU. Its kernels work in tensors that their caller made, so leaving
them out changes no allocation. nvcc would take minutes over them, and the CuTe DSL loads them
through a static CUDA runtime, which cannot be simulated.
"""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType


def _kernel(*_: object, **__: object) -> None:
    pass


class Library:
    """Has every function. A plan is a list of numbers that only a kernel reads."""

    def __getattr__(self, name: str) -> Callable[..., object]:
        if name.startswith("__"):
            raise AttributeError(name)
        return (lambda *_: [0]) if name.endswith("plan") else _kernel


def skip_nvcc(core: ModuleType) -> None:
    getattr(core, "JitSpecNvcc", core.JitSpec).build_and_load = lambda *_: Library()


def skip_cute_compiler(cute: ModuleType) -> None:
    cute.compile = lambda *_, **__: _kernel  # type: ignore[attr-defined]
