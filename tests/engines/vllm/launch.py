"""Runs `vllm serve` once on simulated GPUs, and leaves its traces, log and report in a folder.

    python3 -m tests.engines.vllm.launch MODEL FOLDER --gpus 24GiB,24GiB --ask image:4000x3000 \\
        -- --enforce-eager -tp 2

Each step of --ask is one of these. `+` joins several into one request.

    image:WxH[xCOUNT]  video:WxHxFRAMES  audio:SECONDS  text:TOKENS
    transcribe:SECONDS  what Whisper takes
    call:METHOD         of every worker, given VLLM_SERVER_DEV_MODE=1
    neighbour:MIB       another process takes this much of the first GPU, and keeps it;
                        or, if MIB is negative, all but that much of what is free
"""

import argparse
import contextlib
import json
import shutil
import sys
from datetime import datetime, timezone
from pathlib import Path

from tests.engines import faults
from tests.engines.vllm.server import NEW, Server, audio, image, video
from tests.engines.vllm.whole_models import MODELS
from tests.support import analyze

TIME_FORMAT = "%Y-%m-%dT%H:%M:%S.%fZ"
# vLLM's own setting: its engine then need not import all that the server just has.
ONE_INTERPRETER = {"VLLM_WORKER_MULTIPROC_METHOD": "fork", "OMP_NUM_THREADS": 1}
CONTENT = {
    "image": lambda width, height, count=1: [image(width, height) for _ in range(count)],
    "video": lambda width, height, frames: [video(width, height, frames)],
    "audio": lambda seconds: [audio(seconds)],
    "text": lambda tokens: [{"type": "text", "text": "a" * tokens}],
}


def now():
    return datetime.now(timezone.utc).strftime(TIME_FORMAT)


def _parse(item):
    kind, _, sizes = item.partition(":")
    return kind, [int(size) for size in sizes.split("x")]


def send(server, step):
    """Makes the request that a step describes. Returns the status and the text of the reply."""
    if step.startswith("call:"):
        return server.post("/collective_rpc", {"method": step.removeprefix("call:")})
    items = [_parse(item) for item in step.split("+")]
    if items[0][0] == "transcribe":
        return server.transcribe(*items[0][1])
    return server.ask(*(part for kind, sizes in items for part in CONTENT[kind](*sizes)))


def serve(model, folder, flags=(), *, gpus="24GiB", steps=(), neighbour_mib=0, **options):
    """Empties `folder`, and leaves in it traces/, stderr, report.txt and client.json.

    Returns what that last holds: `ready`, a time or None, and `replies`, a [status, text] for each
    request. `neighbour_mib` is taken before vLLM starts. The options are `version`, `env`, and
    `files`, which are texts by their names in the folder that vLLM starts in.
    """
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    model.write(folder / "model")
    for name, text in options.get("files", {}).items():
        (folder / name).write_text(text)
    with contextlib.ExitStack() as neighbours:
        shared = neighbours.enter_context(faults.neighbour(neighbour_mib, gpus))
        books = shared.get("SIM_BOOKS", folder / "books")
        env = ONE_INTERPRETER | options.get("env", {}) | shared
        version = options.get("version", NEW)
        with Server(version, folder, [*model.flags, *flags], gpus=gpus, env=env) as server:
            seen = {"ready": now() if server.starts() else None, "replies": []}
            for step in steps if seen["ready"] else ():
                if step.startswith("neighbour:"):
                    neighbours.enter_context(faults.neighbour(*_parse(step)[1], gpus, books))
                else:
                    seen["replies"].append(send(server, step))
                    if seen["replies"][-1][0] >= 500:
                        break
    (folder / "client.json").write_text(json.dumps(seen, indent=2) + "\n")
    (folder / "report.txt").write_text(analyze("report", folder / "traces").stdout)
    return seen


def main(words):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--gpus", default="24GiB", help="their sizes, with commas")
    parser.add_argument("--ask", nargs="+", default=[], metavar="STEP", dest="steps")
    parser.add_argument("--neighbour-mib", type=int, default=0, help="taken before vLLM starts")
    parser.add_argument("--env", nargs="+", default=[], metavar="NAME=VALUE")
    parser.add_argument("--version", default=NEW)
    end = words.index("--") if "--" in words else len(words)
    given = vars(parser.parse_args(words[:end]))
    model, folder = MODELS[given.pop("model")], given.pop("folder").resolve()
    if any(folder.glob("*")) and not (folder / "model" / "config.json").exists():
        parser.error(f"{folder} would be emptied, and holds no earlier run")
    given["env"] = dict(setting.split("=", 1) for setting in given["env"])
    seen = serve(model, folder, words[end + 1 :], **given)
    print("ready" if seen["ready"] else "did not start", *(reply[0] for reply in seen["replies"]))


if __name__ == "__main__":
    main(sys.argv[1:])
