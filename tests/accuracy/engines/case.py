"""One server in trouble: its model, its GPUs, its command and what its clients ask."""

import dataclasses
from collections.abc import Callable

from tests.support import GIB, MIB

# Every draw is one that some flags would cure, or the neighbour's removal.
WEIGHTS, BUDGET, HEADROOM, IMAGE = "weights", "budget", "no-headroom", "image"
BATCH, GRAPHS, NEIGHBOUR, SPLIT = "batch", "graphs", "neighbour", "split"

# What nvidia-smi gives for cards of 4 to 80 GB.
CARDS_MIB = (4096, 6144, 8188, 10240, 11264, 12282, 15360, 16376, 20475, 23028, 24564, 32607)
CARDS_MIB += (40960, 46068, 49140, 81559)
CONTEXT_GIB = 0.3  # of CUDA, on the simulated GPU


@dataclasses.dataclass(frozen=True)
class Model:
    """A whole model. The sizes only steer the draws: no score depends on them."""

    name: str
    write: Callable  # fills the new folder that it is given
    weights_gib: float
    token_kib: float  # of KV cache
    max_tokens: int
    mlp_width: int
    patch_pixels: int = 0  # the side of a patch, if it takes images at their own size
    has_tower: bool = False
    flags: tuple = ()

    def cache_gib(self, tokens):
        return tokens * self.token_kib / MIB

    def prefill_gib(self, tokens):
        """An MLP's two halves and their product, at 16 bits."""
        return tokens * 3 * self.mlp_width * 2 / GIB

    def encoding_gib(self, images):
        """About what a ViT of 1,200 channels needs at once."""
        return sum(width * height for width, height in images) / self.patch_pixels**2 * 32e3 / GIB


@dataclasses.dataclass(frozen=True)
class Request:
    images: tuple = ()  # (width, height) of each
    tokens: int = 40  # of text. llama.cpp leaves fewer than 32 to the CPU, which takes a minute.
    options: dict = dataclasses.field(default_factory=dict)

    def __str__(self):
        images = [f"{width}x{height}" for width, height in self.images]
        return " ".join([*images, f"{self.tokens} tokens", *self.options])


@dataclasses.dataclass(frozen=True)
class Case:
    """An ordinary request comes first, and then the `heavy` one if there is one."""

    model: Model
    gpus_mib: tuple
    flags: tuple = ()
    env: dict = dataclasses.field(default_factory=dict)
    heavy: Request | None = None
    neighbour_mib: int = 0  # on the first GPU

    @property
    def requests(self):
        ordinary = Request(((640, 480),) if self.model.has_tower else ())
        return [ordinary, self.heavy] if self.heavy else [ordinary]

    def __str__(self):
        words = [*(f"{name}={value}" for name, value in self.env.items()), *map(str, self.flags)]
        parts = [f"{self.model.name} on {'+'.join(map(str, self.gpus_mib))} MiB", " ".join(words)]
        parts += [f"beside {self.neighbour_mib} MiB"] * bool(self.neighbour_mib)
        parts += [f"asked {self.heavy}"] * bool(self.heavy)
        return "; ".join(filter(None, parts))


def gib(size_mib):
    return size_mib * MIB / GIB


def pair(rng, models, is_suitable):
    """A model and a card, for which `is_suitable(model, card_gib)`."""
    cards = {m: [card for card in CARDS_MIB if is_suitable(m, gib(card))] for m in models}
    model = rng.choice([model for model in models if cards[model]])
    return model, rng.choice(cards[model])


def with_room(rng, models, least_gib, most_gib):
    """A model, a card on which its weights leave that much, and how much they leave."""

    def room_gib(model, card_gib):
        return card_gib - model.weights_gib - CONTEXT_GIB

    model, card = pair(rng, models, lambda *both: least_gib <= room_gib(*both) <= most_gib)
    return model, card, room_gib(model, gib(card))


def typed(rng, names, value):
    """A flag under one of its names, with a space or an equals sign."""
    name = rng.choice(names.split())
    return (f"{name}={value}",) if rng.random() < 0.25 else (name, value)


def sometimes(rng, chance, *words):
    return words if rng.random() < chance else ()


def photos(rng):
    """One large picture, or several of a screen's size."""
    if rng.random() < 0.6:
        return (rng.choice([(3840, 2160), (4032, 3024), (3508, 2480), (3000, 3000)]),)
    return (rng.choice([(1920, 1080), (2048, 1536)]),) * rng.randint(4, 6)
