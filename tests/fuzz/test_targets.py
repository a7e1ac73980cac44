"""Each fuzzer's first corpus, under valgrind, which finds leaks as `make fuzz` does."""

import subprocess

from tests.fuzz import seeds
from tests.support import BUILD, TracedTestCase

VALGRIND = ["valgrind", "--quiet", "--leak-check=full", "--error-exitcode=98"]


class Targets(TracedTestCase):
    def assert_clean(self, target):
        self.skip_if_sanitized("valgrind cannot run a sanitizer's build")
        folder = self.scratch()
        seeds.main(folder)
        inputs = sorted((folder / target).iterdir())
        command = [*VALGRIND, BUILD / "replay" / target, *inputs]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        self.assertEqual(
            (result.returncode, result.stdout), (0, f"tried {len(inputs)}\n"), result.stderr
        )

    def test_trace_files(self):
        self.assert_clean("file")

    def test_records(self):
        self.assert_clean("records")

    def test_what_users_type(self):
        self.assert_clean("text")

    def test_model_files(self):
        self.assert_clean("model")
