"""What the tests ask of `vllm serve`. A run leaves all that checks.py reads in one folder."""

import json
import re
from collections.abc import Callable
from datetime import datetime, timezone
from typing import NamedTuple

from tests.engines.vllm import models
from tests.engines.vllm.server import Server

SMALL_IMAGE, LARGE_IMAGE = (1280, 720), (4000, 3000)
TIME_FORMAT = "%Y-%m-%dT%H:%M:%S.%fZ"
EAGER = ("--enforce-eager",)
MEMORY_LINES = re.compile(
    r"Model loading took|Memory profiling takes|Available KV cache|Extended KV cache"
    r"|Graph capturing finished|Sleep mode freed|OutOfMemoryError: "
)


def _now():
    return datetime.now(timezone.utc).strftime(TIME_FORMAT)


def ask_about_an_image(server):
    return {"reply": server.ask(SMALL_IMAGE)}


def ask_about_text(server):
    return {"reply": server.ask()}


def ask_too_much(server):
    return {"reply": server.ask(SMALL_IMAGE), "large_reply": server.ask(LARGE_IMAGE)}


def sleep_and_wake(server):
    server.post("/sleep?level=1")
    asleep = _now()
    server.post("/wake_up")
    return {"asleep": asleep, "awake": _now(), **ask_about_an_image(server)}


class Scenario(NamedTuple):
    model: models.Model = models.qwen2_vl()
    flags: tuple = EAGER
    env: dict = {}
    ranks: int = 1
    gpu: str = "24GiB"
    client: Callable = ask_about_an_image

    def run(self, version, name):
        """Returns a folder with traces/, vLLM's lines on memory, and what the client saw."""
        flags = [*self.flags, "--tensor-parallel-size", self.ranks]
        gpus = ",".join([self.gpu] * self.ranks)
        env = {"VLLM_LOGGING_LEVEL": "DEBUG", **self.env}  # for the profile's figures
        with Server(version, f"{version}-{name}", self.model, flags, gpus=gpus, env=env) as server:
            seen = {"ready": _now(), **self.client(server)}
        lines = filter(MEMORY_LINES.search, server.run.stderr.splitlines(keepends=True))
        (server.folder / "vllm.log").write_text(re.sub(r"\x1b\[[\d;]*m", "", "".join(lines)))
        (server.folder / "client.json").write_text(json.dumps(seen, indent=2) + "\n")
        return server.folder


def _allocator(setting):
    return {"PYTORCH_CUDA_ALLOC_CONF": setting}


SCENARIOS = {
    "eager": Scenario(),
    "two-ranks": Scenario(ranks=2),
    "out-of-memory": Scenario(
        flags=(*EAGER, "--skip-mm-profiling", "--gpu-memory-utilization", "0.95"),
        ranks=2,
        gpu="8GiB",
        client=ask_too_much,
    ),
    "graphs": Scenario(flags=()),
    "internvl-expandable": Scenario(models.internvl(), env=_allocator("expandable_segments:True")),
    "llava-async": Scenario(models.llava(), env=_allocator("backend:cudaMallocAsync")),
    "gemma3-sleep": Scenario(
        models.gemma3(),
        flags=(*EAGER, "--enable-sleep-mode"),
        env={"VLLM_SERVER_DEV_MODE": 1},
        client=sleep_and_wake,
    ),
    "transformers-backend": Scenario(flags=(*EAGER, "--model-impl", "transformers")),
    "text": Scenario(models.qwen2(), client=ask_about_text),
}
