"""Runs one case under the tracer, and holds its report against the truth."""

import contextlib
import dataclasses
import fcntl
import json
import subprocess
from pathlib import Path

from tests.accuracy import cases, fixes, truth
from tests.accuracy.experiments import Bench, BrokenProgram
from tests.support import MIB, PATIENCE_S

RIGHT, VAGUE, WRONG, QUIET, FALSE_ALARM = "right", "vague", "wrong", "quiet", "false alarm"
UNSUITABLE, BROKEN = "unsuitable", "broken"
NO_FAULT = ("recovered", "kv-preallocation")


@dataclasses.dataclass
class Score:
    seed: int
    kind: str
    family: str
    verdict: str = UNSUITABLE
    remark: str = ""
    setting: str = ""  # the GPU, the faults and the ending, in words
    findings: tuple = ()
    right_ids: tuple = ()
    fix: str | None = None  # one of fixes.RESULTS
    change: str = ""
    deficit_bytes: int | None = None
    is_deficit_of_failing_work: bool = False
    least_bytes: int | None = None
    likely_bytes: int | None = None
    is_least_too_high: bool = False


@dataclasses.dataclass
class Judge:
    build: Path  # has the tracer and the analyzer under test
    out: Path
    servers: object  # None starts each program directly
    keeps_traces: bool = False
    tries_fixes: bool = True
    finds_deficits: bool = True

    def bench(self, case):
        return Bench(case, self.out / str(case.seed), self.servers)

    def trace(self, bench):
        settings = truth.without(bench.case, [])
        return bench.trace(settings, self.build / "libvlmtrace.so", self.keeps_traces)

    def report(self, bench):
        """Leaves it in the case's folder, also as text. A program that lives on holds its lock."""
        traces = bench.folder / "traces"
        with contextlib.ExitStack() as locks:
            for trace in (
                traces.glob("*.vlmt") if bench.case.settings["ending"] == "lives-on" else ()
            ):
                fcntl.flock(locks.enter_context(trace.open()), fcntl.LOCK_EX)
            for name in ("report.json", "report.txt"):
                command = [self.build / "vlmtrace", "report", traces, "-o", bench.folder / name]
                subprocess.run(command, check=True, capture_output=True, timeout=PATIENCE_S)
        return json.loads((bench.folder / "report.json").read_text())

    def score(self, seed):
        return self.score_case(cases.Case(seed, *cases.subject(seed)))

    def score_case(self, case):
        kind = case.kind
        score = Score(case.seed, kind, case.family.name)
        bench = self.bench(case)
        try:
            (self._score_healthy if kind == cases.HEALTHY else self._score_failure)(bench, score)
        except truth.Unsuitable as reason:
            score.verdict, score.remark = UNSUITABLE, str(reason)
        except BrokenProgram as error:
            score.verdict, score.remark = BROKEN, str(error)
            if "numeric_limits<int32_t>::max()" in score.remark:
                score.verdict, score.remark = UNSUITABLE, "a tensor is beyond a kernel's indices"
        except subprocess.SubprocessError as error:
            score.verdict = FALSE_ALARM if kind == cases.HEALTHY else WRONG
            score.remark = f"no report: {error}"
        return score

    def _read(self, bench, outcome, score):
        case = bench.case
        words = [f"{case.settings['gpu_mib']:,} MiB", *(fault.kind for fault in case.faults)]
        words += [f"{outcome.caught} caught"] if outcome.caught else []
        words += [f"fails at step {outcome.failure['step']}"] if outcome.failure else []
        score.setting = ", ".join([*words, case.settings["ending"]])
        report = self.report(bench)
        score.findings = tuple(finding["id"] for finding in report["findings"])
        return report

    def _score_healthy(self, bench, score):
        truth.size_healthy(bench)
        outcome = self.trace(bench)
        if not outcome or outcome.failure:
            raise truth.Unsuitable("it fails without a fault")
        report = self._read(bench, outcome, score)
        if bench.case.settings["ending"] == "uncaught" and report["exit_status"] is None:
            raise BrokenProgram("the tracer does not take the run for a launch of its own")
        score.verdict = QUIET if set(score.findings) <= set(NO_FAULT) else FALSE_ALARM

    def _score_failure(self, bench, score):
        case = bench.case
        needs = truth.size_failure(bench)
        outcome = self.trace(bench)
        if not outcome or not outcome.failure:
            raise truth.Unsuitable("it does not fail")
        failure, causes = outcome.failure, truth.causes(bench)
        culprits = [fault for cause in causes for fault in cause if fault.ids_at(failure)]
        if not culprits:
            raise truth.Unsuitable("it fails before its faults begin")
        if all(fault.kind != case.kind for fault in culprits):
            score.kind = culprits[0].kind
        score.right_ids = tuple(sorted({name for f in culprits for name in f.ids_at(failure)}))
        settings = truth.without(case, [])
        deficit = truth.Deficit(bench, settings, needs, failure) if self.finds_deficits else None

        report = self._read(bench, outcome, score)
        fix = fixes.first_fix(report)
        change = next(iter(fixes.changes_of(fix, report, bench) if fix else ()), {})
        if fix:
            words = [*fix["args"], *fix["env"]] or [change.get("kind"), change.get("factor")]
            score.change = " ".join(str(word) for word in words if word is not None)
        score.verdict = _verdict(score, change)
        if self.tries_fixes:
            score.fix = fixes.try_first(bench, report, failure, causes)
        if deficit:
            score.deficit_bytes = deficit.mib * MIB
            score.is_deficit_of_failing_work = deficit.is_of_failing_work
            if said := report.get("deficit"):
                score.least_bytes, score.likely_bytes = said["least_bytes"], said["likely_bytes"]
                score.is_least_too_high = deficit.is_under(score.least_bytes)


def _verdict(score, change):
    lead = score.findings[0] if score.findings else None
    if lead == "undetermined":
        return VAGUE
    # Whichever finding tells the user to make no cache has named a cache that nothing reads.
    names_cache = "unused-kv-cache" in score.right_ids and change.get("kind") == "no-kv-cache"
    return RIGHT if lead in score.right_ids or names_cache else WRONG
