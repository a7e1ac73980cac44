"""Starts llama-server on loopback, asks it about images over HTTP, and ends it."""

import base64
import json
import re
import time

from tests import network
from tests.engines import harness
from tests.engines.llama_cpp import case
from tests.support import Run, analyze

API_KEY = "a-key-for-this-test"
NEW_TOKENS = 4
PORT = 8080


def _wait_until_serving(run):
    deadline = time.monotonic() + harness.PATIENCE_S
    while not re.search(r"server is listening on", run.stderr):
        if run.child.poll() is not None or time.monotonic() > deadline:
            raise AssertionError(f"the server did not start:\n{run.stderr}")
        time.sleep(0.1)


def _ask(run, image):
    """The server's answer, or None if it dropped the connection."""
    url = f"data:image/x-portable-pixmap;base64,{base64.b64encode(image).decode()}"
    content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "What?"}]
    body = {"messages": [{"role": "user", "content": content}], "max_tokens": NEW_TOKENS}
    body.update(ignore_eos=True, temperature=0)
    connection = network.Connection(run.pid, PORT, harness.PATIENCE_S)
    try:
        headers = {"Authorization": f"Bearer {API_KEY}", "Content-Type": "application/json"}
        connection.request("POST", "/v1/chat/completions", json.dumps(body), headers)
        return json.load(connection.getresponse())
    except ConnectionError:
        return None
    finally:
        connection.close()


def serve(program, options, folder, sizes, *, gpus, env):
    """Asks about an image of each size in turn. Returns the finished Run, and the answers."""
    address = ["--host", "127.0.0.1", "--port", PORT, "--api-key", API_KEY, "--no-webui"]
    run = Run([program, *options, *address, "--threads", 1], folder, gpus=gpus, env=env)
    try:
        _wait_until_serving(run)
        answers = [_ask(run, case.black_image(*size)) for size in sizes]
        if None not in answers:
            run.child.terminate()
        run.finish(harness.PATIENCE_S)
    finally:
        run.kill()
    (folder / "report.txt").write_text(analyze("report", run.folder).stdout)
    return run, answers
