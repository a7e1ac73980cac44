"""Prints the benchmarks as a Markdown table.

usage: python3 -m tests.bench.run [NAME...]
"""

import shutil
import sys

from tests.bench import engines, native, scaling
from tests.bench.figures import BENCH, row

ALL = [
    *(engines.tensors, engines.instructions, engines.forward, engines.decode),
    engines.observing,
    *(native.cuda_call, native.threads, engines.tensor_latency, native.call_latency),
    *(engines.start_up, native.idle_process, engines.report),
    *(scaling.long_runs, scaling.ranks, scaling.crashed_runs, scaling.exporter),
    *(scaling.many_processes, scaling.many_launches, scaling.many_tensors),
]

if __name__ == "__main__":
    by_name = {bench.__name__: bench for bench in ALL}
    if set(sys.argv[1:]) - by_name.keys():
        sys.exit(f"the benchmarks are: {' '.join(by_name)}")
    row("Measure", "vlmtrace", "PyTorch's recorder, or the yardstick", "Ratio")
    row(*["---"] * 4)
    for name in sys.argv[1:] or by_name:
        (BENCH / "scratch").mkdir(exist_ok=True)
        by_name[name]()
        shutil.rmtree(BENCH / "scratch")
