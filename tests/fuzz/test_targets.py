"""Each fuzzer's first corpus, under valgrind, which finds leaks as `make fuzz` does."""

import subprocess
import tempfile
from pathlib import Path

from tests.fuzz import seeds
from tests.support import BUILD, TracedTestCase

VALGRIND = ["valgrind", "--quiet", "--leak-check=full", "--error-exitcode=98"]


class Targets(TracedTestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory(prefix="vlmtrace-test-")
        cls.addClassCleanup(folder.cleanup)
        cls.corpus = Path(folder.name)
        seeds.main(cls.corpus)

    def assert_clean(self, target):
        self.skip_if_sanitized("valgrind cannot run a sanitizer's build")
        inputs = sorted((self.corpus / target).iterdir())
        command = [*VALGRIND, BUILD / "replay" / target, *inputs]
        result = subprocess.run(command, cwd=self.scratch(), capture_output=True, text=True)
        self.assertEqual(
            (result.returncode, result.stdout), (0, f"tried {len(inputs)}\n"), result.stderr
        )

    def test_trace_files(self):
        self.assert_clean("file")

    def test_records(self):
        self.assert_clean("records")

    def test_launches(self):
        self.assert_clean("launch")

    def test_what_users_type(self):
        self.assert_clean("text")

    def test_model_files(self):
        self.assert_clean("model")
