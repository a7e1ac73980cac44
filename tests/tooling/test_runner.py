"""tests/run.py on made-up suites: what it counts, and what it runs at once."""

import os
import re
import shutil
import subprocess
import sys
import textwrap

from tests.support import PATIENCE_S, ROOT, TracedTestCase

OUTCOMES = """
    class Plain(unittest.TestCase):
        def test_passes(self): pass
        def test_fails(self): self.fail("the planted failure")
        def test_is_skipped(self): self.skipTest("the planted reason")
        def test_fails_twice(self):
            for number in (1, 2):
                with self.subTest(number): self.fail()

    class BrokenFixture(unittest.TestCase):
        @classmethod
        def setUpClass(cls): raise OSError
        def test_first(self): pass
        def test_second(self): pass
"""
# Opening one end of a pipe waits for the other.
MEETING = """
    class Meeting(unittest.TestCase):
        def test_speaks(self):
            with open("pipe", "w") as pipe: pipe.write(os.environ["TMPDIR"])
        def test_listens(self):
            with open("pipe") as pipe: self.assertNotEqual(pipe.read(), os.environ["TMPDIR"])
"""
WHERE = """
    class Where(unittest.TestCase):
        def test_first(self): print(f"<{os.getpid()}>")
        def test_second(self): print(f"<{os.getpid()}>")
"""
WITH_FIXTURE = f"""{WHERE}
        @classmethod
        def setUpClass(cls): pass
"""
INTERRUPTED = """
    class Interrupted(unittest.TestCase):
        def test_dies(self): self.assertEqual(os.system("kill -INT $$"), 2)
"""


class Runner(TracedTestCase):
    def setUp(self):
        self.tree = self.scratch()
        (self.tree / "tests").mkdir()
        for name in ("__init__.py", "run.py", "own_folder.py"):
            shutil.copy(ROOT / "tests" / name, self.tree / "tests")

    def run_suite(self, folder, source, *options, wrapper=()):
        path = self.tree / "tests"
        for part in folder.split("/"):
            path /= part
            path.mkdir(exist_ok=True)
            (path / "__init__.py").touch()
        (path / "test_it.py").write_text(f"import os, unittest\n{textwrap.dedent(source)}")
        command = [*wrapper, sys.executable, "-B", "tests/run.py", "-j2", *options, folder]
        result = subprocess.run(
            command, cwd=self.tree, capture_output=True, text=True, timeout=PATIENCE_S
        )
        return result.returncode, result.stdout

    def process_count(self, folder, source):
        status, output = self.run_suite(folder, source)
        self.assertEqual((status, output.splitlines()[-1]), (0, "2 passed, 0 failed, 0 skipped"))
        return len(set(re.findall(r"<\d+>", output)))

    def test_a_folder_may_be_named_from_the_top(self):
        self.run_suite("plain", OUTCOMES)
        ran, refused = (
            subprocess.run(
                [sys.executable, "-B", "tests/run.py", name], cwd=self.tree, capture_output=True
            )
            for name in ("tests/plain/", "gone")
        )
        self.assertRegex(ran.stdout, rb"[1-9] passed")
        self.assertIn(b"gone is no folder", refused.stderr)

    def test_the_count_is_the_same_side_by_side(self):
        for jobs in ("-j1", "-j2"):
            status, output = self.run_suite("any", OUTCOMES, jobs)
            self.assertEqual(status, 1)
            self.assertRegex(output, r"(?s)planted reason.*planted failure")
            self.assertEqual(output.splitlines()[-1], "1 passed, 3 failed, 1 skipped")

    def test_two_tests_run_at_once_with_default_folders_of_their_own(self):
        os.mkfifo(self.tree / "pipe")
        status, output = self.run_suite("any", MEETING)
        self.assertEqual((status, output.splitlines()[-1]), (0, "2 passed, 0 failed, 0 skipped"))

    def test_a_fixture_is_set_up_in_one_process(self):
        self.assertEqual(self.process_count("any", WITH_FIXTURE), 1)

    def test_engines_take_turns_and_their_recordings_need_not(self):
        self.assertEqual(self.process_count("engines/live", WHERE), 1)
        self.assertEqual(self.process_count("engines/other/recorded", WHERE), 2)

    def test_a_test_that_ends_its_process_has_failed(self):
        status, output = self.run_suite("any", f"{WHERE}        def test_dies(self): os._exit(0)")
        self.assertEqual((status, output.splitlines()[-1]), (1, "2 passed, 1 failed, 0 skipped"))
        self.assertIn("test_dies\nIts process ended with status 0", output)

    def test_a_module_that_does_not_load_has_failed(self):
        status, output = self.run_suite("any", "import no_such_module")
        self.assertEqual((status, output.splitlines()[-1]), (1, "0 passed, 1 failed, 0 skipped"))

    def test_started_in_the_background_its_programs_still_hear_ctrl_c(self):
        status, output = self.run_suite(
            "any", INTERRUPTED, wrapper=["sh", "-c", '"$@" & wait $!', "sh"]
        )
        self.assertEqual(status, 0, output)

    def test_choosing_nothing_is_no_success(self):
        self.assertEqual(self.run_suite("any", WHERE, "-k", "misspelt")[0], 1)
