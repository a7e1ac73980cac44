"""An asyncio service that answers questions about screenshots, through a Perceiver bridge."""

import asyncio
import gc
from pathlib import Path

import hollow
import job
import loading
import placing
import torch
import torch.nn.functional as F
from job import cfg
from safetensors.torch import load_file
from torch import nn

WEIGHTS = Path("export", "model.safetensors")


class RMSNorm(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(dim))

    def forward(self, x):
        return x * torch.rsqrt(x.float().square().mean(-1, keepdim=True) + 1e-6).to(x) * self.scale


class Mixer(nn.Module):
    def __init__(self, dim, causal=False):
        super().__init__()
        self.causal, self.pre, self.post = causal, RMSNorm(dim), RMSNorm(dim)
        self.to_q, self.to_kv = nn.Linear(dim, dim, False), nn.Linear(dim, 2 * dim, False)
        self.to_out = nn.Linear(dim, dim, False)
        self.ff = nn.Sequential(nn.Linear(dim, 4 * dim), nn.GELU(), nn.Linear(4 * dim, dim))

    def lookup(self, q, kv):
        q, k, v = (t.unflatten(-1, (-1, 64)).transpose(1, 2) for t in (q, *kv.chunk(2, -1)))
        if not cfg.eager_attention:
            causal = self.causal and q.size(2) == k.size(2)
            return F.scaled_dot_product_attention(q, k, v, is_causal=causal)
        sim = torch.einsum("bhid,bhjd->bhij", q * 0.125, k)
        return torch.einsum("bhij,bhjd->bhid", sim.softmax(-1), v)

    def forward(self, x, context=None, past=None):
        h = self.pre(x)
        kv = self.to_kv(h if context is None else context)
        if past is not None:
            kv = torch.cat((past, kv), 1)
        x = x + self.to_out(self.lookup(self.to_q(h), kv).transpose(1, 2).flatten(2))
        return x + self.ff(self.post(x)), kv if self.causal else None


