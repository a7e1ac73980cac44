"""Makes the fixtures in recorded/. Start it with `tests/engines/record.sh llama_cpp`."""

from pathlib import Path

from tests.engines import recording
from tests.engines.llama_cpp import test_server

RECORDED = Path(__file__).parent / "recorded"

if __name__ == "__main__":
    for live in (test_server.LargeImage, test_server.TwoGpus):
        live.setUpClass()
        recording.keep(live.engine, RECORDED / live.__name__, r"(size|allocating).* MiB")
