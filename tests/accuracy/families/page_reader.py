"""Reads scanned pages with torch.nn's own transformer layers, from a .pt file."""

import collections
import gc
import os

import job
import placing
import torch
from job import cfg
from torch import nn
from torch.nn.utils.parametrize import register_parametrization

PATH = "best.pt"
SAVED_DTYPE = getattr(torch, cfg.saved_dtype)
DTYPE = torch.float32 if cfg.bits == 32 else SAVED_DTYPE
previews = collections.deque(maxlen=cfg.recent_results)


class Reader(nn.Module):
    def __init__(self, d_model, **factory):
        super().__init__()
        nhead = d_model // 128
        layer = {"batch_first": cfg.batch_first, "norm_first": cfg.norm_first, **factory}
        self.stem = nn.Sequential(
            nn.Conv2d(3, 192, 4, 4, **factory),
            nn.ReLU(),
            nn.Conv2d(192, d_model, 4, 4, **factory),
            nn.Flatten(2),
        )
        self.enc = nn.TransformerEncoder(
            nn.TransformerEncoderLayer(d_model, nhead, 4 * d_model, **layer),
            cfg.depth,
            enable_nested_tensor=False,
        )
        self.mix = nn.MultiheadAttention(d_model, nhead, batch_first=cfg.batch_first, **factory)
        self.emb = nn.Embedding(cfg.vocabulary, d_model, **factory)
        self.dec = nn.TransformerDecoder(
            nn.TransformerDecoderLayer(d_model, nhead, 4 * d_model, **layer), cfg.decoder_layers
        )
        self.fc = nn.Linear(d_model, cfg.vocabulary, **factory)

    def look(self, src):
        x = self.stem(src)
        x = self.enc((x.mT if cfg.batch_first else x.permute(2, 0, 1)).contiguous())
        return x + self.mix(x, x, x, need_weights=cfg.eager_attention)[0]

    def spell(self, tgt, memory):
        mask = nn.Transformer.generate_square_subsequent_mask(tgt.size(1), tgt.device, DTYPE)
        y = self.dec(self.emb(tgt if cfg.batch_first else tgt.T), memory, mask, tgt_is_causal=True)
        return self.fc(y[:, -1] if cfg.batch_first else y[-1])

    def forward(self, src, tgt):
        memory = self.look(src)
        return self.spell(tgt, memory), memory


