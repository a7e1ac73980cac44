"""Draws a healthy server with little to spare, and starts it.

Each draw gives a description, and a context in which a function says whether a request is answered.
"""

import contextlib
import functools
import shutil
from pathlib import Path

from tests.accuracy import habits, starting
from tests.accuracy.engines import llama_cpp, models, running, vllm
from tests.accuracy.engines.case import CONTEXT_GIB, Case, sometimes, with_room
from tests.engines.serving import ask
from tests.engines.transformers import qwen2_vl
from tests.support import TRACER

ANSWER = Path(__file__).with_name("answer.py")


@contextlib.contextmanager
def _with_model(write, folder):
    write(folder / ask.MODEL)
    try:
        yield
    finally:
        shutil.rmtree(folder / ask.MODEL)  # its holes fill the page cache


@contextlib.contextmanager
def serving(engine, case, folder):
    with _with_model(case.model.write, folder), running.launched(engine, case, folder) as run:
        is_up = running.starts(engine, run)
        yield lambda request: is_up and not running.refusal_of(run, request)


def draw_vllm(rng):
    """The cache has a size of its own, or takes what a start-up with no image leaves."""
    model, card, room = with_room(rng, [models.QWEN2_5_VL_7B], 6, 34)
    flags = (vllm.EAGER, "--max-model-len", 32768, "--skip-mm-profiling")
    if rng.random() < 0.6:
        flags += vllm.leaving(rng, room, rng.uniform(1.2, 2.6))
    else:
        flags += ("--gpu-memory-utilization", round(1 - rng.uniform(0.7, 2) * 1024 / card, 3))
    env = dict(sometimes(rng, 0.3, *habits.EXPANDABLE.items()))
    case = Case(model, (card,), flags, env)
    return str(case), functools.partial(serving, vllm, case)


def draw_llama_cpp(rng):
    model, card, room = with_room(rng, llama_cpp.VISION, 3, 7)
    flash = rng.choice(["on", "on", "off"])
    left_gib = rng.uniform(0.8, 1.8) if flash == "on" else rng.uniform(7, 12)
    card += 0 if flash == "on" else 12288
    room += 0 if flash == "on" else 12
    used_gib = llama_cpp.BUFFER_GIB + llama_cpp.WARM_UP_GIB + left_gib
    tokens = llama_cpp.filling(model, room - used_gib)
    flags = ("-ngl", 99, "--fit", "off", "-c", tokens, "-fa", flash, "--image-max-tokens", 32768)
    case = Case(model, (card,), flags)
    return str(case), functools.partial(serving, llama_cpp, case)


def _write_qwen2_vl(folder):
    folder.mkdir()
    qwen2_vl.write_checkpoint(folder)


def draw_transformers(rng):
    name, write, weights_gib = rng.choice(
        [(m.name, m.write, m.weights_gib) for m in (models.QWEN2_5_VL_7B, models.QWEN2_7B)]
        + [("Qwen2-VL-7B", _write_qwen2_vl, 15.5)] * 2
    )
    attention = rng.choice(["sdpa", "sdpa", "eager"])
    card_mib = round(1024 * (weights_gib + CONTEXT_GIB + rng.uniform(1, 4)))
    env = {"SIM_GPUS": f"{card_mib}MiB", **dict(sometimes(rng, 0.3, *habits.EXPANDABLE.items()))}

    @contextlib.contextmanager
    def start(folder):
        words = [ANSWER, ask.MODEL, attention]
        with (
            _with_model(write, folder),
            starting.python_directly(words, folder, env, TRACER) as own,
        ):

            def is_answered(request):
                image = request.images[0] if request.images and "VL" in name else (0, 0)
                print(
                    *image,
                    request.tokens if any(image) else max(request.tokens, 600),
                    file=own.stdin,
                    flush=True,
                )
                return own.stdout.readline() == "True\n"

            yield is_answered

    return f"{name} on {card_mib} MiB; {attention} {' '.join(list(env)[1:])}", start


DRAWS = {"vllm": draw_vllm, "transformers": draw_transformers, "llama.cpp": draw_llama_cpp}
