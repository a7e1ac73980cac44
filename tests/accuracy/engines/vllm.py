"""Troubles of `vllm serve`. Its fraction is of the whole GPU, and its cache must hold a context."""

from tests.accuracy.engines import case, models
from tests.accuracy.engines.case import Case, Request, sometimes, typed, with_room
from tests.engines.serving import ask
from tests.engines.vllm import server
from tests.support import GIB

NAME, READY = "vllm", "Application startup complete"
COMPLAINT = (
    "out of memory|No available memory for the cache|larger than the available KV cache"
    "|Free memory on device|exceeds available Mamba cache blocks"
)
MODELS = models.ALL
FRACTION = "--gpu-memory-utilization --gpu_memory_utilization --gpu-memory-util"
LENGTH = "--max-model-len --max_model_len"
CACHE_BYTES = "--kv-cache-memory-bytes --kv-cache-memory"
EAGER = "--enforce-eager"


def command():
    programs, env = server.prepare(server.NEW)
    words = [programs / "python", programs / "vllm", "serve", ask.MODEL, "--load-format=dummy"]
    return [*words, "--host", ask.HOST, "--port", ask.PORT], env | {"VLLM_LOGGING_LEVEL": "INFO"}


def _short(rng, model):
    return (EAGER, *typed(rng, LENGTH, min(model.max_tokens, rng.choice([8192, 16384]))))


def leaving(rng, room_gib, left_gib):
    return typed(rng, CACHE_BYTES, round((room_gib - left_gib) * 100) * GIB // 100)


def weights(rng):
    model, card, _ = with_room(rng, MODELS, -4.5, -0.1)
    return Case(model, (card,) * rng.choice([1, 1, 2]), _short(rng, model))


def budget(rng):
    """Either the fraction is too low, or the context too long for any."""
    if rng.random() < 0.4:
        model, card, _ = with_room(rng, MODELS, 6, 26)
        fraction = round(model.weights_gib / case.gib(card) * rng.uniform(0.8, 1.03), 2)
        return Case(model, (card,), (*_short(rng, model), *typed(rng, FRACTION, fraction)))
    model, card = case.pair(
        rng, MODELS, lambda m, gib: 1.5 < gib - m.weights_gib < 1.5 + m.cache_gib(m.max_tokens)
    )
    flags = sometimes(rng, 0.5, *typed(rng, FRACTION, rng.choice([0.85, 0.9, 0.95])))
    return Case(model, (card,), (EAGER, *flags))


def no_headroom(rng):
    model, card, room = with_room(rng, MODELS, 6, 34)
    flags = (*_short(rng, model), *leaving(rng, room, rng.uniform(0.1, 0.6)))
    return Case(model, (card,), flags, heavy=Request(tokens=rng.randint(4000, 7000)))


def image(rng):
    model, card, _ = with_room(rng, models.of_any_size(MODELS), 6, 34)
    flags = (EAGER, *typed(rng, LENGTH, 32768), "--skip-mm-profiling")
    flags += sometimes(rng, 0.5, *typed(rng, FRACTION, round(1 - 0.7 / case.gib(card), 3)))
    heavy = Request((rng.choice([(4032, 3024), (4096, 4096), (4000, 3000)]),))
    return Case(model, (card,), flags, heavy=heavy)


def batch(rng):
    """Start-up tries the largest batch. It does not try a prompt's logprobs."""
    if rng.random() < 0.4:
        model, card, _ = with_room(rng, MODELS, 7, 18)
        heavy = Request(tokens=rng.randint(4000, 7000), options={"prompt_logprobs": 1})
        flags = (*_short(rng, model), *typed(rng, FRACTION, rng.choice([0.95, 0.96, 0.97])))
        return Case(model, (card,), flags, heavy=heavy)
    tokens = rng.choice([65536, 131072])
    model, card = case.pair(
        rng, MODELS, lambda m, gib: 4 < gib - m.weights_gib < m.prefill_gib(tokens)
    )
    flags = (*_short(rng, model), *typed(rng, "--max-num-batched-tokens", tokens))
    return Case(model, (card,), flags)


def graphs(rng):
    """Compiling a whole model takes minutes, so it captures the eager one."""
    model, card, room = with_room(rng, [m for m in MODELS if not m.has_tower], 6, 34)
    config = '{"mode": 0, "cudagraph_mode": "FULL", "cudagraph_capture_sizes": [1, 4096, 8192]}'
    flags = (*typed(rng, LENGTH, 8192), "--max-num-batched-tokens", 8192)
    left_gib = 0.9 + model.prefill_gib(8192) * rng.uniform(0.8, 1.3)
    return Case(
        model, (card,), (*flags, "--compilation-config", config, *leaving(rng, room, left_gib))
    )


def neighbour(rng):
    model, card, room = with_room(rng, MODELS, 7, 66)
    flags = sometimes(rng, 0.7, *typed(rng, FRACTION, rng.choice([0.85, 0.9])))
    held_mib = round(1024 * (rng.uniform(0.2 * case.gib(card), room + 4) if flags else room + 2))
    return Case(model, (card,), (*_short(rng, model), *flags), neighbour_mib=held_mib)


DRAWS = {
    case.WEIGHTS: weights,
    case.BUDGET: budget,
    case.HEADROOM: no_headroom,
    case.IMAGE: image,
    case.BATCH: batch,
    case.GRAPHS: graphs,
    case.NEIGHBOUR: neighbour,
}
