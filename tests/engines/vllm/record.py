"""Runs scenarios and keeps what they leave in recorded/. Start it through record.sh."""

import shutil
import sys
import tarfile
from pathlib import Path

from tests.engines.vllm.scenarios import SCENARIOS

RECORDED = Path(__file__).parent / "recorded"


def recordings():
    """The (version, scenario's name) of each fixture."""
    return [path.parent.name.split("-", 1) for path in sorted(RECORDED.glob("*/traces.tar.xz"))]


def keep(folder):
    fixture = RECORDED / folder.name
    fixture.mkdir(exist_ok=True)
    for name in ("vllm.log", "client.json"):
        shutil.copy(folder / name, fixture)
    # vLLM kills its workers, which leaves a journal of mostly zeros in each trace.
    with tarfile.open(fixture / "traces.tar.xz", "w:xz") as archive:
        archive.add(folder / "traces", "traces")


if __name__ == "__main__":
    for version, name in [word.split("-", 1) for word in sys.argv[1:]] or recordings():
        keep(SCENARIOS[name].run(version, name))
