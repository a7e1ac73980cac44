"""Dubs recordings: a Conformer turns speech into units, a vocoder speaks, and music is mixed in."""

import collections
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

TAPS = 64
replay = collections.deque(maxlen=cfg.recent_results)


def half_step(d):
    return nn.Sequential(nn.LayerNorm(d), nn.Linear(d, 4 * d), nn.SiLU(), nn.Linear(4 * d, d))


class Macaron(nn.Module):
    def __init__(self, d):
        super().__init__()
        self.ff1, self.ff2, self.ln = half_step(d), half_step(d), nn.LayerNorm(d)
        self.in_proj, self.out_proj = nn.Linear(d, 3 * d), nn.Linear(d, d)
        self.pointwise, self.depthwise = nn.Linear(d, 2 * d), nn.Conv1d(d, d, 15, 1, 7, groups=d)

    def mhsa(self, x):
        q, k, v = self.in_proj(x).view(*x.shape[:2], 3, -1, 128).permute(2, 0, 3, 1, 4)
        if cfg.eager_attention:
            energy = torch.matmul(q, k.mT) / 128**0.5
            mixed = torch.matmul(F.softmax(energy, dim=-1), v)
        else:
            mixed = F.scaled_dot_product_attention(q, k, v)
        return self.out_proj(mixed.transpose(1, 2).reshape(x.shape))

    def forward(self, x):
        x = x + 0.5 * self.ff1(x)
        x = x + self.mhsa(x)
        x = x + self.depthwise(F.glu(self.pointwise(x)).mT).mT
        return self.ln(x + 0.5 * self.ff2(x))


class Hearer(nn.Module):
    def __init__(self):
        super().__init__()
        self.frontend = nn.Conv1d(1, cfg.width, 400, stride=320)
        self.body = nn.ModuleList(Macaron(cfg.width) for _ in range(cfg.depth))
        self.ctc = nn.Linear(cfg.width, 1000)

    def forward(self, wav):
        x = self.frontend(wav[:, None].to(loading.DTYPE)).mT.contiguous()
        for layer in self.body:
            x = layer(x)
        return self.ctc(x).argmax(-1), x


