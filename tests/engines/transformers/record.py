"""Makes the fixtures in recorded/. Start it with `tests/engines/record.sh transformers`."""

from pathlib import Path

from tests.engines import recording
from tests.engines.transformers import test_families

RECORDED = Path(__file__).parent / "recorded"
NAMES = ["QwenOnTwoGpus5", "LlavaConverted5", "UnknownTower5", "TextOnly5"]
NAMES += ["InternVl4", "GemmaMoved4"]

if __name__ == "__main__":
    for name in NAMES:
        live = getattr(test_families, name)
        live.setUpClass()
        recording.keep(live.engine, RECORDED / name, r"^torch\.OutOfMemoryError")
