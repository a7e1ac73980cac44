"""Passes for `vllm serve`, to test what `fit` does around an engine. It proves no real engine.

Sizes are MiB. It takes --weights, and gives its KV cache the rest of its fraction. An image takes
--mib-a-megapixel, up to --cap megapixels; one over --refuse-over is refused. It keeps 50 MiB of
each of the first --keeps.
"""

import argparse
import base64
import http.server
import json
import os
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import toy

parser = argparse.ArgumentParser()
for name in ("serve", "model", "--host", "--api-key", "--load-format", "--mishap", "--notes"):
    parser.add_argument(name)
for name, usual in {
    "port": 8000,
    "weights": 4000,
    "gpu-memory-utilization": 0.9,
    "mib-a-megapixel": 100,
    "cap": 1000,
    "keeps": 0,
    "refuse-over": 1000,
}.items():
    parser.add_argument(f"--{name}", type=float, default=usual)
options = parser.parse_args()


def megapixels(part):
    """Of a PNG, or of several."""
    pictures = part[part["type"]]["url"].split(",")[1:]
    sizes = (struct.unpack(">II", base64.b64decode(text)[16:24]) for text in pictures)
    return sum(width * height for width, height in sizes) / 1e6


class Handler(http.server.BaseHTTPRequestHandler):
    def reply(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self):
        self.reply(200, {"data": [{"id": "toy"}]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["Authorization"] != f"Bearer {options.api_key}":
            return self.reply(401, {})
        parts = body["messages"][0]["content"] if "messages" in body else []
        size = sum(megapixels(part) for part in parts if part["type"] != "text")
        if size > options.refuse_over:
            return self.reply(400, {"error": {"message": "<b>too long</b>"}})
        while size and options.mishap == "hangs-on-images":
            time.sleep(1)
        size = min(size, options.cap)
        if size:
            toy.give_back(toy.serve(size * options.mib_a_megapixel, "vision_activations"))
        if size and options.keeps:
            options.keeps -= 1
            toy.take(50)
        usage = {"prompt_tokens": 32 + round(1000 * size), "completion_tokens": 2}
        return self.reply(200, {"usage": usage})


def leave_notes(server):
    tempfile.mkstemp()
    """Also starts a child that leaves the session, and ignores SIGTERM."""
    child = subprocess.Popen(["sh", "-c", "trap '' TERM; sleep 1000"], start_new_session=True)
    for cache in (Path.home() / ".cache" / "vllm", Path(os.environ["TRITON_CACHE_DIR"])):
        cache.mkdir(parents=True, exist_ok=True)
        (cache / "tuned").write_text("garbage")
    notes = {"pids": [os.getpid(), child.pid], "address": server.server_address}
    draft = Path(f"{options.notes}.new")
    draft.write_text(json.dumps(notes | {"words": sys.argv, "hub": os.environ["HF_HOME"]}))
    draft.rename(options.notes)


server = http.server.HTTPServer(("0.0.0.0", int(options.port)), Handler, options.mishap != "hangs")
if options.notes:
    leave_notes(server)
total = toy.size_t()
toy.cuda.cuMemGetInfo_v2(None, toy.ctypes.byref(total))
toy.take(options.weights, "llm_weights")
if options.mishap == "crashes":
    raise KeyError("no such layer")
while options.mishap == "hangs":
    time.sleep(1)
toy.profile(50, "llm_activations")
toy.free_mib()
cache_mib = int(options.gpu_memory_utilization * total.value / toy.MIB - options.weights)
toy.take(cache_mib, "kv_cache")
print(f"GPU KV cache size: {cache_mib * 10:,} tokens", flush=True)
server.serve_forever()
