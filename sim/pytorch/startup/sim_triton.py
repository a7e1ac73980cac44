"""Triton on the simulated GPU. A compiled kernel would never run there, so none is compiled."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import ModuleType, SimpleNamespace
from typing import Any


class Kernel:
    """What a launch returns: enough for code that sizes a grid by it, or launches it again."""

    n_regs, n_spills, function, packed_metadata = 32, 0, 0, ()
    metadata = SimpleNamespace(shared=0, num_warps=4)

    def run(self, *_: object, **__: object) -> None:
        pass

    _init_handles = launch_metadata = run

    def __getitem__(self, _: object) -> Callable[..., None]:
        return self.run


def skip_compiler(jit: ModuleType) -> None:
    def run(self: Any, *arguments: Any, grid: Any, warmup: bool, **keywords: Any) -> Kernel:
        return Kernel()

    jit.JITFunction.run = run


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
