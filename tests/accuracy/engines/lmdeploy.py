"""Troubles of `lmdeploy serve api_server`. Its fraction is of what the weights leave."""

from tests.accuracy.engines import case, models
from tests.accuracy.engines.case import Case, Request, sometimes, typed, with_room
from tests.engines.lmdeploy import scenarios
from tests.engines.serving import ask

NAME, READY = "lmdeploy", scenarios.TurboMind.READY
COMPLAINT = "out of memory|No enough gpu memory"
MODELS = models.STORED
FRACTION = "--cache-max-entry-count"
PYTORCH = ("--backend", "pytorch")


def command():
    programs, env = scenarios.prepare()
    words = [programs / "python", programs / "lmdeploy", "serve", "api_server", ask.MODEL]
    words += ["--server-name", ask.HOST, "--server-port", ask.PORT]
    return words, env


def _backend(rng):
    """TurboMind is the default. The other warms up with a pass for each power of two."""
    return sometimes(rng, 0.3, *PYTORCH, "--eager-mode", *typed(rng, "--max-batch-size", 4))


def _leaving(rng, room_gib, left_gib):
    return typed(rng, FRACTION, round(1 - left_gib / room_gib, 3))


def weights(rng):
    """It cannot offload, so only a second GPU helps."""
    model, card, _ = with_room(rng, MODELS, -4, -0.1)
    return Case(model, (card, card), _backend(rng))


def no_headroom(rng):
    model, card, room = with_room(rng, MODELS, 4, 34)
    flags = _leaving(rng, room, rng.uniform(0.1, 0.6))
    return Case(model, (card,), flags, heavy=Request(tokens=rng.randint(4000, 7000)))


def image(rng):
    model, card, room = with_room(rng, models.of_any_size(MODELS), 6, 34)
    heavy = Request((rng.choice([(3840, 2160), (4032, 3024), (3508, 2480)]),) * rng.choice([1, 2]))
    flags = _leaving(rng, room, 1.2 + model.encoding_gib(heavy.images[:1]) * rng.uniform(0, 0.3))
    return Case(model, (card,), flags, heavy=heavy)


def batch(rng):
    model, card, room = with_room(rng, models.of_long_context(MODELS), 6, 12)
    flags = typed(rng, "--max-prefill-token-num", rng.choice([32768, 65536]))
    flags += _leaving(rng, room, rng.uniform(1.2, 2.4))
    return Case(model, (card,), flags, heavy=Request(tokens=rng.randint(20000, 30000)))


def graphs(rng):
    """Only its PyTorch engine captures any."""
    model, card, room = with_room(rng, MODELS, 6, 34)
    flags = (*PYTORCH, "--max-prefill-token-num", 512, *typed(rng, "--max-batch-size", 256))
    return Case(model, (card,), (*flags, *_leaving(rng, room, rng.uniform(0.02, 0.1))))


def neighbour(rng):
    model, card, room = with_room(rng, MODELS, 7, 66)
    held_mib = round(1024 * (room + rng.uniform(-1, 6)))
    return Case(model, (card,), _backend(rng), neighbour_mib=held_mib)


DRAWS = {
    case.WEIGHTS: weights,
    case.HEADROOM: no_headroom,
    case.IMAGE: image,
    case.BATCH: batch,
    case.GRAPHS: graphs,
    case.NEIGHBOUR: neighbour,
}
