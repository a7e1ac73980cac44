"""The golden traces open whole, and a reader written from the manual agrees with vlmtrace."""

import json
import subprocess
from pathlib import Path

from tests.format import reader
from tests.support import BUILD, ROOT, SANITIZER, TracedTestCase, json_report

GOLDEN = Path(__file__).parent / "golden"


def is_within(part, whole):
    """Later releases may add fields."""
    if isinstance(part, dict):
        return all(name in whole and is_within(value, whole[name]) for name, value in part.items())
    if isinstance(part, list):
        return len(part) == len(whole) and all(map(is_within, part, whole))
    return part == whole


class Golden(TracedTestCase):
    def test_each_gives_the_figures_that_it_always_gave(self):
        traces = sorted(GOLDEN.glob("*.vlmt"))
        self.assertLessEqual({"format-1", "format-2"}, {trace.stem for trace in traces})
        for trace in traces:
            expected, report = (
                json.loads(trace.with_suffix(".json").read_text()),
                json_report(trace),
            )
            for name, value in expected.items():
                self.assertTrue(is_within(value, report[name]), f"{trace.name}: {report[name]}")

    def test_every_truncation_gives_a_report_or_a_refusal(self):
        if "tsan" in (SANITIZER or ""):
            self.skipTest("it has one thread, and takes too long under TSan")
        for trace in GOLDEN.glob("format-?.vlmt"):
            command = [BUILD / "format" / "truncations", trace]
            result = subprocess.run(command, cwd=self.scratch(), capture_output=True, text=True)
            self.assertEqual(
                (result.stdout, result.stderr), (f"tried {trace.stat().st_size}\n", "")
            )


class SecondReader(TracedTestCase):
    def assert_agrees(self, trace):
        (process,), counted = json_report(trace)["processes"], reader.count(trace)
        self.assertGreater(counted["allocations"], 0)
        self.assertEqual(counted, {name: process[name] for name in counted}, trace)

    def test_on_golden_and_real_traces(self):
        for trace in (*GOLDEN.glob("*.vlmt"), *ROOT.glob("tests/gpu/recorded/healthy/*.vlmt")):
            self.assert_agrees(trace)

    def test_on_the_records_that_format_2_added(self):
        records = list(reader.read(GOLDEN / "format-2.vlmt"))
        added = set(range(reader.PASS, reader.MODEL_FILE + 1))
        self.assertLessEqual(added, {record.type for record in records})
        frames = [record.fields for record in records if record.type == reader.FRAME]
        self.assertEqual({f[4] for f in frames if f[1] == reader.AUTOGRAD_FRAME}, {0, 1})

    def test_on_a_journal(self):
        run = self.trace(BUILD / "preload" / "churn", "threads_then_kill", 2, 15_000, status=-9)
        self.assert_agrees(*run.traces)
