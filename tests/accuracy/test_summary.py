"""The figures and the thresholds, from scores that are made up."""

import collections
import types
import unittest

from tests.accuracy import cases, fixes
from tests.accuracy.judging import (
    BROKEN,
    FALSE_ALARM,
    QUIET,
    RIGHT,
    UNSUITABLE,
    VAGUE,
    WRONG,
    Score,
)
from tests.accuracy.summary import Summary


def failure(kind, verdict, fix, likely_bytes, **more):
    sizes = {"deficit_bytes": 1000, "least_bytes": 100, "likely_bytes": likely_bytes}
    return Score(0, kind, "any", verdict, fix=fix, **sizes, **more)


SCORES = [
    failure("leak", RIGHT, fixes.WORKED, 500),
    failure("leak", RIGHT, fixes.WORKED_IN_SET, 900),
    failure("leak", RIGHT, fixes.NOT_APPLICABLE, 1000, is_least_too_high=True),
    failure("load-peak", VAGUE, fixes.NONE, 1100),
    failure("load-peak", WRONG, fixes.FAILED, 3000),
    Score(0, "leak", "any", UNSUITABLE, "it does not fail"),
    Score(0, "healthy", "any", QUIET),
    Score(0, "healthy", "any", FALSE_ALARM),
]
MEASURED = {
    "min_right": 60,
    "min_right_in_kind": 0,
    "max_wrong": 20,
    "min_fixed": 50,
    "max_without_fix": 1,
    "max_false_alarms": 1,
    "max_least_too_high": 1,
}


class Figures(unittest.TestCase):
    def shortfalls(self, scores, **limits):
        return list(Summary(scores).shortfalls(types.SimpleNamespace(**MEASURED | limits)))

    def test_each_threshold_holds_at_the_figure_and_not_past_it(self):
        self.assertEqual(self.shortfalls(SCORES), [])
        for name, value in MEASURED.items():
            stricter = value + (1 if name.startswith("min") else -1)
            (shortfall,) = self.shortfalls(SCORES, **{name: stricter})
            self.assertIn(f"--{name.replace('_', '-')} {stricter} is missed", shortfall)

    def test_a_broken_program_or_no_failures_cannot_pass(self):
        self.assertEqual(len(self.shortfalls([*SCORES, Score(0, "leak", "any", BROKEN)])), 1)
        self.assertIn("--min-right 60 has nothing to measure", self.shortfalls([]))

    def test_the_deficits(self):
        text = "\n".join(Summary(SCORES).tables())
        self.assertIn("least_bytes is above the true deficit in 1 of 5", text)
        self.assertIn("25%: 0.90, 50%: 1.00, 75%: 1.10", text)
        self.assertIn("0.8 to 1.25 in 3 of 5", text)


class Seeds(unittest.TestCase):
    def test_they_reach_every_kind_of_every_family_and_give_the_same_case_again(self):
        first = collections.defaultdict(list)
        offered = {(kind, family) for family in cases.families() for kind in family.kinds}
        for seed in range(100 * len(offered)):  # the rarest pairs grow rarer with each new family
            first[cases.subject(seed)].append(seed)
            if len(first) == len(offered):
                break
        self.assertEqual(set(first), offered)
        for (kind, family), (seed, *_) in first.items():
            one, again = (cases.Case(seed, kind, family) for _ in range(2))
            self.assertEqual(one.settings_with(one.faults), again.settings_with(again.faults))
            self.assertEqual(one.sources(), again.sources())
            self.assertEqual(kind in [fault.kind for fault in one.faults], kind != cases.HEALTHY)
