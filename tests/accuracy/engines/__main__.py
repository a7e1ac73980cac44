"""Scores the first fix on real inference servers, in troubles that are drawn from seeds.

Each server fails, gets the fix's args and env as they are, and must then start and serve the same
requests. Runs are kept, so after a change to the analyzer only a new fix starts a server.
"""

import argparse
import collections
import dataclasses
import itertools
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.accuracy.engines import judging
from tests.support import BUILD

TRIES = 3  # seeds for each failure that is wanted, before it gives up


def parse_arguments():
    def words(text):
        return text.split(",")

    parser = argparse.ArgumentParser(prog="python3 -m tests.accuracy.engines", description=__doc__)
    add = parser.add_argument
    add("--failures", type=int, default=40, help="how many failing servers to score; 40")
    add("--first-seed", type=int, default=0, help="seeds are taken in order from here; 0")
    add("--seeds", type=lambda text: list(map(int, words(text))), help="just these: A,B,...")
    add("--engines", type=words, help="only seeds of these engines: A,B,...")
    add("--kinds", type=words, help="only seeds of these kinds of trouble: A,B,...")
    add("--out", type=Path, default=BUILD / "accuracy-engines", help="for traces, logs and reports")
    add("--keep-traces", action="store_true", help="also use the runs that another build left")
    add("--no-fixes", action="store_true", help="name the first fixes, and do not try them")
    add("--list", action="store_true", help="print the draws, and run nothing")
    add("--jobs", type=int, default=1, help="servers at once, each with up to 8 GiB of memory; 1")
    add("--min-cured", type=float, metavar="PERCENT", help="exit with 1 below this")
    options = parser.parse_args()

    kinds = {kind for engine in judging.ENGINES.values() for kind in engine.DRAWS}
    for name, choices in {"engines": set(judging.ENGINES), "kinds": kinds}.items():
        if set(getattr(options, name) or ()) - choices:
            parser.error(f"--{name} takes: {', '.join(sorted(choices))}")
        setattr(options, name, set(getattr(options, name) or choices))
    if not any(options.kinds & set(judging.ENGINES[name].DRAWS) for name in options.engines):
        parser.error("those engines have none of those kinds")
    return options


def seeds_of(options):
    def is_wanted(seed):
        engine, kind = judging.subject(seed)
        return engine in options.engines and kind in options.kinds

    return filter(is_wanted, itertools.count(options.first_seed))


def score_all(options, score_each):
    """A seed whose server does not fail for memory is replaced by the next."""
    if options.seeds:
        return score_each(options.seeds)
    seeds = itertools.islice(seeds_of(options), TRIES * options.failures)
    scores, wanted = [], options.failures
    while batch := list(itertools.islice(seeds, wanted)):
        scores += score_each(batch)
        passed_over = (judging.NO_FAILURE, judging.BROKEN)
        wanted = sum(score.verdict in passed_over for score in scores[-len(batch) :])
    return scores


def announced(score):
    lines = [f"{score.seed} {score.engine}, {score.kind}: {score.verdict}", score.case]
    lines += [": ".join(filter(None, (", ".join(score.findings), score.fix))), score.remark]
    print("\n    ".join(filter(None, lines)), flush=True)
    return score


def table(failures):
    def cell(engine, kind):
        own = [s for s in failures if engine in (s.engine, "all") and kind in (s.kind, "all")]
        return f"{sum(s.verdict == judging.CURED for s in own)} of {len(own)}" if own else ""

    engines = [*sorted({score.engine for score in failures}), "all"]
    rows = [["Cured", *engines], ["-" * 11, *["-" * 10 + ":"] * len(engines)]]
    for kind in [*sorted({score.kind for score in failures}), "all"]:
        rows.append([kind, *(cell(engine, kind) for engine in engines)])
    return [f"| {row[0]:11} | {' | '.join(f'{c:>11}' for c in row[1:])} |" for row in rows]


def main():
    options = parse_arguments()
    if options.list:
        for seed in options.seeds or itertools.islice(seeds_of(options), options.failures):
            print(seed, *judging.subject(seed), judging.draw(seed))
        return 0
    out = options.out.resolve()
    judge = judging.Judge(out, options.keep_traces, not options.no_fixes)
    with ThreadPoolExecutor(options.jobs) as pool:
        scores = score_all(
            options, lambda seeds: list(pool.map(lambda seed: announced(judge.score(seed)), seeds))
        )
    out.mkdir(parents=True, exist_ok=True)
    (out / "scores.json").write_text(json.dumps(list(map(dataclasses.asdict, scores)), indent=1))

    failures = [score for score in scores if score.verdict in judging.SCORED]
    counts = collections.Counter(score.verdict for score in scores)
    percent = 100 * counts[judging.CURED] / max(len(failures), 1)
    print("", *table(failures), "", sep="\n")
    print(f"The first fix cures {counts[judging.CURED]} of {len(failures)} ({percent:.1f}%).")
    print("; ".join(f"{verdict}: {count}" for verdict, count in counts.items()))
    return 1 if options.min_cured and percent < options.min_cured else 0


if __name__ == "__main__":
    sys.exit(main())
