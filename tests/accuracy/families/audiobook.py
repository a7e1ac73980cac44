"""Reads text aloud in a cloned voice, by flow matching, and times the words for subtitles."""

import collections
import functools
import gc

import job
import loading
import torch
import torch.nn.functional as F
from job import cfg
from torch import nn

N_MELS, SOLVER_STEPS, GUIDANCE = 100, 2, 2.0
voices, auditions = {}, collections.deque(maxlen=cfg.recent_results)


class Timbre(nn.Module):
    def __init__(self):
        super().__init__()
        shapes = ((1, 10, 5), (512, 3, 2), (512, 3, 2), (512, 3, 2))
        self.conv_layers = nn.ModuleList(
            nn.Sequential(nn.Conv1d(c, 512, k, s), nn.GroupNorm(16, 512), nn.GELU())
            for c, k, s in shapes
        )
        self.fc = nn.Linear(512, cfg.width)

    def forward(self, waveform):
        x = waveform.unsqueeze(1)
        for conv in self.conv_layers:
            x = conv(x)
        return self.fc(x.mean(-1))


class AdaBlock(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.modulation = nn.Linear(dim, 3 * dim)
        self.to_qkv, self.to_out = nn.Linear(dim, 3 * dim), nn.Linear(dim, dim)
        self.ff = nn.Sequential(nn.Linear(dim, 2 * dim), nn.GELU(), nn.Linear(2 * dim, dim))

    def forward(self, x, style):
        shift, scale, gate = self.modulation(F.silu(style))[:, None].chunk(3, -1)
        h = F.layer_norm(x, x.shape[-1:]) * (1 + scale) + shift
        q, k, v = (t.unflatten(2, (-1, 64)).transpose(1, 2) for t in self.to_qkv(h).chunk(3, -1))
        if cfg.eager_attention:
            sim = torch.einsum("bhid,bhjd->bhij", q, k) * 0.125
            h = torch.einsum("bhij,bhjd->bhid", sim.softmax(-1), v)
        else:
            h = F.scaled_dot_product_attention(q, k, v)
        x = x + gate * self.to_out(h.transpose(1, 2).flatten(2))
        return x + self.ff(F.layer_norm(x, x.shape[-1:]))


class Flow(nn.Module):
    def __init__(self):
        super().__init__()
        self.text_embed, self.proj_in = nn.Embedding(2546, cfg.width), nn.Linear(N_MELS, cfg.width)
        self.transformer_blocks = nn.ModuleList(AdaBlock(cfg.width) for _ in range(cfg.depth))
        self.proj_out = nn.Linear(cfg.width, N_MELS)

    def forward(self, mel, text, style):
        x = self.proj_in(mel) + self.text_embed(text)
        for block in self.transformer_blocks:
            x = block(x, style)
        return self.proj_out(x), x


@functools.lru_cache(maxsize=None if cfg.old_copy == "kept" else 1)
def model_for(language):
    return loading.restore(Flow, "multilingual")


def clone_voice(encoder, samples):
    clip = torch.empty(1, samples).to("cuda", loading.DTYPE)
    return torch.cat([encoder(part) for part in clip.chunk(cfg.clip_pieces, 1)]).mean(0)


def sample_mel(model, style, sentences, frames):
    text = torch.ones(2 * sentences, frames, dtype=torch.long).cuda()
    styles = torch.stack([style, torch.zeros_like(style)]).repeat_interleave(sentences, 0)
    mel = torch.randn(sentences, frames, N_MELS, device="cuda", dtype=loading.DTYPE)
    for _ in range(SOLVER_STEPS):
        velocity, states = model(torch.cat([mel, mel]), text, styles)
        cond, uncond = velocity.chunk(2)
        mel = mel + (cond + GUIDANCE * (cond - uncond)) / SOLVER_STEPS
    return mel, states


def time_words(letters):
    """Over the chapter so far, which has about six frames to a letter."""
    spoken, written = torch.empty(6 * letters, 64).cuda(), torch.empty(letters, 64).cuda()
    starts = [(rows @ written.T).log_softmax(1).argmax(1) for rows in spoken.chunk(cfg.pieces)]
    return torch.cat(starts).cpu()


def narrate(encoder, language, request, number):
    with job.grad_mode(request):
        style = clone_voice(encoder, request.samples)
        mel, states = sample_mel(model_for(language), style, request.items, request.frames)
    if cfg.leak and number >= cfg.leak_from:  # for the prosody to carry over
        if cfg.leak == "copies":
            states = states[:, : int(request.frames * cfg.leak_share)].detach().clone()
        voices[number] = {"style": style, "tail": states[:, -8:] if cfg.leak == "views" else states}
    if cfg.recent_results:
        auditions.append(mel.detach().float())
    return mel.detach().cpu(), time_words(request.letters)


def main():
    language, encoder = "en", loading.restore(Timbre, "speaker")
    model_for(language)
    for number, request in enumerate(job.requests()):
        if job.is_time_for("reload", cfg.reload_at):
            language = "en-GB"
            if cfg.old_copy == "released":
                model_for.cache_clear()
                gc.collect()
                torch.cuda.empty_cache()
            model_for(language)
        with job.Attempt(request):
            narrate(encoder, language, request, number)


with job.Session():
    main()

# The judge's part. The program ends here.

import math  # noqa: E402

BESIDE = ("leak", "other-process", "autograd-enabled", "duplicate-model")
KINDS = (
    *BESIDE,
    *("audio-spike", "activation-spike", "quadratic-attention", "large-request"),
    *("weights-too-large", "wide-weights", "load-peak", "memory-limit", "healthy"),
)


def plan(case, habits):
    case.names_tell = case.chance(0.8)
    telling = "SpeakerEncoder WavLMFeatureEncoder ReferenceAudioEncoder"
    case.rename(
        Timbre=telling if case.names_tell else "Timbre StyleNet",
        Flow="DiT FlowMatcher CFM MelDenoiser",
        AdaBlock="AdaBlock DiTBlock JointBlock",
        model_for="model_for get_tts cached_model",
        time_words="time_words force_align make_subtitles",
        narrate="narrate synthesize tts infer_process",
        restore="restore load_checkpoint load_model",
    )
    case.set(width=case.pick(1536, 2048, 2560), depth=case.count(3, 6), clip_pieces=1)
    sizes = {"samples": 16000 * case.count(6, 20), "frames": case.count(700, 1800)}
    items, letters = case.pick(1, 2, 4, 8), case.count(500, 1200)
    if case.kind in ("weights-too-large", "load-peak"):  # a sentence at a time
        items, sizes["samples"] = 1, 16000 * case.count(3, 6)
        case.set(depth=case.count(6, 9))
    habits.requests(case, items=items, most=(5, 15), letters=letters, **sizes)
    habits.autograd(case)
    habits.keeping(case, shapes=("results", "views", "copies"))
    habits.harmless_lines(case, "auditions.append")
    habits.loading(case)
    if case.has("weights-too-large"):
        habits.larger_model(case)

    if case.has("audio-spike"):  # a whole recording is given as the sample of the voice
        ids = habits.spike_ids(case, "audio-spike")
        habits.spike(case, "audio-spike", "samples", 15, 80, ids=ids)
    if case.has("activation-spike"):
        habits.spike(case, "activation-spike", case.pick("frames", "items"), 4, 16)
    if case.has("quadratic-attention"):
        case.fault("quadratic-attention", eager_attention=True)
        habits.spike(case, "quadratic-attention", "frames", 2, 5, ids=("activation-spike",))
    if case.has("large-request"):
        habits.spike(case, "large-request", "letters", 10, 30)

    field_of = habits.by_place({"time_words": "letters", "clone_voice": "samples", "": "frames"})

    def chunk(settings, factor, failure):
        name = {"letters": "pieces", "samples": "clip_pieces"}.get(field_of(failure))
        return {name: math.ceil(1 / factor)} if name and habits.is_share(factor) else None

    habits.inputs(case, field_of)
    case.edits["chunk"] = chunk
    case.edits["efficient-attention"] = habits.switch("eager_attention", False)
    case.edits["unload-other-model"] = habits.switch("takes_turns", True)
