"""Makes the fixtures in recorded/. Start it with `tests/engines/record.sh launchers`."""

from pathlib import Path

from tests.engines import recording
from tests.engines.launchers import test_ray, test_torchrun

RECORDED = Path(__file__).parent / "recorded"
LIVE = {
    "OneHost": test_torchrun.OneHost,
    "TwoHosts": test_torchrun.TwoHosts,
    "Ray": test_ray.StartedWithThePreload,
}

if __name__ == "__main__":
    for name, live in LIVE.items():
        live.setUpClass()
        recording.keep(live.engine, RECORDED / name, r"Sending process|torch\.OutOfMemoryError")
