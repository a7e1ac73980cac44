"""Writes down speech: an audio encoder in front of a language model, serving from a thread."""

from concurrent.futures import ThreadPoolExecutor

import history
import job
import loading
import nets
import recent
import torch
import torch.nn.functional as F
from job import cfg
from torch import nn


class AudioEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(128, cfg.tower_width, 3, stride=2, padding=1)
        self.layers = nn.ModuleList(nets.Block(cfg.tower_width) for _ in range(cfg.tower_depth))
        self.adapter = nn.Linear(cfg.tower_width, cfg.width)

    def forward(self, input_features):
        x = F.gelu(self.conv(input_features.to(self.conv.weight.dtype))).transpose(1, 2)
        return self.adapter(nets.through(self.layers, x.contiguous())[:, ::50])


class Listener(nn.Module):
    def __init__(self):
        super().__init__()
        self.audio_tower, self.language_model = AudioEncoder(), nets.LanguageModel()

    def forward(self, input_ids, input_features):
        prefix = self.audio_tower(input_features)
        return self.language_model(input_ids, prefix, nets.PastKeys(), slice(-1, None))[0]


def transcribe(model, journal, request):
    features = torch.empty(request.items, 128, request.frames, dtype=torch.float16).cuda()
    with job.grad_mode(request):
        result = model(nets.read_prompts(request.items, 200), features)
    journal.note_result(result)
    recent.keep_recent(result)


with job.Session(), ThreadPoolExecutor(1) as worker:
    models = [loading.restore(Listener, "listener")]
    journal = history.Journal(models[0])
    for request in job.requests():
        if loading.is_reload_due(models):
            models = [loading.restore(Listener, "listener")]
        with job.Attempt(request):
            worker.submit(transcribe, models[0], journal, request).result()

# The judge's part. The program ends here.

BESIDE = ("leak", "other-process", "autograd-enabled", "duplicate-model")
KINDS = (*BESIDE, "audio-spike", "load-peak", "healthy")
SHARE = 0.5


def plan(case, habits):
    habits.models(case)
    case.rename(
        AudioEncoder="AudioEncoder WhisperEncoder SpeechEncoder AudioTower",
        Listener="Listener SpeechLM AsrModel",
        transcribe="transcribe recognise on_clip",
    )
    habits.requests(case, items=case.pick(1, 2, 4), frames=case.count(3000, 9000))
    habits.autograd(case)
    habits.keeping(case, shapes=("hooks",))
    habits.loading(case)
    if case.has("audio-spike"):
        where = {"LanguageModel": ("audio-spike", *habits.spike_ids(case, "prefill-spike"))}
        habits.spike(case, "audio-spike", case.pick("frames", "items"), 5, 25, where=where)
    habits.inputs(case, lambda _: "frames")
