"""Each fixed program fails where its row says, and for that cause alone; or else does not fail."""

from tests.accuracy import testing, truth
from tests.accuracy.known.rows import ROWS


class Programs(testing.JudgeTestCase):
    def check(self, name):
        row = ROWS[name]
        case = row.case(name)
        bench = self.judge.bench(case)
        outcome = bench.attempt(truth.without(case, []))
        if row.faults:
            self.assertIsNotNone(outcome.failure, outcome)
            self.assertRegex(outcome.failure["place"], row.place)
            self.assertEqual(truth.causes(bench), [(case.faults[0],)])
        else:
            self.assertIsNone(outcome.failure)
            self.assertEqual(outcome.caught > 0, case.settings["halves"])


for _name in ROWS:
    setattr(Programs, f"test_{_name}", lambda test, name=_name: test.check(name))
