"""Runs the unittest modules under the given folders of tests/ and prints one closing count.

usage: python3 tests/run.py [-k PATTERN] FOLDER...
"""

import argparse
import sys
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", dest="patterns", action="append", help="only names that contain this")
    parser.add_argument("folders", nargs="+")
    args = parser.parse_args()

    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{pattern}*" for pattern in args.patterns or [""]]
    suite = unittest.TestSuite(
        loader.discover(str(ROOT / "tests" / folder), top_level_dir=str(ROOT))
        for folder in args.folders
    )
    result = unittest.TextTestRunner(stream=sys.stdout, verbosity=2).run(suite)

    def whole_tests(outcomes):
        return {getattr(test, "test_case", test).id() for test, _ in outcomes}

    failed = whole_tests(result.failures + result.errors)
    skipped = {test.id() for test, _ in result.skipped}
    not_passed = {name for name in failed | skipped if " " not in name}  # not a fixture or subtest
    passed = result.testsRun - len(not_passed)
    print(f"{passed} passed, {len(failed)} failed, {len(skipped)} skipped")
    return 0 if result.wasSuccessful() and (passed or skipped) else 1


if __name__ == "__main__":
    sys.exit(main())
