"""Applies a report's first fix to a case, as the program's author would, and runs it again."""

import re

from tests.accuracy import truth, worded_fixes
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


def first_fix(report):
    return next((fix for finding in report["findings"] for fix in finding["fixes"]), None)


def changes_of(fix, report, bench):
    """Alternatives, of which the first that applies is made."""
    if "change" in fix:
        return [fix["change"]] if fix["change"] else []
    return worded_fixes.changes(fix["text"], report, bench)


def _edited(bench, settings, report, failure):
    case, fix = bench.case, first_fix(report)
    if fix["args"] and not case.family.command:
        return None
    if fix["args"] or fix["env"]:
        args, env = settings["args"] + fix["args"], settings["env"] | fix["env"]
        return settings | {"args": args, "env": env}
    is_misplaced = any(re.search(rf"\b{re.escape(word)}\b", fix["text"]) for word in case.harmless)
    for change in changes_of(fix, report, bench):
        edit = case.edits.get(change["kind"])
        if not edit or (change["kind"] in _NAMING_A_LINE and is_misplaced):
            continue
        if changed := edit(settings, change["factor"], failure):
            return settings | changed
    return None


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
    whole = truth.without(case, [])
    if not (fix["args"] or fix["env"] or changes_of(fix, report, bench)):
        return IN_WORDS
    settings = _edited(bench, whole, report, failure)
    if not settings:
        return NOT_APPLICABLE
    if _works(bench, settings):
        return WORKED
    for cause in causes:
        for named in cause if len(cause) > 1 else ():
            if report["findings"][0]["id"] in named.ids_at(failure):
                rest = [fault for fault in cause if fault is not named]
                settings = _edited(bench, truth.without(case, rest), report, failure)
                if settings and _works(bench, settings):
                    return WORKED_IN_SET
    return FAILED
