"""Makes the fixtures in recorded/. Start it with `tests/engines/record.sh llama_cpp [NAME...]`."""

import sys
from pathlib import Path

from tests.engines import recording
from tests.engines.llama_cpp import test_faults, test_server

RECORDED = Path(__file__).parent / "recorded"

if __name__ == "__main__":
    sizes, names = r"(size|allocating).* MiB", sys.argv[1:]
    for live in (test_server.LargeImage, test_server.TwoGpus):
        if not names or live.__name__ in names:
            live.setUpClass()
            recording.keep(live.engine, RECORDED / live.__name__, sizes)
    for fault in test_faults.FAULTS:
        if not names or fault.name in names:
            recording.keep(test_faults.Faults.provoke(fault), RECORDED / fault.name, sizes)
