"""Reads the simulated GPU's books (the file that SIM_BOOKS named); see sim/include/sim_books.h.

usage: python3 tests/sim/books.py FILE
"""

import json
import struct
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

PAGE_BYTES = 2 << 20
CONTEXT_BYTES = 300 << 20
RESERVED_BYTES = 448 << 20

_MAX_GPUS = 8
_HEADER = struct.Struct(f"=8sQQ{_MAX_GPUS}Q")
_PID = struct.Struct("=Q")
_USAGE = struct.Struct("=8Q")
_PROCESS_BYTES = _PID.size + (_MAX_GPUS + 1) * _USAGE.size


@dataclass
class Usage:
    allocations: int
    frees: int
    failures: int
    live_bytes: int
    peak_bytes: int
    physical_bytes: int
    peak_physical_bytes: int
    contexts: int


@dataclass
class Process:
    """A process's entry as it last stood: its end does not clear it."""

    pid: int
    devices: list  # a Usage for each GPU, in the order of SIM_GPUS
    host: Usage  # pinned and registered memory

    def total(self, field):
        """The sum of one field of Usage over the GPUs."""
        return sum(getattr(usage, field) for usage in self.devices)


@dataclass
class Books:
    total_bytes: list  # for each GPU
    processes: list  # in the order in which they called cuInit

    def process(self, pid):
        return {process.pid: process for process in self.processes}[pid]


def read(path):
    data = Path(path).read_bytes()
    if not data.startswith(b"SIMBOOK1"):
        raise ValueError(f"{path} is not the books of a simulated GPU")
    _, gpu_count, process_count, *total_bytes = _HEADER.unpack_from(data)
    processes = []
    for index in range(process_count):
        entry = data[_HEADER.size + index * _PROCESS_BYTES :][:_PROCESS_BYTES]
        usages = [Usage(*fields) for fields in _USAGE.iter_unpack(entry[_PID.size :])]
        processes.append(Process(_PID.unpack_from(entry)[0], usages[:gpu_count], usages[-1]))
    return Books(total_bytes[:gpu_count], processes)


if __name__ == "__main__":
    print(json.dumps(asdict(read(sys.argv[1])), indent=2))
