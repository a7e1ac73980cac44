"""What holds of the diagnosis of every recorded launch."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support import BUILD, PATIENCE_S, ROOT, TracedTestCase, clean_environment, json_report

TESTS = ROOT / "tests"
SEEDS = (0, 1, 2)  # the first reverses the causes, and so turns every pair round


def recorded_launches(scratch):
    """Gives the name and the path of each."""
    for archive in TESTS.rglob("traces.tar.xz"):
        name = archive.parent.relative_to(TESTS)
        shutil.unpack_archive(archive, scratch / name)
        yield str(name), scratch / name
    for trace in TESTS.rglob("*.vlmt"):
        path = trace if trace.parent.name == "golden" else trace.parent
        yield str(path.relative_to(TESTS)), path


class Invariants(TracedTestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory(prefix="vlmtrace-test-")
        cls.addClassCleanup(folder.cleanup)
        cls.paths = dict(recorded_launches(Path(folder.name)))
        cls.reports = {name: json_report(path) for name, path in cls.paths.items()}

    def having(self, field, least):
        found = {name: report for name, report in self.reports.items() if report[field]}
        self.assertGreaterEqual(len(found), least)
        return found.items()

    def test_the_order_of_the_causes_means_nothing(self):
        for name, report in self.reports.items():
            for seed in SEEDS if report["findings"] else SEEDS[:1]:
                with self.subTest(name, seed=seed):
                    program = BUILD / "report" / "shuffled_causes"
                    shuffled = subprocess.check_output(
                        [program, "report", self.paths[name], "--format", "json"],
                        env={**clean_environment(), "CAUSE_SEED": str(seed)},
                        timeout=PATIENCE_S,
                    )
                    self.assertTrue(json.loads(shuffled) == report)

    def test_the_account_adds_up_to_the_gpu(self):
        for name, report in self.having("account", 20):
            with self.subTest(name):
                failure = report["failure"]
                sizes = [
                    device["total_bytes"] + device["oversubscribed_bytes"]
                    for device in report["devices"]
                    if not failure
                    or (device["host"], device["uuid"]) == (failure["host"], failure["device_uuid"])
                ]
                self.assertGreaterEqual(min(report["account"].values()), 0)
                self.assertIn(sum(report["account"].values()), sizes)

    def test_the_certain_deficit_is_within_the_likely_one(self):
        for name, report in self.having("deficit", 20):
            with self.subTest(name):
                deficit = report["deficit"]
                self.assertLessEqual(deficit["least_bytes"], deficit["likely_bytes"])
                self.assertIsNotNone(report["account"])

    def test_every_fix_says_how_it_was_checked_and_what_it_changes(self):
        manual = (ROOT / "docs/reference/json.md").read_text().partition("### change")[2]
        for name, report in self.having("findings", 20):
            for fix in (fix for finding in report["findings"] for fix in finding["fixes"]):
                with self.subTest(name, fix=fix["text"]):
                    self.assertIn(fix["checked"], ("replayed", "estimated"))
                    self.assertIn(f"`{fix['change']['kind']}`", manual)
                    factor = fix["change"]["factor"]
                    self.assertTrue(factor is None or factor > 0, factor)