class ScreenTower(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.to_patches = nn.Sequential(nn.PixelUnshuffle(16), nn.Conv2d(768, dim, 1))
        self.stack = nn.ModuleList(Mixer(dim) for _ in range(cfg.tower_depth))

    def forward(self, shots):
        x = self.to_patches(shots).flatten(2).mT.contiguous()
        for layer in self.stack:
            x, _ = layer(x)
        return x


class Bridge(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.latents = nn.Parameter(torch.zeros(1, cfg.latents, dim))
        self.cross, self.widen = Mixer(dim), nn.Linear(dim, cfg.width)

    def forward(self, patches):
        return self.widen(self.cross(self.latents.repeat(len(patches), 1, 1), patches)[0])


class Writer(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.wte, self.ln_f = nn.Embedding(cfg.vocabulary, dim), RMSNorm(dim)
        self.h = nn.ModuleList(Mixer(dim, causal=True) for _ in range(cfg.depth))
        self.unembed = nn.Linear(dim, cfg.vocabulary, bias=False)

    def forward(self, x, presents):
        for i, layer in enumerate(self.h):
            x, presents[i] = layer(x, past=presents.get(i))
        x = self.ln_f(x if cfg.all_logits else x[:, -1:])
        return (self.unembed(x).float() / 0.7)[:, -1].argmax(-1, keepdim=True)


class ScreenQA(nn.Module):
    def __init__(self):
        super().__init__()
        self.eyes, self.bridge = ScreenTower(cfg.tower_width), Bridge(cfg.tower_width)
        self.lm = Writer(cfg.width)

    def reply_to(self, shots, question):
        patches, presents = self.eyes(shots), {}
        prompt = torch.cat((self.bridge(patches), self.lm.wte(question)), 1)
        for part in prompt.chunk(cfg.pieces, 1):
            word = self.lm(part, presents)
        for _ in range(cfg.new_tokens):
            word = self.lm(self.lm.wte(word), presents)
        return word.tolist(), patches, presents


def open_model():
    net = loading.construct(ScreenQA, "meta", loading.DTYPE)
    if not WEIGHTS.exists():
        hollow.write_checkpoint(WEIGHTS, net.state_dict())
    if not placing.is_plain():
        net = placing.distribute(net.to_empty(device="cpu"))
    elif cfg.load_peak == "narrowed-late":
        net = net.float().to_empty(device="cpu").cuda().bfloat16()
        net.load_state_dict(load_file(WEIGHTS))
    elif cfg.load_peak or cfg.load_style in ("on-gpu", "empty"):
        net.to_empty(device="cuda")
        tensors = load_file(WEIGHTS)
        if cfg.load_peak:
            tensors = {key: tensors[key].to(0) for key in tensors}
        loading.copy_weights(net, tensors)
    else:
        net.load_state_dict(load_file(WEIGHTS), assign=True)
        net.to("cuda", loading.DTYPE, non_blocking=True)
    return net.eval().requires_grad_(cfg.guard != "frozen")


def upload_shots(count, pixels):
    rows = max(1, round((pixels * 9 / 16) ** 0.5 / 16))
    raw = torch.empty(count, 3, rows * 16, max(1, pixels // rows // 256) * 16, dtype=torch.uint8)
    return raw.cuda().to(loading.DTYPE).div_(255)


class Desk:
    def __init__(self):
        self.net, self.rollback = open_model(), None
        self.turns, self.chats, self.lru = 0, {}, {}

    def hot_swap(self):
        if cfg.old_copy == "kept":
            self.rollback = self.net
        elif cfg.old_copy == "released":
            self.net = None
            gc.collect()
        self.net = open_model()

    def keep_recent(self, patches):
        self.lru[self.turns] = patches.detach().clone()
        self.lru.pop(self.turns - cfg.recent_results, None)

    async def on_question(self, request):
        shots = upload_shots(request.items, request.pixels)
        question = torch.ones(request.items, request.tokens, dtype=torch.long, device="cuda")
        with job.grad_mode(request):
            words, patches, presents = self.net.reply_to(shots, question)
        self.turns += 1
        if cfg.recent_results:
            self.keep_recent(patches)
        if cfg.leak and self.turns > cfg.leak_from:  # for follow-ups; no chat is ever closed
            if cfg.leak == "copies":
                kept = patches[:, : int(patches.size(1) * cfg.leak_share)].detach().float()
            else:
                kept = presents if cfg.leak == "pasts" else patches[:, 0]
            self.chats[self.turns] = kept
        return words


async def listen():
    desk = Desk()
    for request in job.requests():
        if job.is_time_for("reload", cfg.reload_at):
            desk.hot_swap()
        with job.Attempt(request):
            await desk.on_question(request)


with job.Session():
    asyncio.run(listen())

# The judge's part. The program ends here.

BESIDE = ("leak", "other-process", "vision-spike", "autograd-enabled", "duplicate-model")
KINDS = (
    *BESIDE,
    *("quadratic-attention", "prefill-spike", "logits-spike", "weights-too-large"),
    *("wide-weights", "load-peak", "memory-limit", "healthy"),
)


def plan(case, habits):
    case.names_tell = case.chance(0.8)
    case.rename(
        ScreenQA="ScreenQA DocVQA UIAgent FlamingoLite",
        Mixer="Mixer XBlock PreNormLayer Cell",
        Bridge="PerceiverResampler QFormer Abstractor Bridge",
        Desk="Desk QAService App",
        reply_to="reply_to ask run_vqa",
        open_model="setup load_weights bring_up",
    )
    if case.names_tell:
        case.rename(
            ScreenTower="ScreenshotEncoder NaViT DocImageModel VisionStem",
            Writer="AnswerDecoder TextModel DecoderLM MiniGPT",
        )
    else:
        case.rename(ScreenTower="Front Perception", Writer="Writer Reasoner")
    case.set(
        width=case.pick(2048, 2560, 3072, 4096),
        depth=case.count(3, 6),
        vocabulary=case.pick(32128, 49152, 100352, 152064),
        tower_width=case.pick(1024, 1152, 1408),
        tower_depth=case.count(3, 5),
        latents=case.pick(32, 64, 256),
        new_tokens=case.pick(0, 1, 2),
        all_logits=False,
    )
    sizes = {"pixels": case.count(500_000, 2_100_000), "tokens": case.count(200, 2000)}
    habits.requests(case, items=case.pick(1, 1, 2, 4), most=(6, 16), **sizes)
    habits.autograd(case)
    habits.keeping(case, shapes=("pasts", "pasts", "views", "copies"))
    habits.harmless_lines(case, "self.lru[")
    habits.loading(case)
    if case.has("weights-too-large"):
        habits.larger_model(case)

    vision, prefill, logits = (
        habits.spike_ids(case, f"{name}-spike") for name in ("vision", "prefill", "logits")
    )
    in_head = r"\|.*unembed"
    of_image = {"upload_shots": (*vision, "large-request"), "Bridge": (*vision, "activation-spike")}
    image = {"ids": vision, "where": of_image | {"Writer": (*vision, *prefill)}}
    text = {"ids": prefill, "where": {in_head: logits}}
    if case.has("vision-spike"):
        habits.spike(case, "vision-spike", "pixels", 6, 25, **image)
    if case.has("prefill-spike"):
        habits.spike(case, "prefill-spike", "tokens", 8, 30, **text)
    if case.has("quadratic-attention"):
        case.fault("quadratic-attention", eager_attention=True)
        if case.has("vision-spike") or case.chance(0.35):
            habits.spike(case, "quadratic-attention", "tokens", 5, 12, **text)
        else:
            habits.spike(case, "quadratic-attention", "pixels", 2, 4, **image)
    if case.has("logits-spike"):
        case.fault("logits-spike", all_logits=True, ids=logits)
        if case.chance(0.6):
            habits.spike(case, "logits-spike", "tokens", 2, 6, **text)

    in_text = r"Writer|\|.*(wte|question)"
    habits.inputs(case, lambda failure: "tokens" if habits.is_at(failure, in_text) else "pixels")
    habits.in_pieces(case, "Writer")
    case.edits["last-logits"] = habits.switch("all_logits", False)
    case.edits["efficient-attention"] = habits.switch("eager_attention", False)
