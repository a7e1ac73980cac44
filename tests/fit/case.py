"""Asks `fit` about toy programs, which take the MiB that they are told to."""

import sys
from pathlib import Path

from tests.fit import asking
from tests.support import TracedTestCase

TOYS = Path(__file__).parents[1] / "report"
# What the table of cards gives any card, for its CUDA context and an engine's kernels.
OVERHEAD_MIB = 400 + 128


class FitTestCase(TracedTestCase):
    def setUp(self):
        super().setUp()
        self.folder = self.scratch()
        (self.folder / "vllm").write_text(Path(__file__).with_name("toy_server.py").read_text())
        self.env = {"PYTHONPATH": TOYS, "VLMTRACE_RULES": TOYS / "toy.rules", "TMPDIR": self.folder}

    def server(self, *flags):
        return ["--", sys.executable, "vllm", "serve", "model", *flags]

    def script(self, source):
        return ["--any-command", "--", sys.executable, "-c", f"from toy import *\n{source}"]

    def fit(self, *arguments):
        return asking.fit(*arguments, folder=self.folder, env=self.env)

    def answer(self, *arguments):
        """Returns the report's `fit`, and keeps all of it in `report`."""
        self.report = asking.answer(*arguments, folder=self.folder, env=self.env)
        return self.report["fit"]

    def words(self):
        return " ".join(self.report["fit"]["sentences"])
