"""Sizes a case's GPU, and finds its causes and its deficit by running the program."""

import itertools
import math

from tests.accuracy.experiments import AMPLE_MIB, CONTEXT_MIB

PAGE_MIB = 2
DEFICIT_PRECISION = 0.05
SURROUNDINGS = ("other-process", "memory-limit")


class Unsuitable(Exception):
    """The seed gives no case, whatever the report would say."""


def _pages(size_mib):
    return math.ceil(size_mib / PAGE_MIB) * PAGE_MIB


def _needs(bench, faults):
    """The outcome on a GPU that refuses nothing."""
    unbounded = {"gpu_mib": AMPLE_MIB, "limit_mib": 0, "refused": None, "halves": False}
    outcome = bench.attempt(bench.case.settings_with(faults) | unbounded)
    if outcome.failure:
        raise Unsuitable("it fits no GPU")
    return outcome


def weights_bytes(bench):
    """With whatever else the program keeps to its end."""
    own = [fault for fault in bench.case.faults if fault.kind not in SURROUNDINGS]
    return (_needs(bench, own).resident_mib - CONTEXT_MIB) << 20


def _without(case, removed):
    return [fault for fault in case.faults if not any(fault is other for other in removed)]


def _too_many_items(case, sound, gpu_mib):
    """How many times its items a request must have, to be well beyond the GPU."""
    pass_mib = max(sound.live_mib - sound.resident_mib, 1)
    return math.ceil(max(gpu_mib - sound.resident_mib, pass_mib) / pass_mib * case.between(2, 5))


def _add_refused_request(case, sound, gpu_mib, before):
    step = case.random.randrange(before)
    request = case.settings["requests"][step]
    items = request["items"] * _too_many_items(case, sound, gpu_mib)
    case.set(refused={"step": step, "request": request | {"items": items}})


def _lowest_gpu_mib(bench, whole):
    """Mostly, one on which the case's own kind is a cause; or one where a set of faults may be."""
    case = bench.case
    own = [fault for fault in case.faults if fault.kind == case.kind]
    removals = [[fault] for fault in own]
    if case.second and not case.is_second_slight and case.chance(0.3):
        removals = [case.faults]
    for removed in (removals, [case.faults]):
        needs = [_needs(bench, _without(case, faults)) for faults in removed]
        for field, margin in (("peak_mib", 1), ("live_mib", 1.03))[case.kind == "fragmentation" :]:
            lowest_mib = max(getattr(need, field) * margin for need in needs)
            lowest_mib = max(lowest_mib, whole.floor_mib)
            if lowest_mib + 32 < getattr(whole, case.ceiling):
                return lowest_mib
    raise Unsuitable("its faults make no difference")


def size_failure(bench):
    """Settles the case's surroundings so that it should fail. Returns its needs."""
    case = bench.case
    by_kind = {fault.kind: fault for fault in case.faults}
    if "other-process" in by_kind:
        share = case.between(0.15, 1.5) * case.strength("other-process")
        by_kind["other-process"].settings["neighbour_mib"] = _pages(
            _needs(bench, []).peak_mib * share
        )
    whole = _needs(bench, case.faults)
    if case.kind == "memory-limit":
        own_mib = _needs(bench, [f for f in case.faults if f.kind not in SURROUNDINGS]).live_mib
        limit_mib = (own_mib - CONTEXT_MIB) * case.random.uniform(0.6, 0.98)
        by_kind["memory-limit"].settings["limit_mib"] = _pages(limit_mib)
        case.set(gpu_mib=_pages(whole.peak_mib * case.between(1.05, 2.5)))
        return whole
    low_mib, high_mib = _lowest_gpu_mib(bench, whole), getattr(whole, case.ceiling)
    for _ in range(4):  # short of room, PyTorch gives back some of what it took on an ample GPU
        high_mib = _pages(low_mib + (high_mib - low_mib) * case.random.uniform(0.03, 0.95))
        case.set(gpu_mib=high_mib)
        if high_mib < whole.live_mib or not bench.succeeds(without(case, [])):
            break
    first = int(min(fault.begins for fault in case.faults))
    if case.can_refuse and first > 1 and case.chance(0.5):
        _add_refused_request(case, _needs(bench, []), whole.peak_mib, before=first - 1)
    return whole


