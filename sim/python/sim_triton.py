"""Triton on the simulated GPU. A compiled kernel would never run there, so none is compiled.

An engine's host code does act on what a few kernels count. Triton's interpreter runs those.
"""

from __future__ import annotations

import functools
import importlib
import traceback
from collections.abc import Callable, Sequence
from types import ModuleType, SimpleNamespace
from typing import Any

# vLLM counts each request's tokens on the GPU. Without these, every chunk of a long prompt would
# yield a token, and the request would end before most of the prompt was read.
INTERPRETED = {
    "_apply_write_kernel",
    "_prepare_pos_seq_lens_kernel",
    "_get_num_sampled_and_rejected_kernel",
    "_post_update_kernel",
    "_post_update_num_computed_tokens_kernel",
}
FEW_REQUESTS = 16

# These judge a draft's tokens by logits, which are not computed. Each step then yields one token.
REJECT_EVERY_DRAFT: dict[str, Callable[..., object]] = {
    "_rejection_kernel": lambda _tokens, _stride, counts, *_: counts.fill_(1),
    "rejection_greedy_sample_kernel": lambda tokens, *_: tokens[:, 0].zero_(),
    "rejection_random_sample_kernel": lambda tokens, *_: tokens[:, 0].zero_(),
}


class Kernel:
    """What a launch returns: enough for code that sizes a grid by it, or launches it again."""

    n_regs, n_spills, function, packed_metadata = 32, 0, 0, ()
    metadata = SimpleNamespace(shared=0, num_warps=4)

    def run(self, *_: object, **__: object) -> None:
        pass

    _init_handles = launch_metadata = run

    def __getitem__(self, _: object) -> Callable[..., None]:
        return self.run


@functools.cache
def _interpreter() -> ModuleType:
    """Simulated device memory is host memory, so its arguments need no copies."""
    module = importlib.import_module("triton.runtime.interpreter")
    module.GridExecutor._init_args_hst = lambda _, arguments, keywords: (arguments, keywords)
    module.GridExecutor._restore_args_dev = lambda *_: None
    return module


@functools.cache
def _interpreted(function: Callable[..., object]) -> Any:
    return _interpreter().InterpretedFunction(function)


def _is_large_warm_up(grid: Any) -> bool:
    """Interpreting a thousand requests takes minutes, and little reads what is counted then."""
    if not callable(grid) and grid[0] <= FEW_REQUESTS:
        return False
    callers = (frame.f_code.co_name for frame, _ in traceback.walk_stack(None))
    return "compile_or_warm_up_model" in callers


def skip_compiler(jit: ModuleType) -> None:
    def run(self: Any, *arguments: Any, grid: Any, warmup: bool, **keywords: Any) -> Kernel:
        name = self.fn.__name__ if not warmup and self.fn.__module__.startswith("vllm.") else ""
        if name in INTERPRETED and not _is_large_warm_up(grid):
            _interpreted(self.fn).run(*arguments, grid=grid, warmup=False, **keywords)
        elif name in REJECT_EVERY_DRAFT:
            REJECT_EVERY_DRAFT[name](*arguments)
        return Kernel()

    def call_from_a_kernel(self: Any, *arguments: Any, **keywords: Any) -> Any:
        return _interpreted(self.fn).rewrite()(*arguments, **keywords)

    jit.JITFunction.run = run
    jit.JITFunction.__call__ = call_from_a_kernel


def skip_c_compiler(driver: ModuleType) -> None:
    """Triton builds a C module to ask about the GPU."""

    def properties(device: int) -> dict[str, int]:
        known = importlib.import_module("torch").cuda.get_device_properties(device)
        return {
            "max_shared_mem": known.shared_memory_per_block_optin,
            "max_num_regs": known.regs_per_multiprocessor,
            "multiprocessor_count": known.multi_processor_count,
            "warpSize": known.warp_size,
            "sm_clock_rate": 1410000,
            "mem_clock_rate": 1215000,
            "mem_bus_width": 5120,
        }

    driver.CudaUtils = lambda: SimpleNamespace(get_device_properties=properties)  # type: ignore[attr-defined]


def shorten_tuning(autotuner: ModuleType) -> None:
    """Tuning takes the memory that it takes on a machine's first start, whatever ran before."""

    def bench(_: object, launch: Callable[[], None], quantiles: Sequence[float]) -> list[float]:
        flusher = autotuner.driver.active.get_empty_cache_for_benchmark()
        launch()
        del flusher
        return [1.0] * len(quantiles)

    def tune_anew(_: object, key: object, configs: object, tune: Callable[[], None]) -> bool:
        tune()
        return False

    autotuner.Autotuner.do_bench = bench
    autotuner.Autotuner.check_disk_cache = tune_anew
