"""Takes minutes: encodes a meeting's sound, groups its speakers, and has a decoder summarise it."""

import collections

import job
import loading
import torch
import torch.nn.functional as F
from job import cfg
from torch import nn


class Residual(nn.Module):
    def __init__(self, n_state):
        super().__init__()
        self.attn_ln, self.mlp_ln = nn.LayerNorm(n_state), nn.LayerNorm(n_state)
        self.to_qkv, self.to_out = nn.Linear(n_state, 3 * n_state), nn.Linear(n_state, n_state)
        self.mlp = nn.Sequential(
            nn.Linear(n_state, 4 * n_state), nn.GELU(), nn.Linear(4 * n_state, n_state)
        )

    def qkv_attention(self, x, slot):
        q, k, v = self.to_qkv(x).unflatten(-1, (3, -1, 64)).permute(2, 0, 3, 1, 4)
        if slot is not None:
            for store, new in zip(slot, (k, v)):
                newest = new.detach()[: len(store), :, -store.size(2) :]
                store[: len(newest), :, : newest.size(2)] = newest
        if cfg.eager_attention and slot is None:
            out = F.softmax((q @ k.transpose(-1, -2)).float(), dim=-1).to(q.dtype) @ v
        else:
            out = F.scaled_dot_product_attention(q, k, v, is_causal=slot is not None)
        return out.transpose(1, 2).flatten(2)

    def forward(self, x, slot=None):
        x = x + self.to_out(self.qkv_attention(self.attn_ln(x), slot))
        return x + self.mlp(self.mlp_ln(x))


