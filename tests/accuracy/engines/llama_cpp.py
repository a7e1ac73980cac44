"""Troubles of llama-server."""

import functools

from tests.accuracy.engines import case
from tests.accuracy.engines.case import Case, Model, Request, sometimes, with_room
from tests.engines import simulate
from tests.engines.llama_cpp import case as engine
from tests.engines.llama_cpp import gguf, llm, qwen2_vl
from tests.engines.serving import ask
from tests.support import GIB, KIB, TRACER

NAME, READY = "llama.cpp", "server is listening on"
COMPLAINT = "out of memory"
TOWER_GIB, WARM_UP_GIB, BUFFER_GIB = 1.26, 0.26, 0.3
SHORT = (4096, 8192, 16384)
CACHE_BITS = {"f16": 16, "q8_0": 8.5, "q4_0": 4.5}


@functools.cache
def command():
    programs, env = engine.installed()
    lazy = simulate.HOME / "guard.so"
    words = [programs / "llama-server", "-m", f"{ask.MODEL}/llm.gguf", "--offline", "--threads", 1]
    return [*words, "--host", ask.HOST, "--port", ask.PORT], env | {
        "LD_PRELOAD": f"{TRACER}:{lazy}"
    }


def _model(name, shape, has_tower=False):
    def write(folder):
        folder.mkdir()
        shape.write(folder / "llm.gguf")
        if has_tower:
            qwen2_vl.write_projector(folder / "mmproj.gguf")

    on_gpu = [tensor for name, tensor in shape.tensors().items() if name != "token_embd.weight"]
    weights_gib = sum(gguf.size_bytes(*tensor) for tensor in on_gpu) / GIB + has_tower * TOWER_GIB
    token_kib = 4 * shape.layers * shape.kv_width / KIB
    flags = ("--mmproj", f"{ask.MODEL}/mmproj.gguf") * has_tower
    sizes = weights_gib, token_kib, shape.context, shape.mlp, 14 * has_tower
    return Model(name, write, *sizes, has_tower, flags)


VISION = (
    _model("Qwen2-VL-7B Q4_0", qwen2_vl.WHOLE, True),
    _model("Qwen2-VL-7B Q8_0", qwen2_vl.WHOLE._replace(kind=gguf.Q8_0), True),
)
TEXT = (
    _model("Llama-3.1-8B Q4_0", llm.LLAMA_3_1_8B),
    _model("Llama-3.1-8B Q8_0", llm.LLAMA_3_1_8B._replace(kind=gguf.Q8_0)),
    _model("Qwen2.5-14B Q4_0", llm.QWEN2_5_14B),
)
MODELS = VISION + TEXT


def _case(rng, model, cards, settings, **others):
    """Gives the settings as flags, or as variables as a container's file would."""
    settings = {"-ngl --n-gpu-layers N_GPU_LAYERS": rng.choice([99, 999])} | settings
    if rng.random() < 0.5:
        settings["-fit --fit FIT"] = "off"
    flags, env, uses_variables = [], {}, rng.random() < 0.25
    for names, value in settings.items():
        *spellings, variable = names.split()
        if uses_variables:
            env[f"LLAMA_ARG_{variable}"] = value
        else:
            flags += [rng.choice(spellings), value]
    return Case(model, cards, tuple(flags), env, **others)


CONTEXT, FLASH = "-c --ctx-size CTX_SIZE", "-fa --flash-attn FLASH_ATTN"


def _cache(rng):
    """Settings for the cache, and its size beside one of 16 bits."""
    kind = rng.choice(["f16", "f16", "q8_0", "q4_0"])
    if kind == "f16":
        return rng.choice([{}, {FLASH: "on"}, {FLASH: "off"}]), 1
    types = {"-ctk --cache-type-k CACHE_TYPE_K": kind, "-ctv --cache-type-v CACHE_TYPE_V": kind}
    return types, CACHE_BITS[kind] / 16


def filling(model, cache_gib, step=256):
    return int(cache_gib / model.cache_gib(step)) * step


