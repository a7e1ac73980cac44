"""Runs the unittest modules under the given folders of tests/ and prints one closing count.

Tests run side by side, each in a process of its own. Those that share a fixture share a process.
"""

import argparse
import collections
import dataclasses
import importlib
import multiprocessing.connection
import os
import signal
import sys
import tempfile
import unittest
import warnings
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MOST_JOBS = 8  # by default, so that many cores do not mean more memory than there is
# These share a GPU, a cache or a folder in build/, or take much of the memory. They run last, in
# this process, one at a time. What was recorded from them needs none of that.
ONE_AT_A_TIME = {"dist", "engines", "gpu", "viewers"}


@dataclasses.dataclass
class Tally:
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    complaints: list = dataclasses.field(default_factory=list)

    def add(self, other):
        self.passed += other.passed
        self.failed += other.failed
        self.skipped += other.skipped
        self.complaints += other.complaints


def each_test(suite):
    for member in suite:
        yield from each_test(member) if isinstance(member, unittest.TestSuite) else [member]


def needs_the_machine(test):
    package = type(test).__module__.split(".")[1:-1]
    return bool(package) and package[0] in ONE_AT_A_TIME and "recorded" not in package


def fixture_of(test):
    """The module or the class that is set up once for `test`, or else the test's own name."""
    kind = type(test)
    if hasattr(sys.modules[kind.__module__], "setUpModule"):
        return kind.__module__
    if kind.setUpClass.__func__ is not unittest.TestCase.setUpClass.__func__:
        return kind
    return test.id()


def run_here(tests):
    result = unittest.TextTestResult(unittest.TextTestRunner(sys.stdout).stream, False, 2)
    unittest.TestSuite(tests).run(result)
    sys.stdout.flush()
    troubles = result.errors + result.failures
    troubles += [(test, "It was expected to fail.\n") for test in result.unexpectedSuccesses]
    failed = {getattr(test, "test_case", test).id() for test, _ in troubles}
    skipped = {test.id() for test, _ in result.skipped}
    not_passed = {name for name in failed | skipped if " " not in name}  # not a fixture or subtest
    complaints = [f"{test}\n{text}" for test, text in troubles]
    return Tally(result.testsRun - len(not_passed), len(failed), len(skipped), complaints)


class Job:
    """Some tests in a process of their own, whose output is held until they end."""

    def __init__(self, tests):
        self._tests = tests
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (finish closes it)
        self._answers, answer = multiprocessing.Pipe(duplex=False)
        self._process = multiprocessing.get_context("fork").Process(target=self._run, args=[answer])
        self._process.start()
        answer.close()

    def _run(self, answer):
        os.dup2(self._output.fileno(), sys.stdout.fileno())
        os.dup2(self._output.fileno(), sys.stderr.fileno())
        # So that no test finds another's traces in the default folder.
        os.environ["TMPDIR"] = tempfile.mkdtemp(dir=os.environ["TMPDIR"])
        answer.send(run_here(self._tests))

    def fileno(self):
        """Readable once the tests have ended."""
        return self._answers.fileno()

    def finish(self):
        with self._answers, self._output:
            try:
                tally = self._answers.recv()
            except EOFError:
                tally = None
            self._process.join()
            self._output.seek(0)
            for line in self._output:
                print(line.decode(errors="replace").rstrip("\n"), flush=True)
        names = ", ".join(test.id() for test in self._tests)
        death = f"{names}\nIts process ended with status {self._process.exitcode}.\n"
        return tally or Tally(failed=len(self._tests), complaints=[death])


def run_side_by_side(tests, job_count):
    groups = collections.defaultdict(list)
    for test in tests:
        groups[fixture_of(test)].append(test)
    # The largest first, so that none is left to run alone at the end.
    waiting = collections.deque(sorted(groups.values(), key=len, reverse=True))
    running, tally = [], Tally()
    while waiting or running:
        while waiting and len(running) < job_count:
            running.append(Job(waiting.popleft()))
        for job in multiprocessing.connection.wait(running):
            running.remove(job)
            tally.add(job.finish())
    return tally


def folder_of_tests(name):
    folder = ROOT / "tests" / name.removeprefix("tests/")
    if not (folder / "__init__.py").is_file():
        raise argparse.ArgumentTypeError(f"{name} is no folder of Python tests under tests/")
    return str(folder)


def keep_ignored_signals_from_programs():
    """`&` in a script and nohup leave some ignored. A program inherits that, but not a handler."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def parse_arguments():
    cores = min(len(os.sched_getaffinity(0)), MOST_JOBS)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", dest="patterns", action="append", help="only names that contain this")
    parser.add_argument(
        "-j",
        dest="jobs",
        type=int,
        default=os.environ.get("TEST_JOBS") or cores,
        help="how many at once (TEST_JOBS, or %(default)s); 1 runs all in this process",
    )
    parser.add_argument(
        "folders", nargs="+", type=folder_of_tests, help="as in report, or tests/report"
    )
    return parser.parse_args()


def main():
    args = parse_arguments()
    sys.path[0] = str(ROOT)  # from tests/, its sim would hide the simulator's package
    importlib.import_module("tests.own_folder")
    keep_ignored_signals_from_programs()
    if not sys.warnoptions:
        warnings.simplefilter("default")

    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{pattern}*" for pattern in args.patterns or [""]]
    together, alone = [], []
    for folder in args.folders:
        for test in each_test(loader.discover(folder, top_level_dir=str(ROOT))):
            (alone if args.jobs <= 1 or needs_the_machine(test) else together).append(test)
    tally = run_side_by_side(together, args.jobs)
    tally.add(run_here(alone))

    for complaint in tally.complaints:
        print(f"{'=' * 70}\nFAIL: {complaint}")
    print(f"{tally.passed} passed, {tally.failed} failed, {tally.skipped} skipped")
    return 0 if not tally.failed and (tally.passed or tally.skipped) else 1


if __name__ == "__main__":
    sys.exit(main())