class UpStage(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.narrow = nn.Conv1d(channels, channels // 2, 7, padding=3)
        self.dilated = nn.Conv1d(channels // 2, channels // 2, 3, padding=3, dilation=3)

    def forward(self, x):
        x = self.narrow(F.interpolate(F.leaky_relu(x, 0.1), scale_factor=4))
        return x + self.dilated(F.leaky_relu(x, 0.1))


class Speaker(nn.Module):
    def __init__(self):
        super().__init__()
        self.codebook = nn.Embedding(1000, cfg.channels)
        self.ups = nn.ModuleList(UpStage(cfg.channels >> i) for i in range(4))
        self.conv_post = nn.Conv1d(cfg.channels >> 4, 1, 7, padding=3)

    def forward(self, units):
        x = self.codebook(units).mT
        for up in self.ups:
            x = up(x)
        return torch.tanh(self.conv_post(x))[:, 0]


def open_model(architecture):
    file = Path("pretrained", f"{architecture.__name__.lower()}.safetensors")
    module = loading.construct(architecture, "meta", loading.DTYPE)
    if not file.exists():
        hollow.write_checkpoint(file, module.state_dict())
    module.eval().requires_grad_(cfg.guard != "frozen")
    if not placing.is_plain():
        return placing.distribute(module.to_empty(device="cpu"))
    if cfg.load_peak == "narrowed-late":
        loading.copy_weights(module.float().to_empty(device="cuda"), load_file(file))
        return module.to(loading.DTYPE)
    module.load_state_dict(load_file(file), assign=True)
    module.to("cuda", loading.DTYPE, non_blocking=True)
    if cfg.load_peak:
        tuned = {name: weight.to("cuda") for name, weight in load_file(file).items()}
        module.load_state_dict(tuned, strict=False)
    return module


def resample_music(samples):
    sinc, parts = torch.hann_window(TAPS, device="cuda"), []
    for part in torch.empty(2, samples).chunk(cfg.pieces, dim=1):
        windows = F.pad(part.cuda(), (TAPS, 0)).unfold(1, TAPS, 2)
        parts.append((windows * sinc).sum(-1).abs().amax().item())
    return parts


def keep_recent(states):
    replay.append(states.detach().clone())


class Studio:
    def __init__(self):
        self.by_language = {"en": open_model(Hearer)}
        self.voice, self.language, self.takes, self.voiceprints = open_model(Speaker), "en", 0, []

    def switch_language(self, language):
        if cfg.old_copy == "released":
            self.by_language.clear()
            gc.collect()
            torch.cuda.empty_cache()
        fresh = open_model(Hearer)  # it is multilingual: the same file
        if cfg.old_copy == "replaced":
            self.by_language.clear()
        self.by_language[language], self.language = fresh, language

    def enrol(self, states):
        if cfg.leak == "results":
            self.voiceprints.append(states)
        elif cfg.leak == "views":
            self.voiceprints.append(states[:, 0])
        else:
            self.voiceprints.append(
                states[:, : int(states.size(1) * cfg.leak_share)].detach().float()
            )

    def dub(self, request):
        self.takes += 1
        with job.grad_mode(request):
            wav = torch.empty(request.items, request.samples).cuda()
            units, states = self.by_language[self.language](wav)
            spoken = units[:, :1].repeat(1, request.units)
            speech = [self.voice(part) for part in spoken.chunk(cfg.voice_pieces, dim=1)]
        if cfg.leak and self.takes > cfg.leak_from:
            self.enrol(states)
        if cfg.recent_results:
            keep_recent(states)
        return [part.abs().amax().item() for part in speech], resample_music(request.music)


with job.Session():
    studio = Studio()
    for request in job.requests():
        if job.is_time_for("reload", cfg.reload_at):
            studio.switch_language("de")
        with job.Attempt(request):
            studio.dub(request)

# The judge's part. The program ends here.

import math  # noqa: E402

BESIDE = ("leak", "other-process", "autograd-enabled", "duplicate-model")
KINDS = (
    *BESIDE,
    *("audio-spike", "activation-spike", "large-request", "quadratic-attention"),
    *("weights-too-large", "wide-weights", "load-peak", "memory-limit", "healthy"),
)


def plan(case, habits):
    case.names_tell = case.chance(0.8)
    case.rename(
        Hearer="ConformerEncoder SpeechToUnit Wav2Units AcousticEncoder"
        if case.names_tell
        else "Stage1 Upstream",
        Speaker="Vocoder HiFiGenerator UnitVocoder Synthesizer",
        Macaron="Macaron ConformerBlock EncLayer",
        Studio="Studio S2STPipeline Dubber",
        dub="dub translate_file convert",
        resample_music="resample_music mix_background sinc_resample",
        open_model="load_pretrained fetch_module make_stage",
    )
    case.set(
        width=case.pick(1536, 2048, 2560),
        depth=case.count(3, 6),
        channels=case.pick(512, 1024, 1536),
        voice_pieces=1,
    )
    seconds = case.count(30, 120)
    sizes = {"samples": 16000 * seconds, "units": 8 * seconds, "music": 8000 * seconds}
    habits.requests(case, items=case.pick(1, 2, 4), most=(6, 16), **sizes)
    habits.autograd(case)
    habits.keeping(case, shapes=("results", "views", "copies"))
    habits.harmless_lines(case, "replay.append")
    habits.loading(case)
    if case.has("weights-too-large"):
        habits.larger_model(case)

    audio = habits.spike_ids(case, "audio-spike")
    heard = {"ids": audio, "where": {"Speaker": (*audio, "activation-spike")}}
    if case.has("audio-spike"):
        habits.spike(case, "audio-spike", "samples", 6, 30, **heard)
    if case.has("quadratic-attention"):
        case.fault("quadratic-attention", eager_attention=True)
        habits.spike(case, "quadratic-attention", "samples", 2, 5, **heard)
    if case.has("activation-spike"):
        habits.spike(case, "activation-spike", "units", 8, 30)
    if case.has("large-request"):
        habits.spike(case, "large-request", "music", 40, 150)

    field_of = habits.by_place({"resample_music": "music", "Speaker": "units", "": "samples"})

    def chunk(settings, factor, failure):
        name = {"music": "pieces", "units": "voice_pieces"}.get(field_of(failure))
        return {name: math.ceil(1 / factor)} if name and habits.is_share(factor) else None

    habits.inputs(case, field_of)
    case.edits["chunk"] = chunk
    case.edits["efficient-attention"] = habits.switch("eager_attention", False)
    case.edits["unload-other-model"] = habits.switch("takes_turns", True)
