"""Runs a seed's server until it fails, and again with the report's first fix."""

import dataclasses
import hashlib
import json
import random
import shlex
import shutil
from pathlib import Path

from tests.accuracy.engines import llama_cpp, lmdeploy, running, sglang, vllm
from tests.accuracy.experiments import digest
from tests.engines.serving import ask
from tests.support import SIM, TRACER, analyze, json_report

ENGINES = {engine.NAME: engine for engine in (vllm, sglang, lmdeploy, llama_cpp)}
CURED, NOT_CURED, NO_FIX = "cured", "not cured", "no fix to append"
NO_FAILURE, BROKEN = "did not fail", "failed for another reason than memory"
SCORED = (CURED, NOT_CURED, NO_FIX)


@dataclasses.dataclass
class Score:
    seed: int
    engine: str
    kind: str
    case: str
    verdict: str
    findings: tuple = ()
    fix: str = ""
    remark: str = ""


def subject(seed):
    """The engine's name and the kind of trouble. Seeds in a row go through them all."""
    turn, index = divmod(seed, len(ENGINES))
    engine = list(ENGINES.values())[index]
    return engine.NAME, list(engine.DRAWS)[turn % len(engine.DRAWS)]


def draw(seed):
    name, kind = subject(seed)
    return ENGINES[name].DRAWS[kind](random.Random(seed))


def with_fix(case, fix):
    """What its operator would run next, or None if the fix leaves that to them."""
    if fix["args"] or fix["env"]:
        return dataclasses.replace(
            case, flags=(*case.flags, *fix["args"]), env=case.env | fix["env"]
        )
    if case.neighbour_mib and fix["change"]["kind"] == "remove-other-process":
        return dataclasses.replace(case, neighbour_mib=0)
    return None


def _contents(*paths):
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


@dataclasses.dataclass
class Judge:
    out: Path
    keeps_traces: bool = False
    tries_fixes: bool = True

    def _result(self, engine, case, folder, *programs):
        """The run kept in `folder`, if it was of this case and these programs; or a new one."""
        record = folder / "result.json"
        made = {"case": str(case), "programs": _contents(*programs)}
        kept = json.loads(record.read_text()) if record.exists() else {}
        if all(kept.get(key) == made[key] for key in (["case"] if self.keeps_traces else made)):
            return running.Result(**kept["result"])
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        case.model.write(folder / ask.MODEL)
        try:
            result = running.serve(engine, case, folder)
            # LMDeploy's processes can trip over each other before any has used the GPU.
            if result.ending != running.SERVED and not (folder / "traces").exists():
                result = running.serve(engine, case, folder)
        finally:
            shutil.rmtree(folder / ask.MODEL)  # its holes fill the page cache
        record.write_text(json.dumps(made | {"result": dataclasses.asdict(result)}, indent=1))
        return result

    def score(self, seed):
        (name, kind), case = subject(seed), draw(seed)
        return self.score_case(Score(seed, name, kind, str(case), BROKEN), case, str(seed))

    def score_case(self, score, case, label):
        engine, folder, driver = ENGINES[score.engine], self.out / label, SIM / "libcuda.so.1"
        first = self._result(engine, case, folder / "first", driver, TRACER)
        if first.ending == running.SERVED:
            return dataclasses.replace(score, verdict=NO_FAILURE)
        if not first.complaint:
            return dataclasses.replace(score, remark=first.ending)

        traces = folder / "first" / "traces"
        written = analyze("report", traces)
        (folder / "report.txt").write_text(written.stdout + written.stderr)
        findings = json_report(traces)["findings"] if written.returncode == 0 else []
        fix = next((fix for finding in findings for fix in finding["fixes"]), None)
        fixed = fix and with_fix(case, fix)
        score.findings = tuple(finding["id"] for finding in findings)
        if not fixed:
            said = fix["text"] if fix else ""
            return dataclasses.replace(score, verdict=NO_FIX, fix=said, remark=first.complaint)
        settings = [f"{name}={value}" for name, value in fix["env"].items()]
        score.fix = shlex.join([*settings, *fix["args"]]) or "without the neighbour"
        if not self.tries_fixes:
            return dataclasses.replace(score, verdict="not tried", remark=first.complaint)

        again = folder / f"fixed-{digest(str(fixed))[:8]}"
        second = self._result(engine, fixed, again, driver)
        if second.ending == running.SERVED:
            return dataclasses.replace(score, verdict=CURED)
        remark = "; ".join(filter(None, (second.ending, second.complaint, str(again))))
        return dataclasses.replace(score, verdict=NOT_CURED, remark=remark)
