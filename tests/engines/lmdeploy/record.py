"""Makes the fixtures in recorded/. Start it with `tests/engines/record.sh lmdeploy [NAME...]`."""

import sys
from pathlib import Path

from tests.engines.lmdeploy.scenarios import SCENARIOS
from tests.engines.lmdeploy.test_serve import Serve

if __name__ == "__main__":
    for name in sys.argv[1:] or SCENARIOS:
        SCENARIOS[name].record(Serve, Path(__file__).parent / "recorded")
