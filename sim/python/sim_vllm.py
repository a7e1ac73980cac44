"""vLLM in a dry run: it compiles nothing, and takes what a real card was seen to take besides.

SIM_VLLM is JSON: `context_mib`, `all_reduce_mib`, and `versions`, a list in which each has `since`,
`kernels_mib` and `graphs_mib`. Where a version lacks what is patched here, it runs as it is.
"""

from __future__ import annotations

import ctypes
import functools
import importlib
import importlib.metadata
import json
import multiprocessing
import os
import re
from collections.abc import Callable
from types import ModuleType
from typing import Any


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)[:3]]


@functools.cache
def _figures() -> dict[str, Any]:
    table = json.loads(os.environ["SIM_VLLM"])
    own = _numbers(importlib.metadata.version("vllm"))
    *_, row = (row for row in table["versions"] if _numbers(row["since"]) <= own)
    return {**table, **row}


def _before(owner: Any, name: str, action: Callable[[Any], None]) -> None:
    method = getattr(owner, name, None)
    if not method:
        return

    @functools.wraps(method)
    def wrapper(self: Any, *arguments: Any, **keywords: Any) -> Any:
        action(self)
        return method(self, *arguments, **keywords)

    setattr(owner, name, wrapper)


def _take(mib: int, purpose: str) -> None:
    torch, driver = importlib.import_module("torch"), ctypes.CDLL("libcuda.so.1")
    torch.cuda.empty_cache()
    size = ctypes.c_size_t(mib << 20)
    # With no room, an allocation of that size fails too, and tells the trace why the run ended.
    if driver.sim_take_overhead(size) and driver.cuMemAlloc_v2((ctypes.c_uint64 * 1)(), size):
        raise torch.OutOfMemoryError(f"CUDA out of memory: {purpose} would take about {mib} MiB")


def leave_kernels_for_later(_: ModuleType) -> None:
    """What is taken before vLLM first looks does not count against its budget."""
    os.environ["SIM_CONTEXT_MIB"] = str(_figures()["context_mib"])


def take_overheads(worker_module: ModuleType) -> None:
    def take_kernels(worker: Any) -> None:
        is_sliced = worker.parallel_config.tensor_parallel_size > 1
        _take(_figures()["kernels_mib"] + is_sliced * _figures()["all_reduce_mib"], "the kernels")

    def take_graphs(worker: Any) -> None:
        if not worker.model_config.enforce_eager:
            _take(_figures()["graphs_mib"], "CUDA graphs")

    _before(worker_module.Worker, "determine_available_memory", take_kernels)
    _before(worker_module.Worker, "compile_or_warm_up_model", take_graphs)


def _turn_compiler_off(config: Any) -> None:
    compilation = config.compilation_config
    setattr(compilation, "mode" if hasattr(compilation, "mode") else "level", 0)


def _quantise_the_usual_layers(owner: Any) -> None:
    """vLLM asks a GPTQ checkpoint's headers which layers are quantised. With no headers, it would
    take none or all. GPTQ's tools quantise the decoder's layers."""
    choose = getattr(owner, "_get_quantization_config", None)

    def choose_with_layers(*arguments: Any, **keywords: Any) -> Any:
        chosen = choose(*arguments, **keywords)  # type: ignore[misc]
        if getattr(chosen, "modules_in_block_to_quantize", None) == []:
            chosen.modules_in_block_to_quantize = ["model.layers."]
        return chosen

    if choose:
        owner._get_quantization_config = staticmethod(choose_with_layers)


def adapt_config(config_module: ModuleType) -> None:
    _before(config_module.VllmConfig, "__post_init__", _turn_compiler_off)
    _quantise_the_usual_layers(config_module.VllmConfig)


def inspect_models_in_a_fork(registry: ModuleType) -> None:
    """A new interpreter would take seconds to import what this one has."""
    in_new_interpreter = getattr(registry, "_run_in_subprocess", None)

    def in_a_fork(function: Callable[[], Any]) -> Any:
        forking = multiprocessing.get_context("fork")
        reader, writer = forking.Pipe(duplex=False)
        child = forking.Process(target=lambda: writer.send(function()))
        try:
            with writer:
                child.start()
            return reader.recv()
        except (EOFError, AssertionError):  # it failed, or this process may have no children
            return in_new_interpreter(function)  # type: ignore[misc]

    if in_new_interpreter:
        registry._run_in_subprocess = in_a_fork  # type: ignore[attr-defined]
