"""Turns a seed into a case: a program of some family, its settings, and the faults put into it.

A family is one file in families/. Above the line PLAN_MARK it is a program, which may import the
modules in parts/ and reads its settings from `job.cfg`. Below, where it cannot use PyTorch, it has:

    KINDS    what a case can be about; "healthy", "other-process" and "memory-limit" need no code
    BESIDE   the kinds that can also be a second fault
    plan     a function of a Case and the module `habits`, which draws the settings, adds a fault
             for each kind that the case `has`, and says how each kind of fix edits the settings
    SHARE    optional: how often it is drawn, against 1 for the others
    USES_TRANSFORMERS  optional: fork it from the server that has that imported
    command  for an engine in place of a program: from the settings to its words and environment
"""

import dataclasses
import functools
import math
import random
import re
from pathlib import Path

from tests.accuracy import habits

HERE = Path(__file__).parent
PLAN_MARK = "# The judge's part. The program ends here.\n"
HEALTHY = "healthy"
# Against 1 for the others. The kinds that more programs can show come up more often.
KIND_SHARES = {
    HEALTHY: 9,
    "leak": 2,
    "other-process": 1.5,
    "vision-spike": 1.5,
    "audio-spike": 0.6,
    "context-too-long": 0.6,
    "graph-capture": 0.6,
    "uneven-split": 0.6,
}
SCRIPTS = ("app", "main", "server", "run", "demo", "worker", "infer", "pipeline", "script")


@dataclasses.dataclass(frozen=True)
class Family:
    name: str
    program: str  # for an engine, the whole file
    plan: object
    kinds: tuple = ()
    beside: tuple = ()
    share: float = 1
    uses_transformers: bool = False
    command: object = None

    @classmethod
    def read(cls, path):
        program, _, rest = path.read_text().rpartition(PLAN_MARK)
        found = {}
        exec(compile("\n" * (program.count("\n") + bool(program)) + rest, path, "exec"), found)
        names = {field.name for field in dataclasses.fields(cls)}
        given = {name.lower(): value for name, value in found.items() if name.lower() in names}
        return cls(path.stem, program or rest, **given)


@functools.cache
def families():
    return [Family.read(path) for path in sorted((HERE / "families").glob("*.py"))]


@functools.cache
def _parts():
    return {path.name: path.read_text() for path in sorted((HERE / "parts").glob("*.py"))}


@dataclasses.dataclass
class Fault:
    """What it adds to a sound program, and the ids of the findings that name it rightly."""

    kind: str
    ids: tuple
    settings: dict
    requests: dict  # from a step to the fields that change in its request
    where: dict  # other ids, if a pattern is found in the failure's place; the first that is
    begins: float  # the step; -1 is before the first, and a load comes half a step before its own

    def ids_at(self, failure):
        is_loading = failure["step"] >= 0 and habits.is_at(failure, "restore|open_model")
        if failure["step"] - is_loading / 2 < self.begins:
            return ()
        places = (ids for pattern, ids in self.where.items() if habits.is_at(failure, pattern))
        return next(places, self.ids)


class Case:
    def __init__(self, seed, kind, family):
        self.seed, self.kind, self.family = seed, kind, family
        self.random = random.Random(f"{family.name} {kind} {seed}")
        self.script = f"{self.pick(*SCRIPTS)}.py"
        self.settings = dict(habits.DEFAULTS)  # of the sound program
        self.faults, self.names = [], {}
        self.edits = {}  # from a fix's kind to f(settings, factor, failure) -> changes, or None
        self.harmless = ()  # words that name a holder which is no fault
        self.ceiling = "live_mib"  # the Outcome's field that the GPU must be smaller than
        self.can_refuse = not family.command  # it can catch the failure of a request, and go on
        seconds = [other for other in family.beside if other != kind]
        has_second = kind != HEALTHY and seconds and self.chance(0.4)
        self.second = self.pick(*seconds) if has_second else None
        self.is_second_slight = self.chance(0.4)
        family.plan(self, habits)
        habits.surroundings(self)

    def chance(self, share):
        return self.random.random() < share

    def pick(self, *choices):
        return self.random.choice(choices)

    def between(self, low, high):
        """Evenly on a logarithmic scale."""
        return math.exp(self.random.uniform(math.log(low), math.log(high)))

    def count(self, low, high):
        return round(self.between(low, high))

    def has(self, kind):
        return kind in (self.kind, self.second)

    def strength(self, kind):
        """1, or much less for a second fault that is meant to be harmless."""
        return self.between(0.02, 0.12) if kind == self.second and self.is_second_slight else 1

    def set(self, **settings):
        self.settings.update(settings)

    def rename(self, **choices):
        """Gives each of these words of the program one of its other names."""
        self.names.update({word: self.pick(*names.split()) for word, names in choices.items()})

    def fault(self, kind, *, ids=None, requests=None, where=None, begins=0, **settings):
        fault = Fault(kind, ids or (kind,), settings, requests or {}, where or {}, begins)
        self.faults.append(fault)
        return fault

    def settings_with(self, faults):
        settings = dict(self.settings, requests=list(map(dict, self.settings["requests"])))
        for fault in faults:
            settings.update(fault.settings)
            for step, fields in fault.requests.items():
                settings["requests"][step].update(fields)
        return settings

    def sources(self):
        """From each file's name to its text."""
        if self.family.command:
            return {}
        files = {self.script: self.family.program, **_parts()}
        return {name: _replace_words(text, self.names) for name, text in files.items()}

    def in_first_names(self, text):
        return _replace_words(text, {new: old for old, new in self.names.items()})


def _replace_words(text, words):
    return re.sub(r"\w+", lambda word: words.get(word[0], word[0]), text)


def _draw(seed, shares):
    """Each name races on its own, so that a new name leaves the other seeds as they were."""
    return min(shares, key=lambda name: random.Random(f"{seed} {name}").expovariate(shares[name]))


def subject(seed):
    """The kind and the family of a seed's case."""
    kinds = {kind: KIND_SHARES.get(kind, 1) for family in families() for kind in family.kinds}
    kind = _draw(seed, kinds)
    able = {family.name: family for family in families() if kind in family.kinds}
    return kind, able[_draw(seed, {name: family.share for name, family in able.items()})]
