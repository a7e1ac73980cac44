"""Runs an engine under the tracer, and keeps its trace, output and report in build/engines."""

import shutil
import sys
import unittest

from tests.support import BUILD, Run, analyze

PATIENCE_S = 900  # only ends a hang; nothing is timed


def folder_of(engine):
    folder = BUILD / "engines" / engine
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def run_engine(engine, scenario, command, *, gpus, env):
    """Runs `command` to its end in build/engines/ENGINE/SCENARIO, and returns the Run."""
    folder = folder_of(engine) / scenario
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    run = Run(command, folder, gpus=gpus, env=env, is_engine=True)
    try:
        run.finish(PATIENCE_S)
    finally:
        run.kill()
    (folder / "stdout").write_text(run.stdout)
    (folder / "report.txt").write_text(analyze("report", run.folder).stdout)
    return run


def phases(report):
    """Bytes by phase on the report's only GPU that has any."""
    (used,) = [device["phases"] for device in report["devices"] if any(device["phases"].values())]
    return used


def finding_ids(report):
    return [finding["id"] for finding in report["findings"]]


def causes(report):
    """Near the limit PyTorch often empties its cache and goes on, which is no cause."""
    return [name for name in finding_ids(report) if name != "recovered"]


def known(figures):
    """What is not null of an input."""
    return {name: value for name, value in (figures or {}).items() if value is not None}


def observed(report):
    """The settings that were read in the engine's own objects."""
    return {s["name"]: s["value"] for s in report["settings"] if s["where"] == "in the engine"}


def first_fix(report):
    return next(fix for finding in report["findings"] for fix in finding["fixes"])


def add_tests(test_class, scenarios, check):
    """Gives `test_class` a test for each scenario, which calls `check(test, scenario)`."""
    for scenario in scenarios:
        name = f"test_{scenario.name.replace('-', '_')}"
        setattr(test_class, name, lambda test, scenario=scenario: check(test, scenario))


def run_tests(tests):
    unittest.TextTestRunner(sys.stdout, verbosity=2).run(tests)
    sys.stdout.flush()


class EngineTestCase(unittest.TestCase):
    maxDiff = None

    def assert_within_one_percent(self, reported_bytes, own_bytes):
        """Compares the report with the engine's own figure, and prints the error."""
        self.assertGreater(own_bytes, 0, "the engine's own figure is missing")
        error = reported_bytes / own_bytes - 1
        print(f"[{reported_bytes:,} against {own_bytes:,}: {error:+.3%}]", end=" ", flush=True)
        self.assertLessEqual(abs(error), 0.01)
