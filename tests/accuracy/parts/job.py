"""A program's settings, its stream of requests, and the way that it ends.

None of this is on the stack while the program allocates. It tells the judge what happened in lines
of JSON on stdout.
"""

import contextlib
import gc
import json
import linecache
import os
import resource
import signal
import sys
import traceback
from pathlib import Path
from types import SimpleNamespace

import torch

cfg = SimpleNamespace(**json.loads(Path(sys.argv[1]).read_text()))
_state = SimpleNamespace(
    step=-1, items=0, most_items=cfg.most_items, failure=None, caught=0, resident=0, peaks=[]
)
_done = set()


def _say(event, **facts):
    os.write(1, json.dumps({"event": event, **facts}).encode() + b"\n")


def _most(counter):
    if not torch.cuda.is_initialized():
        return 0
    gpus = range(torch.cuda.device_count())
    return max(
        torch.cuda.memory_stats(gpu).get(f"requested_bytes.all.{counter}", 0) for gpu in gpus
    )


def _end_step():
    _state.peaks.append(_most("peak"))
    for gpu in range(torch.cuda.device_count()) if _state.peaks[-1] else ():
        torch.cuda.reset_peak_memory_stats(gpu)


def _is_out_of_memory(error):
    return isinstance(error, RuntimeError) and "out of memory" in str(error)


def _note(error):
    """The place is each frame's class and function, then the program's own last line."""
    names, line = [], ""
    for frame, number in traceback.walk_tb(error.__traceback__):
        code = frame.f_code  # f_locals would keep alive all that a function had at this moment
        owner = frame.f_locals.get("self") if code.co_varnames[:1] == ("self",) else None
        names.append(code.co_name if owner is None else f"{type(owner).__name__}.{code.co_name}")
        if "/torch/" not in code.co_filename and "/vlmtrace-sim/" not in code.co_filename:
            line = linecache.getline(code.co_filename, number).strip()
    place = f"{' '.join(names)} | {line}"
    _state.failure = {"step": _state.step, "items": _state.items, "place": place}


def _pieces(fields):
    left = fields["items"]
    while left:
        _state.items, caught = min(left, _state.most_items or left), _state.caught
        yield SimpleNamespace(**fields | {"items": _state.items, "is_last": _state.items == left})
        if _state.caught > caught:
            gc.collect()
            if cfg.tidies_after_failure:
                torch.cuda.empty_cache()
            if not cfg.halves:
                return
            _state.most_items = _state.items // 2
        else:
            left -= _state.items


def requests():
    """Each request in turn, in pieces if it has more items than may be taken at once."""
    for _state.step, fields in enumerate(cfg.requests):
        _end_step()
        if _state.step == cfg.pause_at:
            _say("pause")
            sys.stdin.readline()
        if cfg.refused and cfg.refused["step"] == _state.step:
            yield from _pieces(cfg.refused["request"] | {"may_fail": True})
        yield from _pieces(fields)
        if cfg.empties_cache:
            torch.cuda.empty_cache()
    _state.resident = _most("current")


def is_time_for(name, step):
    """True once, when the requests have reached `step`."""
    if step != _state.step or name in _done:
        return False
    _done.add(name)
    return True


def grad_mode(request):
    if getattr(request, "grad", False) or cfg.guard == "frozen":
        return contextlib.nullcontext()
    return getattr(torch, cfg.guard)()


class Attempt:
    """Around one request."""

    def __init__(self, request):
        self.may_fail = getattr(request, "may_fail", False) or (cfg.halves and request.items > 1)

    def __enter__(self):
        pass

    def __exit__(self, kind, error, trace):
        if not _is_out_of_memory(error):
            return False
        if self.may_fail:
            _state.caught += 1
        elif cfg.ending == "lives-on":
            _note(error)
        return self.may_fail or cfg.ending == "lives-on"


class Session:
    """Around all of the program's work. The judge sends the signal that an ending calls for."""

    def __enter__(self):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if cfg.ending == "graceful":
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(cfg.status))
        if cfg.env:  # with expandable segments, PyTorch would make its context on a full GPU
            torch.cuda.synchronize()
        if cfg.limit_mib:
            total = torch.cuda.get_device_properties(0).total_memory
            torch.cuda.set_per_process_memory_fraction(min(1.0, (cfg.limit_mib << 20) / total))

    def __exit__(self, kind, error, trace):
        if error and not _is_out_of_memory(error):
            return False
        if error:
            _note(error)
        _end_step()
        _say("done", **vars(_state))
        if cfg.ending == "at-once":
            os._exit(0)
        if cfg.ending == "exit":
            sys.exit(cfg.status)
        if cfg.ending == "abort":
            os.abort()
        if cfg.ending == "unrelated-error":
            Path("results", "summary.json").write_text("{}")
        if cfg.ending != "uncaught":
            sys.stdin.read()
        return False
