"""SGLang on the simulated GPU."""

from __future__ import annotations

from types import ModuleType


def copy_with_pytorch(small_copy: ModuleType) -> None:
    """Its own kernel for a batch's lengths would not run, and FlashInfer checks them."""
    small_copy.try_small_copy = lambda *_: False  # type: ignore[attr-defined]