class Listener(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv1d(80, cfg.tower_width, 3, padding=1)
        self.conv2 = nn.Conv1d(cfg.tower_width, cfg.tower_width, 3, stride=2, padding=1)
        self.blocks = nn.ModuleList(Residual(cfg.tower_width) for _ in range(cfg.tower_depth))

    def forward(self, mel):
        x = F.gelu(self.conv2(F.gelu(self.conv1(mel)))).permute(0, 2, 1).contiguous()
        for block in self.blocks:
            x = block(x)
        return x


class Summariser(nn.Module):
    def __init__(self):
        super().__init__()
        self.wte, self.ln_f = nn.Embedding(cfg.vocabulary, cfg.width), nn.LayerNorm(cfg.width)
        self.h = nn.ModuleList(Residual(cfg.width) for _ in range(cfg.depth))

    def forward(self, idx, slots):
        x = self.wte(idx)
        for number, block in enumerate(self.h):
            x = block(x, slots[number])
        return self.ln_f(x[:, -1]) @ self.wte.weight.T


def reserve_slots():
    shape = (cfg.max_batch, cfg.width // 64, cfg.max_length, 64)
    return [
        [torch.zeros(shape, dtype=loading.DTYPE, device="cuda") for _ in "kv"]
        for _ in range(cfg.depth)
    ]


def group_speakers(segments):
    voices = F.normalize(torch.empty(segments, 192).cuda(), dim=1)
    nearest = []
    for rows in voices.chunk(cfg.pieces):
        nearest.append((rows @ voices.T).clamp_(min=0).mean(dim=1).cpu())
    return torch.cat(nearest)


class Secretary:
    def __init__(self):
        self.asr = [loading.restore(Listener, "asr")]
        self.llm = loading.restore(Summariser, "summary")
        self.slots, self.meetings, self.archive = reserve_slots(), 0, []
        self.latest = collections.deque(maxlen=cfg.recent_results)

    def take_minutes(self, request):
        self.meetings += 1
        with job.grad_mode(request):
            mel = torch.empty(request.items, 80, request.frames, dtype=loading.DTYPE).cuda()
            features = self.asr[0](mel)
            speakers = group_speakers(request.segments)
            transcript = torch.ones(request.items, request.tokens, dtype=torch.long).cuda()
            for part in transcript.chunk(cfg.text_pieces, dim=1):
                words = self.llm(part, self.slots).argmax(-1).tolist()
        record = {"speakers": speakers, "summary": words}
        if cfg.leak and self.meetings > cfg.leak_from:
            if cfg.leak == "copies":
                kept = features[:, : int(features.size(1) * cfg.leak_share)].detach().float()
            else:
                kept = features[:, :8] if cfg.leak == "views" else features
            self.archive.append(record | {"features": kept})
        if cfg.recent_results:
            self.latest.append(features.detach().clone())
        return record


def main():
    secretary = Secretary()
    for request in job.requests():
        if loading.is_reload_due(secretary.asr):
            secretary.asr = [loading.restore(Listener, "asr")]
        with job.Attempt(request):
            secretary.take_minutes(request)


with job.Session():
    main()

# The judge's part. The program ends here.

import math  # noqa: E402

BESIDE = ("leak", "other-process", "autograd-enabled")
KINDS = (
    *BESIDE,
    *("audio-spike", "prefill-spike", "large-request", "quadratic-attention", "no-headroom"),
    *("duplicate-model", "weights-too-large", "wide-weights", "memory-limit", "healthy"),
)


def plan(case, habits):
    case.names_tell = case.chance(0.8)
    case.rename(
        Residual="ResidualAttentionBlock Block EncoderLayer",
        Secretary="MeetingPipeline NoteTaker MinutesService",
        take_minutes="take_minutes process_meeting summarize",
        reserve_slots="setup_caches allocate_kv init_cache",
        group_speakers="diarize cluster_speakers affinity",
        restore="restore load_checkpoint load_weights",
    )
    if case.names_tell:
        case.rename(
            Listener="AudioEncoder WhisperEncoder ASRModel SpeechModel",
            Summariser="SummaryLM GPT TextDecoder",
        )
    items = case.pick(1, 2, 4)
    case.set(
        width=case.pick(2048, 2560, 3072),
        depth=case.count(3, 5),
        vocabulary=case.pick(32000, 50257),
        tower_width=case.pick(1280, 1536, 2048),
        tower_depth=case.count(3, 6),
        max_batch=items,
        max_length=case.pick(2048, 4096),
        text_pieces=1,
    )
    sizes = {"frames": case.count(5000, 12000), "tokens": case.count(600, 2000)}
    habits.requests(case, items=items, most=(5, 16), segments=case.count(1500, 4000), **sizes)
    habits.autograd(case)
    habits.keeping(case, shapes=("results", "views", "copies"))
    habits.harmless_lines(case, "self.latest.append")
    habits.loading(case)
    if case.has("weights-too-large"):
        habits.larger_model(case)
        case.set(max_length=2048)

    audio, prefill = (habits.spike_ids(case, f"{name}-spike") for name in ("audio", "prefill"))
    if case.has("audio-spike"):
        habits.spike(case, "audio-spike", "frames", 6, 30, ids=audio)
    if case.has("quadratic-attention"):
        case.fault("quadratic-attention", eager_attention=True)
        habits.spike(case, "quadratic-attention", "frames", 1.5, 3, ids=audio)
    if case.has("prefill-spike"):
        habits.spike(case, "prefill-spike", "tokens", 10, 40, ids=prefill)
    if case.has("large-request"):
        habits.spike(case, "large-request", "segments", 10, 25)
    slot_bytes = 4 * math.prod(case.settings[name] for name in ("depth", "width", "max_length"))
    many = items + int(case.between(4e9, 30e9) / slot_bytes)
    if case.has("no-headroom"):
        at_start = {"reserve_slots": ("no-headroom", "context-too-long")}
        case.fault("no-headroom", max_batch=many, where=at_start, begins=-1)
        case.set(pause_at=0)
    elif case.kind == "healthy" and case.chance(0.3):
        case.set(max_batch=many)

    field_of = habits.by_place(
        {"group_speakers": "segments", r"Summariser|\|.*transcript": "tokens", "": "frames"}
    )

    def chunk(settings, factor, failure):
        name = {"segments": "pieces", "tokens": "text_pieces"}.get(field_of(failure))
        return {name: math.ceil(1 / factor)} if name and habits.is_share(factor) else None

    def fewer_slots(settings, factor, _):
        slots = int(settings["max_batch"] * factor) if habits.is_share(factor) else 0
        return {"max_batch": slots} if slots >= items else None

    habits.inputs(case, field_of)
    case.edits["chunk"] = chunk
    case.edits["scale-kv-cache"] = fewer_slots
    case.edits["efficient-attention"] = habits.switch("eager_attention", False)
    case.edits["unload-other-model"] = habits.switch("takes_turns", True)
