"""Labels a program's GPU memory for vlmtrace. In a process that is not traced, it does nothing."""

import ctypes
import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, Optional, get_args

__all__ = ["Phase", "is_traced", "library_path", "mark", "phase"]

Phase = Literal[
    "vision_weights",
    "llm_weights",
    "weights",
    "kv_cache",
    "vision_activations",
    "llm_activations",
    "activations",
    "cuda_graphs",
    "communication",
    "workspace",
    "adapters",
    "draft_model",
    "unknown",
]

_process = ctypes.CDLL(None)
_is_traced = hasattr(_process, "vlmtrace_mark")


class _Thread(threading.local):
    def __init__(self) -> None:
        self.phases: dict[object, Phase] = {}  # of the open blocks, innermost last


_thread = _Thread()


def library_path() -> str:
    """The path of libvlmtrace.so, for LD_PRELOAD."""
    return str(Path(__file__).resolve().parent / "lib" / "libvlmtrace.so")


def is_traced() -> bool:
    """Whether the tracer was preloaded into this process."""
    return _is_traced


def mark(name: str) -> None:
    """Names this moment. The report shows the latest marks, with the memory in use at each."""
    if _is_traced:
        _process.vlmtrace_mark(str(name).encode(errors="replace"))


def _apply() -> None:
    name: Optional[str] = next(reversed(_thread.phases.values()), None)
    _process.vlmtrace_set_phase(name and name.encode())


@functools.cache
def _complain(name: str) -> None:
    """Not with `warnings`, which a program may have made into errors."""
    with suppress(OSError):
        os.write(2, f"vlmtrace: {name} is not a phase: {', '.join(get_args(Phase))}\n".encode())


@contextmanager
def phase(name: Phase) -> Iterator[None]:
    """Gives what this thread allocates within the block the phase `name`, whatever the rules say.

    Blocks may nest. Traced, a name that is not a phase gets one message, and has no effect.
    """
    is_known = name in get_args(Phase)
    if _is_traced and not is_known:
        _complain(repr(name))
    if not _is_traced or not is_known:
        yield
        return
    phases, block = _thread.phases, object()
    phases[block] = name
    _apply()
    try:
        yield
    finally:
        del phases[block]  # coroutines may leave their blocks in any order
        _apply()
