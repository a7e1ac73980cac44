"""Scores the input that `headroom.largest` names, on real engines.

A server answers a few ordinary requests. It is then sent the input that its report names, and ever
larger ones until one fails. The true largest is taken to lie half-way between the last two.
"""

import argparse
import math
import random
import shutil
import statistics
import sys
from typing import NamedTuple

from tests.accuracy.engines.case import Request
from tests.accuracy.headroom.servers import DRAWS
from tests.support import BUILD, GIB, analyze, json_report

STEP, MOST_STEPS = 1.12, 10
ORDINARY = ((640, 480), (800, 600), (1024, 768), (1280, 720), (1920, 1080))


class Score(NamedTuple):
    engine: str
    is_named: bool = False
    fits: bool = False
    share: float | None = None  # of the true largest, where memory is the limit


def scaled(largest, factor):
    if largest["kind"] == "text":
        return Request(tokens=int(largest["tokens"] * factor))
    return Request(((int(largest["width"] * factor), largest["height"]),))


def climb(is_answered, headroom):
    """Beyond what the engine admits, an image is scaled down and says nothing more."""
    largest = headroom["largest"]
    most = (headroom["admitted_pixels"] or math.inf) / ((largest["width"] or 1) ** 2)
    for step in range(1, MOST_STEPS + 1):
        if STEP**step > most:
            return 1 / most
        if not is_answered(scaled(largest, STEP**step)):
            break
    return STEP ** (0.5 - step)


def score(seed):
    engine, rng = list(DRAWS)[seed % len(DRAWS)], random.Random(seed)
    description, start = DRAWS[engine](rng)
    folder = BUILD / "accuracy-headroom" / str(seed)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    result, said = None, "it is not healthy"
    with start(folder) as is_answered:
        if all(is_answered(Request((size,))) for size in rng.sample(ORDINARY, rng.randint(1, 2))):
            headroom = json_report(folder / "traces")["headroom"]
            analyze("pack", folder / "traces", "-o", folder / "healthy.zip")
            result, said = Score(engine), "no input is named"
        if result and (largest := headroom["largest"]):
            fits = is_answered(scaled(largest, 1))
            share = climb(is_answered, headroom) if fits and headroom["limit"] != "engine" else None
            result = Score(engine, True, fits, share)
            said = (
                f"{headroom['bytes'] / GIB:.2f} GiB, {scaled(largest, 1)} ({headroom['limit']}): "
            )
            said += ("fits" if fits else "FAILS") + (
                f", {share:.0%} of the largest" if share else ""
            )
    print(f"{seed} {engine}: {description}\n    {said}", flush=True)
    return result


def summary(title, scores):
    named = [one for one in scores if one.is_named]
    shares = [one.share for one in named if one.share]
    median = f"{statistics.median(shares):.0%}" if shares else ""
    fitting = sum(one.fits for one in named)
    return f"| {title} | {len(scores)} | {len(named)} | {fitting} | {median} of {len(shares)} |"


def main():
    parser = argparse.ArgumentParser(prog="python3 -m tests.accuracy.headroom", description=__doc__)
    parser.add_argument("--cases", type=int, default=30, help="how many healthy servers; 30")
    parser.add_argument("--first-seed", type=int, default=0, help="seeds are taken from here; 0")
    parser.add_argument("--seeds", help="just these: A,B,...")
    options = parser.parse_args()
    last_seed = options.first_seed + 2 * options.cases
    seeds = options.seeds.split(",") if options.seeds else range(options.first_seed, last_seed)
    scores = []
    for seed in seeds:
        if len(scores) < options.cases and (one := score(int(seed))):
            scores.append(one)
    print("\n| Engine | Cases | Named | Fit | Median share of the largest |\n|---|--:|--:|--:|--:|")
    for engine in DRAWS:
        print(summary(engine, [one for one in scores if one.engine == engine]))
    print(summary("all", scores))
    return 0


if __name__ == "__main__":
    sys.exit(main())
