"""Medians with their spread, and the table that shows them."""

import math
import statistics
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.support import BUILD

BENCH = BUILD / "bench"


class Figure(NamedTuple):
    """A median and its quartiles."""

    low: float
    middle: float
    high: float
    count: int

    @classmethod
    def of(cls, samples):
        samples = list(samples)
        return cls(*statistics.quantiles(samples, method="inclusive"), len(samples))

    def margin(self):
        """Half of the median's 95% interval, by the rule for a box plot's notch."""
        return 1.57 * (self.high - self.low) / math.sqrt(self.count)

    def over(self, other):
        errors = (figure.margin() / figure.middle for figure in (self, other))
        ratio = self.middle / other.middle
        return f"{ratio:.2f} ± {abs(ratio) * math.hypot(*errors):.2f}"

    def show(self, unit, scale=1):
        rounded = (float(f"{value / scale:.3g}") for value in self[:3])
        low, middle, high = (f"{value:g}" for value in rounded)
        return f"{middle} {unit} ({low} to {high})"


def interleave(rounds, **contenders):
    """Each contender's samples. They take turns, in an order that rotates."""
    samples, names = {name: [] for name in contenders}, list(contenders)
    for index in range(rounds):
        for name in names[index % len(names) :] + names[: index % len(names)]:
            samples[name].append(contenders[name]())
    return samples


def added(samples, name, base="untraced"):
    """From the differences within each round, since the machine's speed drifts."""
    return Figure.of([a - b for a, b in zip(samples[name], samples[base], strict=True)])


def ratio(samples, others):
    """Likewise from the ratios within each round."""
    figure = Figure.of([a / b for a, b in zip(samples, others, strict=True)])
    return f"{figure.middle:.3f} ± {figure.margin():.3f}"


def row(measure, *cells):
    print("|", " | ".join([measure, *cells]), "|", flush=True)


def scratch():
    return Path(tempfile.mkdtemp(dir=BENCH / "scratch"))
