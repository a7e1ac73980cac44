"""Holds `vlmtrace fit` to what vLLM logged on real H100s, and prints the table.

It also lowers each row's fraction until, by that log, the KV cache misses one request by under
1 GiB. None of those may be said to fit.
"""

import argparse
import itertools
import json
import re
import shutil
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from tests.fit import asking
from tests.fit.real import rows
from tests.fit.real.models import MODELS
from tests.support import BUILD, GIB

MISSES_GIB = (0.7, 0.02, 0.25, 0.07, 0.95, 0.15, 0.45)
MISS_COUNT = 20


class Result(NamedTuple):
    row: rows.Row
    fit: dict
    peak: float

    @property
    def weights_error(self):
        return (self.fit["weights_bytes"] or 0) / GIB - self.row.weights

    @property
    def peak_error(self):
        return self.peak / self.row.peak - 1

    @property
    def tokens_error(self):
        return (self.fit["kv_cache_tokens"] or 0) / self.row.tokens - 1

    @property
    def is_covered(self):
        return abs(self.tokens_error) * self.row.cache * GIB <= self.fit["error_bytes"]

    def __str__(self):
        cells = [self.row.title, self.fit["verdict"], f"{self.weights_error:+.2f}"]
        cells += [f"{self.peak_error:+.1%}", f"{self.tokens_error:+.2%}"]
        return f"| {' | '.join(cells)} | {self.fit['error_bytes'] / GIB:.2f} |"


def run(row):
    folder = BUILD / "fit" / re.sub(r"[^\w.]+", "-", row.title)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    MODELS[row.model].write(folder / "model")
    options = ["--gpu", f"{row.gpus}xH100", "--no-fixes", "--folder", "runs"]
    command = f"env VLLM_LOGGING_LEVEL=DEBUG vllm serve model {row.usual_flags} {row.flags}"
    programs = asking.vllm_programs(row.version)
    fit = asking.answer(*options, "--", *command.split(), folder=folder, programs=programs)["fit"]
    (folder / "fit.json").write_text(json.dumps(fit, indent=1))
    log = (folder / "runs" / "1" / "engine.log").read_text(errors="replace")
    by_rank = sorted(re.findall(r"^(\S*).*torch peak memory increase: ([\d.]+)", log, re.M))
    result = Result(row, fit, float(by_rank[0][1]) if by_rank else 0)
    print(result, flush=True)
    return result


def misses():
    """Of rows whose every layer keeps the whole context, so that a request's bytes are plain."""
    plain = [
        r for r in rows.SCORED if r.version == "0.19.0" and not re.search("Gemma-|-pp", r.title)
    ]
    plain = [row for row in plain if not row.sets_the_error]
    for row, miss_gib in zip(itertools.cycle(plain), itertools.cycle(MISSES_GIB)):
        context = int(re.findall(r"--max-model-len (\d+)", f"{row.usual_flags} {row.flags}")[-1])
        lower_gib = row.cache * (1 - context / row.tokens) + miss_gib
        fraction = 0.95 - lower_gib / rows.TOTAL_GIB
        yield row._replace(flags=f"{row.flags} --gpu-memory-utilization {fraction:.5f}")


def judge(results, missed):
    """Yields each figure in words, and whether it is as good as it must be."""

    def median(name, some):
        return statistics.median(abs(getattr(result, name)) for result in some)

    one, several = ([r for r in results if (r.row.gpus > 1) == many] for many in (False, True))
    error = median("weights_error", results)
    yield f"weights, median error: {error:.3f} GiB", error <= 0.02
    error = median("peak_error", results)
    yield f"activation peak, median error: {error:.2%}", error <= 0.03
    for title, some, most in (("one GPU", one, 0.0025), ("several", several, 0.01)):
        error = median("tokens_error", some)
        yield f"KV tokens on {title}, median error: {error:.3%}", error <= most
    close = sum(abs(result.tokens_error) <= 0.0025 for result in one)
    yield f"within 0.25% on one GPU: {close} of {len(one)}", close >= 0.75 * len(one)
    widest = max(result.fit["error_bytes"] for result in one) / GIB
    yield f"the widest stated error on one GPU: {widest:.2f} GiB", widest <= 0.3
    covered = sum(result.is_covered for result in results)
    yield (
        f"the error covers the real cache: {covered} of {len(results)}",
        covered >= 0.95 * len(results),
    )
    wrong = sum(result.fit["verdict"] == "does-not-fit" for result in results)
    yield f"ran on the real card, and is said not to fit: {wrong}", not wrong
    wrong = sum(result.fit["verdict"] == "fits" for result in missed)
    yield f"misses by under 1 GiB, and is said to fit: {wrong} of {len(missed)}", not wrong


def main():
    parser = argparse.ArgumentParser(prog="python3 -m tests.fit.real", description=__doc__)
    parser.add_argument("--only", metavar="PATTERN", help="run these rows, and judge nothing")
    parser.add_argument("--jobs", type=int, default=1, help="runs at once")
    options = parser.parse_args()
    print("| Row | Verdict | Weights, GiB | Activation peak | KV tokens | Stated error, GiB |")
    print("|---|---|--:|--:|--:|--:|")
    with ThreadPoolExecutor(options.jobs) as pool:
        if options.only:
            everything = rows.CALIBRATING + rows.SCORED
            list(pool.map(run, (row for row in everything if re.search(options.only, row.title))))
            return 0
        results = list(pool.map(run, rows.SCORED))
        print("\nMade to miss:\n")
        missed = list(pool.map(run, itertools.islice(misses(), MISS_COUNT)))
    figures = list(judge([r for r in results if not r.row.sets_the_error], missed))
    print("", *(f"{text}{'' if is_good else ': TOO FAR'}" for text, is_good in figures), sep="\n")
    return 0 if all(is_good for _, is_good in figures) else 1


if __name__ == "__main__":
    sys.exit(main())
