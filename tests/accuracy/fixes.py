"""Applies a report's first fix to a case, as the program's author would, and runs it again."""

import re

from tests.accuracy import truth
from tests.accuracy.experiments import BrokenProgram

WORKED, WORKED_IN_SET, FAILED, NOT_APPLICABLE, IN_WORDS, NONE = RESULTS = (
    "worked",
    "worked with the rest of its set",
    "failed",
    "does not apply",
    "in words only",
    "none offered",
)
_NAMING_A_LINE = ("release-holder", "chunk")
# A report with no `change` says its fix in words. Each pattern's group is a percentage to keep.
_WORDS = ()


def first_fix(report):
    return next((fix for finding in report["findings"] for fix in finding["fixes"]), None)


def change_of(fix):
    if "change" in fix:
        return fix["change"]
    for pattern, kind, factor in _WORDS:
        if found := re.search(pattern, fix["text"]):
            return {"kind": kind, "factor": int(found[1]) / 100 if found.groups() else factor}
    return None


def _edited(case, settings, fix, failure):
    if fix["args"] or fix["env"]:
        if fix["args"] and not case.family.command:
            return None
        return settings | {
            "args": settings["args"] + fix["args"],
            "env": settings["env"] | fix["env"],
        }
    change = change_of(fix)
    names_harmless = any(
        re.search(rf"\b{re.escape(word)}\b", fix["text"]) for word in case.harmless
    )
    if change["kind"] not in case.edits or (change["kind"] in _NAMING_A_LINE and names_harmless):
        return None
    changes = case.edits[change["kind"]](settings, change["factor"], failure)
    return changes and settings | changes


def _works(bench, settings):
    try:
        return bench.succeeds(settings)
    except BrokenProgram:
        if bench.case.family.command:  # the engine rejects the flags
            return False
        raise


def try_first(bench, report, failure, causes):
    """Returns one of RESULTS."""
    case, fix = bench.case, first_fix(report)
    if not fix:
        return NONE
    if not (fix["args"] or fix["env"] or change_of(fix)):
        return IN_WORDS
    settings = _edited(case, truth.without(case, []), fix, failure)
    if not settings:
        return NOT_APPLICABLE
    if _works(bench, settings):
        return WORKED
    for cause in causes:
        for named in cause if len(cause) > 1 else ():
            if report["findings"][0]["id"] in named.ids_at(failure):
                rest = [fault for fault in cause if fault is not named]
                settings = _edited(case, truth.without(case, rest), fix, failure)
                if settings and _works(bench, settings):
                    return WORKED_IN_SET
    return FAILED
