"""Starts an unmodified `vllm serve` under the tracer on the simulated GPU, and talks to it."""

import base64
import functools
import json
import shutil
import signal
import socket
import struct
import time
import urllib.error
import urllib.request
import zlib
from pathlib import Path

from tests.engines import harness, install
from tests.engines.pytorch import simulate
from tests.support import Run, analyze

HERE = Path(__file__).parent
OLD, NEW = "0.10.2", "0.35.0"
HOST = "127.0.0.1"
OFFLINE = {
    "VLLM_NO_USAGE_STATS": 1,
    "VLLM_HOST_IP": HOST,
    "HF_HUB_OFFLINE": 1,
    "GLOO_SOCKET_IFNAME": "lo",
}


@functools.cache
def prepare(version):
    """Returns the `vllm` command and its environment."""
    venv = install.from_pypi(f"vllm-{version}", HERE / f"requirements-{version}.txt")
    env = simulate.environment(venv, harness.folder_of("vllm") / f"lib-{version}")
    caches = install.CACHE / f"vllm-{version}.compiled"
    return [venv / "bin" / "python", venv / "bin" / "vllm"], {
        **env,
        **OFFLINE,
        "TRITON_CACHE_DIR": caches / "triton",
        "VLLM_CACHE_ROOT": caches / "vllm",
        "HF_HOME": caches / "huggingface",
        "FLASHINFER_WORKSPACE_BASE": caches,
        "VLLM_USE_FLASHINFER_SAMPLER": 0,  # nvcc would take minutes to build kernels that never run
    }


def _black_png(width, height):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    rows = zlib.compress(bytes((1 + 3 * width) * height))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )


def _free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


class Server:
    """Runs in build/engines/vllm/NAME. As a context, it is ready inside and has ended after."""

    def __init__(self, version, name, model, flags, *, gpus, env=None):
        vllm, settings = prepare(version)
        self.folder = harness.folder_of("vllm") / name
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        model.write(self.folder / "model")
        self._port = _free_port()
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        command = [*vllm, "serve", "model", "--load-format", "dummy", *model.flags, *flags]
        command += ["--host", HOST, "--port", self._port]
        # vLLM logs to its standard output, and would fill a pipe that nobody reads meanwhile.
        settings = {**settings, "VLLM_LOGGING_STREAM": "ext://sys.stderr", **(env or {})}
        self.run = Run(command, self.folder, gpus=gpus, env=settings)

    def __enter__(self):
        try:
            self._wait_until_ready()
        except BaseException:
            self.run.kill()
            raise
        return self

    def __exit__(self, *_):
        try:
            self.run.child.send_signal(signal.SIGINT)
            self.run.finish()
        finally:
            self.run.kill()
        (self.folder / "report.txt").write_text(analyze("report", self.run.folder).stdout)

    def _wait_until_ready(self):
        deadline = time.monotonic() + harness.PATIENCE_S
        while "Application startup complete" not in self.run.stderr:
            if self.run.child.poll() is not None or time.monotonic() > deadline:
                raise AssertionError(f"vLLM did not start:\n{self.run.stderr[-20000:]}")
            time.sleep(0.5)

    def post(self, path, body=None):
        """Returns the status and the text of the reply."""
        request = urllib.request.Request(
            f"http://{HOST}:{self._port}{path}",
            data=json.dumps(body or {}).encode(),
            headers={"Content-Type": "application/json"},
        )
        try:
            reply = self._opener.open(request, timeout=harness.PATIENCE_S)
        except urllib.error.HTTPError as error:
            reply = error
        with reply:
            return reply.status, reply.read().decode()

    def ask(self, image_size=None, tokens=4):
        """Asks for `tokens` tokens about a black image of (width, height), or about no image."""
        content = [{"type": "text", "text": "Describe it."}]
        if image_size:
            png = base64.b64encode(_black_png(*image_size)).decode()
            url = {"url": f"data:image/png;base64,{png}"}
            content.insert(0, {"type": "image_url", "image_url": url})
        messages = [{"role": "user", "content": content}]
        body = {"model": "model", "messages": messages, "max_tokens": tokens, "temperature": 0}
        return self.post("/v1/chat/completions", body)
