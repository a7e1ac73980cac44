"""Keeps a finished run as a fixture, and reads it back in place of a live one. See record.sh."""

import re
import shutil
import tarfile
import tempfile
from pathlib import Path

from tests.support import Run


def keep(run, fixture, log_lines):
    """Keeps the traces, the printed figures, and the lines of stderr that match `log_lines`."""
    fixture.mkdir(exist_ok=True)
    figures = [f"{name} {value}\n" for name, value in run.facts.items()]
    log = [line for line in run.stderr.splitlines(True) if re.search(log_lines, line)]
    (fixture / "output.txt").write_text("".join(figures + log))
    # A process that was killed leaves a journal of mostly zeros.
    with tarfile.open(fixture / "traces.tar.xz", "w:xz") as archive:
        archive.add(run.folder, "traces")


class Recording(Run):
    """Has a Run's output, traces and report, for as long as the test class lasts."""

    def __init__(self, fixture, test_class):
        scratch = tempfile.TemporaryDirectory(prefix="vlmtrace-test-")
        test_class.addClassCleanup(scratch.cleanup)
        shutil.unpack_archive(fixture / "traces.tar.xz", scratch.name)
        self.folder = Path(scratch.name) / "traces"
        self._stderr_path = fixture / "output.txt"
        self.stdout = self.stderr