class Packed(nn.Module):
    """These layers read their weights directly, so no Linear can be swapped for another."""

    def right_inverse(self, weight):
        self.shape = weight.shape
        return (weight.new_empty(weight.numel() * cfg.bits // 8, dtype=torch.int8),)

    def forward(self, packed):
        return packed.expand(8 // cfg.bits, -1).to(DTYPE).reshape(self.shape)


def shrunk(model):
    for module in [part for block in placing.blocks_of(model) for part in block.modules()]:
        for name, weight in list(module.named_parameters(recurse=False)):
            if cfg.bits < 16 and weight.ndim == 2:
                weight.requires_grad = False
                register_parametrization(module, name, Packed(), unsafe=True)
    return placing.distribute(model.to_empty(device="cpu"))


def restore():
    model = Reader(cfg.width, device="meta", dtype=SAVED_DTYPE)
    if not os.path.exists(PATH):
        with torch.serialization.skip_data():
            blank = {k: torch.empty_like(v, device="cpu") for k, v in model.state_dict().items()}
            torch.save({"epoch": 30, "model": blank}, PATH)
    checkpoint = torch.load(PATH, map_location="cpu", mmap=True)
    if cfg.bits < 16 or not placing.is_plain():
        model = shrunk(model.to(DTYPE))
    elif cfg.load_style == "on-gpu" and cfg.bits == 16:
        model = Reader(cfg.width, device="cuda", dtype=DTYPE)
        model.load_state_dict(checkpoint["model"])
    else:
        model.load_state_dict(checkpoint["model"], assign=True)
        model.to("cuda", DTYPE, non_blocking=True)
    if cfg.load_peak:
        checkpoint = torch.load(PATH, map_location="cuda", mmap=True)
        model.load_state_dict(checkpoint["model"])
    if cfg.load_peak == "kept":
        model.checkpoint = checkpoint
    if cfg.guard == "frozen":
        model.requires_grad_(False)
    return model.eval() if cfg.calls_eval else model


def keep_recent(memory):
    previews.append(memory.detach().clone())


class Document:
    def __init__(self):
        self.pages, self.features, self.all_memory = 0, [], None

    def add_page(self, memory):
        self.pages += 1
        if not cfg.leak or self.pages <= cfg.leak_from:
            return
        rows = memory.flatten(0, 1)
        if cfg.leak == "results":
            self.features.append({"page": self.pages, "memory": memory})
        elif cfg.leak == "views":
            self.features.append(rows[0])
        elif cfg.leak == "copies":
            self.features.append(rows[: int(len(rows) * cfg.leak_share)].detach().float())
        else:
            earlier = () if self.all_memory is None else (self.all_memory,)
            self.all_memory = torch.cat((*earlier, rows.detach()))


def greedy_decode(model, request, document):
    height = max(1, round((request.pixels * 1.41) ** 0.5 / 16)) * 16
    width = max(1, request.pixels // height // 16) * 16
    src = torch.empty(request.items, 3, height, width, dtype=DTYPE).cuda()
    ys = torch.ones(request.items, cfg.prompt_tokens, dtype=torch.long, device="cuda")
    with job.grad_mode(request):
        if cfg.calls_parts:
            memory = model.look(src)
            out = model.spell(ys, memory)
        else:
            out, memory = model(src, ys)
        for _ in range(cfg.new_tokens):
            ys = torch.cat([ys, out.argmax(-1, keepdim=True)], dim=1)
            out = model.spell(ys, memory)
    document.add_page(memory)
    if cfg.recent_results:
        keep_recent(memory)
    return ys.tolist()


def main():
    model, document = restore(), Document()
    for request in job.requests():
        if job.is_time_for("reload", cfg.reload_at):
            if cfg.old_copy == "released":
                del model
                gc.collect()
            elif cfg.old_copy == "kept":
                document.read_with = model
            model = restore()
        with job.Attempt(request):
            greedy_decode(model, request, document)


with job.Session():
    main()

# The judge's part. The program ends here.

BESIDE = ("leak", "other-process", "vision-spike", "autograd-enabled", "duplicate-model")
KINDS = (
    *BESIDE,
    *("quadratic-attention", "weights-too-large", "wide-weights", "load-peak"),
    *("memory-limit", "healthy"),
)


def plan(case, habits):
    case.rename(
        Reader="Net Model Img2Seq OCRModel MyTransformer Network",
        look="encode features run_encoder",
        spell="decode predict_next run_decoder",
        restore="load_model get_net init_model",
        greedy_decode="greedy_decode recognize inference ocr",
        Document="Document Book Results",
        add_page="add_page push store",
    )
    case.set(
        width=case.pick(1536, 1792, 2048),
        depth=case.count(3, 8),
        decoder_layers=case.count(2, 4),
        vocabulary=case.pick(8000, 30522, 50265),
        saved_dtype=case.pick("float16", "bfloat16"),
        batch_first=case.chance(0.7),
        norm_first=case.chance(0.5),
        calls_eval=case.chance(0.85),
        calls_parts=case.chance(0.5),
        prompt_tokens=case.count(1, 200),
        new_tokens=case.pick(0, 1, 2),
    )
    pixels = case.count(300_000, 1_200_000)
    habits.requests(case, items=case.pick(1, 2, 4, 8), most=(7, 18), pixels=pixels)
    habits.autograd(case)
    habits.keeping(case, shapes=("results", "views", "copies", "cat", "cat"))
    habits.harmless_lines(case, "previews.append")
    habits.reloading(case)

    case.set(load_style=case.pick("on-gpu", "moved"))
    if case.has("wide-weights"):
        case.fault("wide-weights", bits=32, begins=-1)
    if case.has("load-peak") and case.chance(0.5):
        case.fault("load-peak", load_peak="dropped", begins=-1)
    elif case.has("load-peak"):  # a checkpoint that stays on the GPU is a second copy too
        case.fault("load-peak", load_peak="kept", ids=("load-peak", "duplicate-model"), begins=-1)
    if case.has("weights-too-large"):
        habits.larger_model(case)

    vision = ("vision-spike", "activation-spike")
    naming = {"ids": vision, "where": {"spell": (*vision, "prefill-spike")}}
    if case.has("vision-spike"):
        habits.spike(case, "vision-spike", case.pick("pixels", "pixels", "items"), 4, 20, **naming)
    if case.has("quadratic-attention"):  # MultiheadAttention returns its matrix unless told not to
        case.fault("quadratic-attention", eager_attention=True)
        if not case.has("vision-spike"):
            habits.spike(case, "quadratic-attention", "pixels", 2, 5, **naming)

    def release_copy(settings, *_):
        if settings["old_copy"] != "released":
            return {"old_copy": "released"}
        return {"load_peak": "dropped"} if settings["load_peak"] == "kept" else None

    habits.inputs(case, lambda _: "pixels")
    case.edits["release-model"] = release_copy
    case.edits["load-on-cpu"] = habits.switch("load_peak", None)
    case.edits["efficient-attention"] = habits.switch("eager_attention", False)