def weights(rng):
    model, card, _ = with_room(rng, MODELS, -4, 0)
    return _case(rng, model, (card,), {CONTEXT: rng.choice(SHORT)} | _cache(rng)[0])


def context(rng):
    """With no length given and no fitting, it takes the one that the model was trained for."""
    settings, share = _cache(rng)
    if rng.random() < 0.3:
        model, card = case.pair(
            rng, TEXT, lambda m, gib: 1.5 < gib - m.weights_gib < share * m.cache_gib(m.max_tokens)
        )
        return _case(rng, model, (card,), settings | {"-fit --fit FIT": "off"})
    model, card, room = with_room(rng, MODELS, 1.2, 12)
    tokens = filling(model, room * rng.uniform(1.2, 3) / share, 4096)
    settings |= {"-np --parallel N_PARALLEL": rng.choice([2, 4])} if rng.random() < 0.3 else {}
    return _case(rng, model, (card,), settings | {CONTEXT: tokens})


def no_headroom(rng):
    """The cache fits. The compute buffer, or the projector, comes after it."""
    if rng.random() < 0.25:  # left to fit itself, it leaves 1 GiB for a projector of 1.3
        model, card, _ = with_room(rng, VISION, -3, 1.8)
        return Case(model, (card,), sometimes(rng, 0.5, "-c", 32768))
    settings, share = _cache(rng)
    model, card, room = with_room(rng, MODELS, 1.2, 12)
    left_gib = rng.uniform(-1.0 if model.has_tower else 0.05, 0.25)
    tokens = filling(model, (room - left_gib) / share)
    return _case(rng, model, (card,), settings | {CONTEXT: tokens})


def image(rng):
    """It warms up with 2,116 tokens, and takes images of up to 4,096 by default."""
    model, card, room = with_room(rng, VISION, 2, 6)
    heavy = Request((rng.choice([(3840, 2160), (4032, 3024), (3508, 2480)]),))
    limit = rng.choice([{}, {"--image-max-tokens IMAGE_MAX_TOKENS": 16384}])
    left_gib = rng.uniform(0.3, 0.6) if limit else rng.uniform(0.15, 0.25)
    tokens = filling(model, room - BUFFER_GIB - WARM_UP_GIB - left_gib)
    return _case(rng, model, (card,), limit | {CONTEXT: tokens}, heavy=heavy)


def batch(rng):
    """The buffer has room for the logits of a whole batch."""
    tokens = rng.choice([4096, 8192, 16384])
    model, card = case.pair(
        rng, MODELS, lambda m, gib: 1.2 < gib - m.weights_gib - m.cache_gib(16384) < tokens / 2100
    )
    settings = {CONTEXT: 16384, "-b --batch-size BATCH": tokens, "-ub --ubatch-size UBATCH": tokens}
    return _case(rng, model, (card,), settings, heavy=Request(tokens=3000))


def neighbour(rng):
    tokens = rng.choice(SHORT)
    model, card = case.pair(
        rng, MODELS, lambda m, gib: 2 < gib - m.weights_gib - m.cache_gib(tokens) < 16
    )
    need_gib = model.weights_gib + model.cache_gib(tokens)
    held_mib = card - 600 - round(1024 * need_gib * rng.uniform(0.3, 1))
    return _case(rng, model, (card,), {CONTEXT: tokens}, neighbour_mib=held_mib)


def split(rng):
    """The layers are dealt out evenly, and then the projector goes to the first GPU."""
    count, model, card = rng.choice([2, 3]), rng.choice(VISION), rng.choice([6144, 8188, 12282])
    left_gib = BUFFER_GIB + rng.uniform(0.9, 1.3)
    spread_gib = count * (case.gib(card) - case.CONTEXT_GIB - left_gib)
    tokens = filling(model, spread_gib - (model.weights_gib - TOWER_GIB))
    return _case(rng, model, (card,) * count, {CONTEXT: tokens})


DRAWS = {
    case.WEIGHTS: weights,
    case.BUDGET: context,
    case.HEADROOM: no_headroom,
    case.IMAGE: image,
    case.BATCH: batch,
    case.NEIGHBOUR: neighbour,
    case.SPLIT: split,
}
