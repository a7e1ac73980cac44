"""Puts the scores into tables, and holds them against thresholds."""

import collections
import statistics

from tests.accuracy import fixes
from tests.accuracy.judging import BROKEN, FALSE_ALARM, QUIET, RIGHT, UNSUITABLE, VAGUE, WRONG
from tests.support import MIB

VERDICTS = (RIGHT, VAGUE, WRONG)
WORKING = (fixes.WORKED, fixes.WORKED_IN_SET)


def _share(part, whole):
    return f"{part} of {whole}" + (f" ({part / whole:.1%})" if whole else "")


class Summary:
    def __init__(self, scores):
        self.scores = scores
        self.failures = self._with(*VERDICTS)
        self.healthy = self._with(QUIET, FALSE_ALARM)
        self.offered = [score for score in self.failures if score.fix not in (None, fixes.NONE)]

    def _with(self, *verdicts):
        return [score for score in self.scores if score.verdict in verdicts]

    def _groups(self, field):
        names = sorted({getattr(score, field) for score in self.failures})
        return {name: [s for s in self.failures if getattr(s, field) == name] for name in names}

    def _table(self, field):
        yield f"| {field.capitalize():20} | Runs | Right | Vague | Wrong | Fix worked | No fix |"
        yield f"|{'-' * 22}|-----:|------:|------:|------:|-----------:|-------:|"
        for name, scores in {**self._groups(field), "all": self.failures}.items():
            right, vague, wrong = (sum(s.verdict == one for s in scores) for one in VERDICTS)
            worked = sum(score.fix in WORKING for score in scores)
            missing = sum(score.fix == fixes.NONE for score in scores)
            counts = (
                f"{len(scores):4} | {right:5} | {vague:5} | {wrong:5} | {worked:10} | {missing:6}"
            )
            yield f"| {name:20} | {counts} |"
        yield ""

    def _deficits(self):
        found = [score for score in self.failures if score.deficit_bytes]
        stated = [score for score in found if score.least_bytes is not None]
        if not found:
            return
        yield f"A deficit is stated in {_share(len(stated), len(found))}."
        too_high = sum(score.is_least_too_high for score in stated)
        yield f"least_bytes is above the true deficit in {_share(too_high, len(stated))}."
        own = [score for score in stated if score.is_deficit_of_failing_work]
        for name, scores in (("all", stated), ("no later work needs more", own)):
            ratios = [score.likely_bytes / score.deficit_bytes for score in scores]
            if len(ratios) > 1:
                cuts = statistics.quantiles(ratios, n=20, method="inclusive")
                spread = ", ".join(f"{p}%: {cuts[p // 5 - 1]:.2f}" for p in (5, 25, 50, 75, 95))
                near = _share(sum(0.8 <= ratio <= 1.25 for ratio in ratios), len(ratios))
                yield f"likely_bytes / true deficit ({name}): {spread}; 0.8 to 1.25 in {near}."

    def tables(self):
        yield from self._table("kind")
        yield from self._table("family")
        for verdict in VERDICTS:
            share = _share(len(self._with(verdict)), len(self.failures))
            yield f"The lead is {verdict} in {share}."
        share = _share(len(self._with(FALSE_ALARM)), len(self.healthy))
        yield f"A healthy run gets a false alarm in {share}."
        results = collections.Counter(score.fix for score in self.failures if score.fix)
        if results:
            worked = sum(results[result] for result in WORKING)
            each = ", ".join(f"{result}: {results[result]}" for result in fixes.RESULTS)
            yield f"The first fix works in {_share(worked, len(self.offered))} ({each})."
        yield from self._deficits()
        for reason, count in collections.Counter(s.remark for s in self._with(UNSUITABLE)).items():
            yield f"Seeds passed over because {reason}: {count}."

    def misses(self, out, rerun):
        for score in self.scores:
            said = ", ".join(score.findings) or "nothing"
            faults = [score.remark] if score.remark and score.verdict != UNSUITABLE else []
            if score.verdict in (VAGUE, WRONG):
                faults.append(
                    f"{score.verdict}: says {said}; right is {' or '.join(score.right_ids)}"
                )
            if score.verdict == FALSE_ALARM:
                faults.append(f"false alarm: says {said}")
            if score.fix and score.fix not in WORKING:
                faults.append(f"fix {score.fix}" + (f": {score.change}" if score.change else ""))
            if score.is_least_too_high:
                sizes = f"{score.least_bytes / MIB:,.0f} MiB, true {score.deficit_bytes // MIB:,}"
                faults.append(f"least_bytes is too high: {sizes}")
            if faults:
                yield f"{score.seed} {score.kind} in {score.family} ({score.setting})"
                yield from (f"    {fault}" for fault in faults)
                yield f"    {out / str(score.seed)}/traces; {rerun} --seeds {score.seed} --show"

    def shortfalls(self, limits):
        """`limits` has the command's thresholds, each None or a number."""

        def percent(scores, is_counted):
            return 100 * sum(map(is_counted, scores)) / len(scores) if scores else None

        def right(scores):
            return percent(scores, lambda score: score.verdict == RIGHT)

        measured = {
            "min_right": right(self.failures),
            "min_right_in_kind": min(map(right, self._groups("kind").values()), default=None),
            "max_wrong": percent(self.failures, lambda score: score.verdict == WRONG),
            "min_fixed": percent(self.offered, lambda score: score.fix in WORKING),
            "max_without_fix": sum(score.fix == fixes.NONE for score in self.failures),
            "max_false_alarms": len(self._with(FALSE_ALARM)),
            "max_least_too_high": sum(score.is_least_too_high for score in self.failures),
        }
        for name, value in measured.items():
            limit, option = getattr(limits, name), f"--{name.replace('_', '-')}"
            if limit is None:
                continue
            if value is None:
                yield f"{option} {limit:g} has nothing to measure"
            elif value < limit if name.startswith("min") else value > limit:
                yield f"{option} {limit:g} is missed: {value:.4g}"
        if self._with(BROKEN):
            yield f"programs that broke for a reason other than memory: {len(self._with(BROKEN))}"
