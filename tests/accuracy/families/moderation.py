"""Screens uploaded posts with three classifiers: of the text, the pictures and the sound."""

import collections
import functools
from concurrent.futures import ThreadPoolExecutor

import job
import loading
import nets
import torch
import torch.nn.functional as F
from job import cfg
from torch import nn

CATEGORIES = 14
CHECKS = {}


class TextGuard(nn.Module):
    """A decoder with a classification head on its last token."""

    def __init__(self):
        super().__init__()
        self.model = nets.LanguageModel(has_head=False)
        self.score = nn.Linear(cfg.width, CATEGORIES, bias=False)

    def forward(self, input_ids):
        past_key_values = nets.PastKeys() if cfg.use_cache else None
        hidden, _ = self.model(input_ids, cache=past_key_values)
        return {"logits": self.score(hidden[:, -1]), "features": hidden, "past": past_key_values}


class ImageFilter(nn.Module):
    def __init__(self):
        super().__init__()
        self.vision_model = nets.VisionEncoder(768)
        self.classifier = nn.Linear(768, CATEGORIES)

    def forward(self, pixel_values):
        features = self.vision_model(pixel_values)
        return {"logits": self.classifier(features.mean(dim=1)), "features": features}


class AudioTagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.subsample = nn.Conv1d(80, 1024, 4, stride=2, padding=1)
        self.layers = nn.ModuleList(nets.Block(1024) for _ in range(cfg.tower_depth))
        self.head = nn.Linear(1024, CATEGORIES)

    def forward(self, fbank):
        x = F.gelu(self.subsample(fbank)).transpose(1, 2).contiguous()
        for layer in self.layers:
            x = layer(x)
        return {"logits": self.head(x).amax(dim=1), "features": x}


def check(name):
    return functools.partial(CHECKS.setdefault, name)


@check("text")
def check_text(models, post):
    return models.text[0](nets.read_prompts(post.items, post.tokens))


@check("image")
def check_pictures(models, post):
    return models.image(nets.read_images(post.items, post.pixels))


@check("audio")
def check_sound(models, post):
    fbank = torch.empty(post.items, 80, post.frames, dtype=loading.DTYPE).cuda()
    return models.audio(fbank)


class ModelStore:
    def __init__(self):
        self.image = loading.restore(ImageFilter, "image-safety")
        self.audio = loading.restore(AudioTagger, "audio-events")
        self.text = [loading.restore(TextGuard, "guard")]

    def refresh_policy(self):
        if loading.is_reload_due(self.text):
            self.text = [loading.restore(TextGuard, "guard")]


class Moderator:
    def __init__(self, models):
        self.models, self.seen = models, 0
        self.appeals = collections.defaultdict(list)
        self.last_scores = collections.deque(maxlen=cfg.recent_results)

    def file_for_appeal(self, name, features):
        if cfg.leak == "views":
            features = features[:, -1]
        elif cfg.leak == "copies":
            features = features[..., : max(1, int(features.size(-1) * cfg.leak_share))]
            features = features.detach().clone()
        self.appeals[name].append(features)

    def run_check(self, name, post):
        with job.grad_mode(post):
            output = CHECKS[name](self.models, post)
        if cfg.leak and self.seen > cfg.leak_from:
            self.file_for_appeal(name, output["features"])
        self.last_scores.append(output["logits"].detach().sigmoid())
        return output["logits"].float().sigmoid().amax(dim=1).tolist()

    def review(self, post):
        self.seen += 1
        risks = [self.run_check(name, post) for name in cfg.order]
        return ["block" if max(risk) > 0.8 else "allow" for risk in zip(*risks)]


with job.Session(), ThreadPoolExecutor(1) as executor:
    moderator = Moderator(ModelStore())
    for post in job.requests():
        moderator.models.refresh_policy()
        with job.Attempt(post):
            executor.submit(moderator.review, post).result()

# The judge's part. The program ends here.

BESIDE = ("leak", "other-process", "autograd-enabled", "duplicate-model")
KINDS = (
    *BESIDE,
    *("vision-spike", "audio-spike", "prefill-spike", "quadratic-attention", "unused-kv-cache"),
    *("weights-too-large", "wide-weights", "load-peak", "memory-limit", "healthy"),
)


def plan(case, habits):
    habits.models(case)
    case.rename(
        TextGuard="TextGuard LlamaForSequenceClassification ToxicityModel PolicyClassifier",
        ImageFilter="ImageFilter NsfwDetector ViTForImageClassification SafetyChecker",
        AudioTagger="AudioTagger ASTForAudioClassification SpeechToxicity SoundEventNet",
        Moderator="Moderator TrustAndSafety ModerationService",
        review="review moderate screen_post",
        file_for_appeal="file_for_appeal audit save_evidence",
    )
    case.set(use_cache=False, depth=case.count(3, 5), tower_depth=case.count(2, 3))
    case.set(order=case.random.sample(["text", "image", "audio"], 3))
    sizes = {"tokens": case.count(400, 1500), "pixels": case.count(150_000, 500_000)}
    sizes["frames"] = case.count(1000, 3000)
    habits.requests(case, items=case.pick(2, 4, 8), most=(5, 15), **sizes)
    habits.autograd(case)
    habits.keeping(case, shapes=("results", "views", "copies"))
    habits.harmless_lines(case, "self.last_scores.append")
    habits.loading(case)
    if case.has("weights-too-large"):
        habits.larger_model(case)

    text, vision = ("prefill-spike", "activation-spike"), ("vision-spike", "activation-spike")
    if case.has("vision-spike"):  # classifiers, each on its own, and no language model's towers
        habits.spike(case, "vision-spike", "pixels", 8, 30, ids=vision)
    if case.has("audio-spike"):
        habits.spike(case, "audio-spike", "frames", 12, 50, ids=("audio-spike", "activation-spike"))
    if case.has("prefill-spike"):
        habits.spike(case, "prefill-spike", "tokens", 6, 20, ids=text)
    if case.has("quadratic-attention"):
        case.fault("quadratic-attention", eager_attention=True)
        field, ids = case.pick(("tokens", text), ("pixels", vision))
        habits.spike(case, "quadratic-attention", field, 3, 6, ids=ids)
    if case.has("unused-kv-cache"):
        case.set(depth=case.count(10, 14), width=2048, groups=case.pick(1, 1, 4))
        case.fault("unused-kv-cache", use_cache=True)
        if case.chance(0.5):
            habits.spike(case, "unused-kv-cache", "tokens", 2, 6, ids=text)

    field_of = habits.by_place({"check_pictures": "pixels", "check_sound": "frames", "": "tokens"})

    habits.inputs(case, field_of)
    case.edits["no-kv-cache"] = habits.switch("use_cache", False)
    case.edits["unload-other-model"] = habits.switch("takes_turns", True)
