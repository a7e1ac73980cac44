"""Replays the figures of a failure that today's vLLM no longer has, through the real tracer.

usage: tests/engines/record.sh examples
"""

import sys
from pathlib import Path

from tests.engines import harness, recording
from tests.support import ROOT

SCRIPT = """\
from toy import *
take(1289, "vision_weights"); take(14580, "llm_weights")
profile(400, "llm_activations"); take(free_mib() - 462, "kv_cache")
serve(440, "vision_activations"); serve(44, "vision_activations")
"""

if __name__ == "__main__":
    folder = ROOT / "tests" / "report"
    env = {"PYTHONPATH": folder, "VLMTRACE_RULES": folder / "toy.rules"}
    script = harness.folder_of("examples") / "replay.py"
    script.write_text(f"exec(compile({SCRIPT!r}, '/replay/vllm/worker/worker.py', 'exec'))\n")
    run = harness.run_engine(
        "examples", "a100-true", [sys.executable, script], gpus="40335MiB", env=env
    )
    recording.keep(run, Path(__file__).parent / "recorded" / "a100-true", "out of memory")
