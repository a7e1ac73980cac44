"""Troubles of `sglang serve`. Its fraction is of what is free before the weights load."""

from tests.accuracy.engines import case, models
from tests.accuracy.engines.case import Case, Request, sometimes, typed, with_room
from tests.engines.sglang import scenarios

NAME, READY = "sglang", scenarios.SGLang.READY
COMPLAINT = "out of memory|leave no GPU memory|Not enough memory|Not enough GPU memory"
MODELS = models.ALL
FRACTION = "--mem-fraction-static"
NO_PREFILL_GRAPHS = ("--cuda-graph-backend-prefill", "disabled")
EAGER = (*NO_PREFILL_GRAPHS, "--cuda-graph-backend-decode", "disabled")

command = scenarios.serve_command


def _habits(rng):
    """Each graph costs a pass through the model, so there are few or none."""
    few = (*NO_PREFILL_GRAPHS, *typed(rng, "--cuda-graph-max-bs-decode", rng.choice([2, 4])))
    return (*rng.choice([EAGER, few]), *sometimes(rng, 0.3, "--max-running-requests", 64))


def _leaving(rng, card, left_gib):
    return typed(rng, FRACTION, round(1 - left_gib / (case.gib(card) - case.CONTEXT_GIB), 3))


def weights(rng):
    model, card, _ = with_room(rng, MODELS, -4.5, -0.1)
    return Case(model, (card,) * rng.choice([1, 2]), _habits(rng))


def budget(rng):
    model, card, _ = with_room(rng, MODELS, 3, 26)
    fraction = round(model.weights_gib / case.gib(card) * rng.uniform(0.6, 0.98), 2)
    return Case(model, (card,), (*_habits(rng), *typed(rng, FRACTION, fraction)))


def no_headroom(rng):
    model, card, _ = with_room(rng, MODELS, 4, 34)
    flags = (*_habits(rng), *_leaving(rng, card, rng.uniform(0.1, 0.35)))
    return Case(model, (card,), flags, heavy=Request(tokens=rng.randint(4000, 7000)))


def image(rng):
    model, card, _ = with_room(rng, models.of_any_size(MODELS), 6, 34)
    images = case.photos(rng)
    left_gib = 0.5 + model.encoding_gib(images) * rng.uniform(0.3, 0.6)
    flags = (*_habits(rng), *_leaving(rng, card, left_gib))
    return Case(model, (card,), flags, heavy=Request(images))


def batch(rng):
    model, card, _ = with_room(rng, models.of_long_context(MODELS), 7, 34)
    tokens = rng.randint(20000, 30000)
    left_gib = 0.4 + model.prefill_gib(tokens) * rng.uniform(0.4, 0.8)
    flags = (*_habits(rng), *typed(rng, "--chunked-prefill-size", rng.choice([32768, 65536])))
    return Case(
        model, (card,), (*flags, *_leaving(rng, card, left_gib)), heavy=Request(tokens=tokens)
    )


def graphs(rng):
    """A graph keeps the logits of its batch."""
    model, card, _ = with_room(rng, MODELS, 6, 34)
    flags = (*NO_PREFILL_GRAPHS, "--cuda-graph-bs-decode", 1, 16, rng.choice([512, 1024]))
    return Case(model, (card,), (*flags, *_leaving(rng, card, rng.uniform(0.5, 0.9))))


def neighbour(rng):
    model, card, room = with_room(rng, MODELS, 6, 66)
    held_mib = round(1024 * (room + rng.uniform(-1.5, 6)))
    return Case(model, (card,), _habits(rng), neighbour_mib=held_mib)


DRAWS = {
    case.WEIGHTS: weights,
    case.BUDGET: budget,
    case.HEADROOM: no_headroom,
    case.IMAGE: image,
    case.BATCH: batch,
    case.GRAPHS: graphs,
    case.NEIGHBOUR: neighbour,
}
