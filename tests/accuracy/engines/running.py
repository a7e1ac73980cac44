"""Starts a case's server under the tracer, sends its requests, and says how far it got."""

import base64
import contextlib
import dataclasses
import fcntl
import http.client
import json
import os
import re
import signal
import subprocess
import time

from tests import network
from tests.accuracy import starting
from tests.engines import faults, harness
from tests.engines.serving import ask
from tests.support import TRACER, Run

SERVED = "served"
SILENCE_S = 90  # after an error, a server that logs nothing for so long is stuck
DYING_S = 20
# Standard output is a pipe, which nobody reads while the server runs.
_ONE_LOG = ("sh", "-c", 'exec "$@" >&2', "sh")


@dataclasses.dataclass
class Result:
    ending: str  # SERVED, or where it stopped
    complaint: str  # the engine's own words for its lack of memory, if it had any


def _body(request):
    def picture(index, width, height):
        """No two are alike, or a server would encode only one."""
        png = base64.b64encode(ask.black_png(width + index, height)).decode()
        return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{png}"}}

    content = [picture(index, *size) for index, size in enumerate(request.images)]
    content.append({"type": "text", "text": "a" * request.tokens})  # a token for each byte
    body = {"model": ask.MODEL, "messages": [{"role": "user", "content": content}]}
    return body | {"max_tokens": 2, "ignore_eos": True, "temperature": 0} | request.options


def refusal_of(run, request):
    """Why the request was not answered, or None."""
    connection = network.Connection(run.pid, ask.PORT, harness.PATIENCE_S)
    try:
        headers = {"Content-Type": "application/json"}
        connection.request("POST", "/v1/chat/completions", json.dumps(_body(request)), headers)
        reply = connection.getresponse()
        text = reply.read().decode(errors="replace")
    except (OSError, http.client.HTTPException) as error:
        return type(error).__name__
    finally:
        connection.close()
    is_whole = reply.status == 200 and re.search(r'"completion_tokens": ?2\b', text)
    return None if is_whole else f"{reply.status} {text[:200]}"


def starts(engine, run):
    started = heard = time.monotonic()
    log = ""
    while run.child.poll() is None and engine.READY not in log:
        time.sleep(0.5)
        now, before, log = time.monotonic(), log, run.stderr
        heard = heard if log == before else now
        is_stuck = now - heard > SILENCE_S and re.search(engine.COMPLAINT, log)
        if is_stuck or now - started > harness.PATIENCE_S:
            return False
    return engine.READY in run.stderr


def _ending(engine, case, run):
    if not starts(engine, run):
        return "did not start"
    for request in case.requests:
        if refusal := refusal_of(run, request):
            return f"did not answer {request}: {refusal}"
    return SERVED


def _let_end(run):
    """How a server ends is part of its trace. One that lives on is stopped by its operator."""
    for _ in range(2):
        with contextlib.suppress(subprocess.TimeoutExpired):
            run.child.wait(DYING_S)
        run.child.terminate()


@contextlib.contextmanager
def launched(engine, case, folder):
    """Leaves `traces` and the log, `stderr`, in `folder`, which holds the model."""
    words, env = starting.prepared(engine.command)
    command = [*_ONE_LOG, "env", f"LD_PRELOAD={env.get('LD_PRELOAD', TRACER)}", *words]
    gpus = ",".join(f"{size}MiB" for size in case.gpus_mib)
    with faults.neighbour(case.neighbour_mib, gpus) as shared:
        env = env | starting.ONE_THREAD | case.env | shared
        env |= {"PYTHONUNBUFFERED": 1, "LD_PRELOAD": None}
        run = Run([*command, *case.model.flags, *case.flags], folder, gpus=gpus, env=env)
        try:
            yield run
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)
            run.finish()


def serve(engine, case, folder):
    with launched(engine, case, folder) as run:
        ending = _ending(engine, case, run)
        if ending != SERVED:
            _let_end(run)
    for trace in run.traces:  # a worker holds its trace's lock until it has died
        with trace.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH)
    complaint = re.search(rf"(?:{engine.COMPLAINT}).{{0,160}}", run.stderr)
    return Result(ending, complaint[0] if complaint else "")
