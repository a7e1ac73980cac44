"""Narrates camera streams, a segment at a time, with a window of keys and values for each."""

import collections
from pathlib import Path

import hollow
import job
import loading
import placing
import torch
import torch.nn.functional as F
from job import cfg
from safetensors import safe_open
from torch import nn

SIDE, TILE = 384, 16


class Unit(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.n1, self.n2 = nn.LayerNorm(size), nn.LayerNorm(size)
        self.c_attn, self.c_proj = nn.Linear(size, 3 * size), nn.Linear(size, size)
        self.fc1, self.fc2 = nn.Linear(size, 4 * size), nn.Linear(4 * size, size)

    def forward(self, x, recall=None):
        q, kv = self.c_attn(self.n1(x)).tensor_split([x.size(-1)], dim=-1)
        k, v = (recall(kv) if recall else kv).chunk(2, dim=-1)
        y = F.scaled_dot_product_attention(
            *(t.unflatten(2, (-1, 128)).transpose(1, 2) for t in (q, k, v))
        )
        x = x + self.c_proj(y.transpose(1, 2).flatten(2))
        return x + self.fc2(F.gelu(self.fc1(self.n2(x)), approximate="tanh"))


class Watcher(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.tubelets, self.merge = nn.Conv2d(3, size, TILE, TILE), nn.Linear(size, cfg.width)
        self.resblocks = nn.ModuleList(Unit(size) for _ in range(cfg.tower_depth))

    def forward(self, video):
        x = self.tubelets(video.flatten(0, 1).to(loading.DTYPE)).flatten(2).mT.contiguous()
        for unit in self.resblocks:
            x = unit(x)
        return self.merge(x.mean(1)).unflatten(0, video.shape[:2])


class Teller(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(cfg.vocabulary, cfg.width)
        self.units = nn.ModuleList(Unit(cfg.width) for _ in range(cfg.depth))

    def forward(self, seen, subtitles, windows):
        for x in torch.cat([seen, self.words(subtitles)], dim=1).chunk(cfg.text_pieces, dim=1):
            for number, unit in enumerate(self.units):
                x = unit(x, windows.of_layer(number))
        return F.linear(x[:, -1], self.words.weight).argmax(-1), x


class Windows:
    """Has a slot for each stream that may connect."""

    def __init__(self):
        shape = (cfg.streams, cfg.window, 2 * cfg.width)
        self.kv = [
            torch.zeros(shape, dtype=loading.DTYPE, device=layer * len(cfg.split) // cfg.depth)
            for layer in range(cfg.depth)
        ]

    def of_layer(self, number):
        def recall(new):
            store = self.kv[number]
            slots = torch.arange(len(new), device=store.device) % len(store)
            joined = torch.cat([store[slots].to(new.device), new], dim=1)
            store[slots] = joined[:, -cfg.window :].detach().to(store.device)
            return joined

        return recall


def open_model():
    def parts():
        return nn.ModuleDict({"video": Watcher(cfg.tower_width), "text": Teller()})

    file, net = Path("narrator.safetensors"), loading.construct(parts, "meta", loading.DTYPE)
    hollow.write_checkpoint(file, net.state_dict())
    net.eval().requires_grad_(cfg.guard != "frozen")
    if not placing.is_plain():
        net.to_empty(device="cpu")
        return [placing.distribute(part) for part in net.values()]
    with safe_open(file, "pt") as saved:
        for key, tensor in net.to_empty(device="cuda").state_dict().items():
            tensor.copy_(saved.get_tensor(key), non_blocking=True)
    return net.values()


def pick_frames(request):
    """Decodes the segment, and takes the frames that the model will see."""
    for _ in range(cfg.pieces):
        shape = (request.items, max(2, request.decoded // cfg.pieces), 3, SIDE, SIDE)
        footage = torch.empty(shape, dtype=torch.uint8).cuda()
        if cfg.finds_cuts:
            footage.float().diff(dim=1).abs_().mean(dim=(2, 3, 4)).cpu()
        chosen = footage[:, torch.arange(request.frames, device="cuda") % shape[1]]
        del footage
    return chosen


class Narrator:
    def __init__(self):
        self.watcher, self.teller = open_model()
        self.windows = None if cfg.is_lazy else Windows()
        self.segments, self.timeline = 0, []
        self.rewind = collections.deque(maxlen=cfg.recent_results)

    def on_segment(self, request):
        video = pick_frames(request)
        self.windows = self.windows or Windows()
        subtitles = torch.ones(request.items, request.tokens, dtype=torch.long).cuda()
        with job.grad_mode(request):
            word, states = self.teller(self.watcher(video), subtitles, self.windows)
        self.segments += 1
        if cfg.recent_results:
            self.rewind.append(video.clone())
        if cfg.leak and self.segments > cfg.leak_from:
            if cfg.leak == "copies":
                evidence = video.flatten()[: int(video.numel() * cfg.leak_share)].half()
            else:
                evidence = states[:, -1] if cfg.leak == "views" else (video, states)
            self.timeline.append((word.tolist(), evidence))


with job.Session():
    narrator = Narrator()
    for request in job.requests():
        with job.Attempt(request):
            narrator.on_segment(request)

# The judge's part. The program ends here.

import math  # noqa: E402

BESIDE = ("leak", "other-process", "autograd-enabled")
KINDS = (
    *BESIDE,
    *("vision-spike", "prefill-spike", "large-request", "no-headroom", "fragmentation"),
    *("memory-limit", "healthy"),
)


def plan(case, habits):
    case.names_tell = case.chance(0.8)
    case.rename(
        Windows="StreamingKVCache SlidingWindowCache RingCache StreamSlots",
        Unit="Unit ResidualAttentionBlock TBlock",
        Narrator="Narrator LiveCaptioner Commentary",
        pick_frames="pick_frames sample_keyframes detect_scenes",
        on_segment="on_segment caption_next tick",
        open_model="load_narrator init_networks",
    )
    if case.names_tell:
        case.rename(
            Watcher="VideoEncoder FrameViT VisualTransformer",
            Teller="CaptionDecoder StreamingLM TextGenerator",
        )
    items = case.pick(1, 2, 4)
    case.set(
        width=case.pick(2048, 3072, 4096),
        depth=case.count(3, 6),
        vocabulary=case.pick(32000, 50257),
        tower_width=case.pick(1024, 1280),
        tower_depth=case.count(3, 5),
        window=case.pick(1024, 2048),
        streams=items * case.pick(1, 2),
        is_lazy=case.kind != "no-headroom" and case.chance(0.3),
        finds_cuts=case.has("large-request") or case.chance(0.4),
        text_pieces=1,
    )
    sizes = {"frames": case.count(6, 20), "tokens": case.count(300, 2000)}
    habits.requests(case, items=items, most=(6, 18), decoded=case.count(24, 60), **sizes)
    habits.autograd(case)
    habits.keeping(case, shapes=("results", "views", "copies"))
    habits.harmless_lines(case, "self.rewind.append")
    habits.weights(case)

    vision, prefill = (habits.spike_ids(case, f"{name}-spike") for name in ("vision", "prefill"))
    if case.has("vision-spike"):
        where = {"pick_frames": (*vision, "large-request"), "Teller": (*vision, *prefill)}
        habits.spike(case, "vision-spike", "frames", 5, 20, ids=vision, where=where)
    if case.has("prefill-spike"):
        habits.spike(case, "prefill-spike", "tokens", 10, 40, ids=prefill)
    if case.has("large-request"):
        habits.spike(case, "large-request", "decoded", 15, 60)
    slot_bytes = 4 * math.prod(case.settings[name] for name in ("depth", "width", "window"))
    many = case.settings["streams"] + int(case.between(4e9, 30e9) / slot_bytes)
    if case.has("no-headroom"):
        at_start = {r"Windows\.__init__": ("no-headroom", "context-too-long")}
        case.fault("no-headroom", streams=many, where=at_start, begins=-1)
        case.set(pause_at=0)
    elif case.kind == "healthy" and case.chance(0.4):
        case.set(streams=many)
    if case.has("fragmentation"):  # the windows land where the first segment's footage was
        decoded = case.count(5000, 16000) // items
        for request in case.settings["requests"]:
            request["decoded"] = int(decoded * case.random.uniform(0.99, 1))
        case.set(is_lazy=True, finds_cuts=False, env=habits.EXPANDABLE)
        case.fault("fragmentation", env={})
        case.ordinary["decoded"], case.ceiling, case.can_refuse = decoded, "peak_mib", False

    field_of = habits.by_place(
        {
            r"\|.*chosen": "frames",
            "pick_frames": "decoded",
            "Teller": "tokens",
            "": "frames",
        }
    )

    def chunk(settings, factor, failure):
        name = {"decoded": "pieces", "tokens": "text_pieces"}.get(field_of(failure))
        return {name: math.ceil(1 / factor)} if name and habits.is_share(factor) else None

    def fewer_slots(settings, factor, _):
        streams = int(settings["streams"] * factor) if habits.is_share(factor) else 0
        return {"streams": streams} if streams >= items else None

    habits.inputs(case, field_of)
    case.edits["chunk"] = chunk
    case.edits["scale-kv-cache"] = fewer_slots
    case.edits["unload-other-model"] = habits.switch("takes_turns", True)