def size_healthy(bench):
    """Settles the surroundings of a case with no fault: roomy, or so tight that PyTorch retries."""
    case = bench.case
    if case.chance(0.15):
        case.set(neighbour_mib=_pages(case.between(100, 4000)))
    needs = _needs(bench, [])
    case.set(
        gpu_mib=_pages(needs.peak_mib * case.pick(1, case.between(1.01, 1.3), case.between(1, 4)))
    )
    tight = {"gpu_mib": _pages((needs.peak_mib + needs.live_mib) / 2)}
    if case.chance(0.25) and bench.succeeds(case.settings | tight):
        case.set(**tight)
    if case.family.command:
        return
    endings = [
        "uncaught",
        "uncaught",
        "unrelated-error",
        "terminate",
        "graceful",
        "kill",
        "lives-on",
    ]
    trouble = case.pick(None, None, "refused", "halves") if case.can_refuse else None
    requests = case.settings["requests"]
    if trouble:
        case.set(gpu_mib=max(case.settings["gpu_mib"], _pages(needs.peak_mib * 1.1)))
    # Still running or stopped after it gave up a request, it would be a server that has failed.
    if trouble == "refused":
        _add_refused_request(case, needs, case.settings["gpu_mib"], before=len(requests) - 1)
        endings = endings[:3]
    elif trouble == "halves":
        times = _too_many_items(case, needs, case.settings["gpu_mib"])
        larger = [request | {"items": request["items"] * times} for request in requests[:3]]
        case.set(halves=True, requests=larger, recent_results=0)
        endings = endings[:5]
    case.set(ending=case.pick(*endings), status=case.pick(0, 143))


def causes(bench):
    """The smallest sets of faults without which the run succeeds."""
    case = bench.case
    for size in range(1, len(case.faults) + 1):
        sets = itertools.combinations(case.faults, size)
        found = [one for one in sets if bench.succeeds(case.settings_with(_without(case, one)))]
        if found:
            return found
    raise Unsuitable("it fails without its faults")


def without(case, removed):
    return case.settings_with(_without(case, removed))


def grown(settings, extra_mib):
    """A limit of the program's own grows with the GPU."""
    limit_mib = settings["limit_mib"] and settings["limit_mib"] + extra_mib
    return settings | {"gpu_mib": settings["gpu_mib"] + extra_mib, "limit_mib": limit_mib}


class Deficit:
    """The run succeeds with `mib` more, and fails with `short_mib` more."""

    def __init__(self, bench, settings, needs, failure):
        self._bench, self._settings = bench, settings
        room_mib = settings["gpu_mib"]
        if settings["limit_mib"]:
            others_mib = settings["neighbour_mib"] and settings["neighbour_mib"] + CONTEXT_MIB
            room_mib = settings["limit_mib"] + CONTEXT_MIB + others_mib
        self._certainly_short_mib = max(0, _pages(needs.live_mib - room_mib) - PAGE_MIB)
        self.short_mib = self._certainly_short_mib
        self.mib = max(_pages(needs.peak_mib - room_mib), self.short_mib + PAGE_MIB)
        is_seen = False
        while not is_seen or self.mib - self.short_mib > max(4, self.mib * DEFICIT_PRECISION):
            is_narrow = self.mib - self.short_mib <= max(4, self.mib * DEFICIT_PRECISION)
            extra_mib = self.mib if is_narrow else _pages((2 * self.short_mib + self.mib) / 3)
            if bench.succeeds(grown(settings, extra_mib)):
                self.mib, is_seen = extra_mib, True
            elif extra_mib > AMPLE_MIB:
                raise Unsuitable("it fits no GPU")
            else:
                self.short_mib, self.mib = extra_mib, max(self.mib, 2 * extra_mib * is_narrow)
        # If later work needs more than the work that failed, no report can know the deficit.
        later_mib = needs.live_mib - max(needs.steps_mib[: failure["step"] + 2])
        self.is_of_failing_work = later_mib <= self.mib * DEFICIT_PRECISION

    def is_under(self, size_bytes):
        """Whether the run succeeds with less than this much more."""
        less_mib = _pages(size_bytes / (1 << 20)) - PAGE_MIB
        if less_mib <= self._certainly_short_mib:
            return False
        return less_mib >= self.mib or self._bench.succeeds(grown(self._settings, less_mib))
