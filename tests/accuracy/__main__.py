"""Scores the diagnosis on programs made from seeds, whose faults are known by experiment.

Experiments are cached, and traces are kept until the tracer changes. So after a change to the
analyzer, only a new fix or a new `least_bytes` runs anything.
"""

import argparse
import dataclasses
import itertools
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.accuracy import cases, judging, starting
from tests.accuracy.summary import Summary
from tests.support import BUILD


def parse_arguments():
    def words(text):
        return text.split(",")

    parser = argparse.ArgumentParser(prog="python3 -m tests.accuracy", description=__doc__)
    add = parser.add_argument
    add("--failures", type=int, default=500, help="how many failing runs to score; 500")
    add("--healthy", type=int, default=200, help="how many healthy ones; 200")
    add("--first-seed", type=int, default=0, help="seeds are taken in order from here; 0")
    add("--seeds", type=lambda text: list(map(int, words(text))), help="just these: A,B,...")
    add("--kinds", type=words, help="only seeds of these kinds, among which healthy: A,B,...")
    add("--families", type=words, help="only seeds of these families: A,B,...")
    add("--build", type=Path, default=BUILD, help="the folder of the tracer and analyzer to score")
    add("--out", type=Path, default=BUILD / "accuracy", help="for programs, traces and reports")
    add("--keep-traces", action="store_true", help="also use those that another tracer left there")
    add("--no-fixes", action="store_true", help="do not try the first fixes")
    add("--no-deficits", action="store_true", help="do not look for the true deficits")
    add("--direct", action="store_true", help="start each program afresh, in place of forking")
    add("--show", action="store_true", help="print each report, and its score")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="cases at once")
    add = parser.add_argument_group("thresholds", "It exits with 1 if one is missed.").add_argument
    for name in ("min-right", "min-right-in-kind", "max-wrong", "min-fixed"):
        add(f"--{name}", type=float, metavar="PERCENT")
    for name in ("max-without-fix", "max-false-alarms", "max-least-too-high"):
        add(f"--{name}", type=int, metavar="RUNS")
    options = parser.parse_args()

    known = {
        "kinds": {kind for family in cases.families() for kind in family.kinds},
        "families": {family.name for family in cases.families()},
    }
    for name, choices in known.items():
        if set(getattr(options, name) or ()) - choices:
            parser.error(f"--{name} takes: {', '.join(sorted(choices))}")
        setattr(options, name, set(getattr(options, name) or choices))
    for name in ("vlmtrace", "libvlmtrace.so"):
        if not (options.build / name).exists():
            parser.error(f"{options.build} has no {name}")
    return options


def seeds_of(options, is_healthy):
    """Without end, unless the options leave none."""

    def is_wanted(kind, family):
        is_chosen = kind in options.kinds and family.name in options.families
        return is_chosen and (kind == cases.HEALTHY) == is_healthy

    if any(is_wanted(kind, family) for family in cases.families() for kind in family.kinds):
        yield from (s for s in itertools.count(options.first_seed) if is_wanted(*cases.subject(s)))


def score_all(options, score_each):
    """A seed that gives no case is replaced by the next."""
    if options.seeds:
        return score_each(options.seeds)
    scores = []
    for is_healthy, wanted in ((False, options.failures), (True, options.healthy)):
        seeds = seeds_of(options, is_healthy)
        while batch := list(itertools.islice(seeds, wanted)):
            scores += score_each(batch)
            wanted = sum(score.verdict == judging.UNSUITABLE for score in scores[-len(batch) :])
    return sorted(scores, key=lambda score: score.seed)


def main():
    options = parse_arguments()
    build, out = options.build.resolve(), options.out.resolve()
    with starting.Servers() as servers, ThreadPoolExecutor(options.jobs) as pool:
        steps = options.keep_traces, not options.no_fixes, not options.no_deficits
        judge = judging.Judge(build, out, None if options.direct else servers, *steps)
        scores = score_all(options, lambda seeds: list(pool.map(judge.score, seeds)))
    records = list(map(dataclasses.asdict, scores))
    out.mkdir(parents=True, exist_ok=True)
    (out / "scores.json").write_text(json.dumps(records, indent=1))

    for score, record in zip(scores, records) if options.show else ():
        if score.setting and not score.remark:
            print((out / str(score.seed) / "report.txt").read_text())
        print(json.dumps(record, indent=1))
    rerun = "python3 -m tests.accuracy"
    rerun += f" --build {build}" * (build != BUILD) + f" --out {out}" * (out != BUILD / "accuracy")
    rerun += " --keep-traces" * options.keep_traces
    summary = Summary(scores)
    shortfalls = list(summary.shortfalls(options))
    print(*summary.misses(out, rerun), "", *summary.tables(), *shortfalls, sep="\n")
    return 1 if shortfalls else 0


if __name__ == "__main__":
    sys.exit(main())
