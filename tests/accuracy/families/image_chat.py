"""Answers questions about pictures with a vision-language model of its own."""

import gc

import history
import job
import loading
import nets
import recent
import torch
from job import cfg
from torch import nn


class Assistant(nn.Module):
    def __init__(self):
        super().__init__()
        self.vision_tower = nets.VisionEncoder(cfg.width)
        self.language_model = nets.LanguageModel()

    def forward(self, input_ids, pixel_values=None, cache=None):
        prefix = None if pixel_values is None else self.vision_tower(pixel_values)
        positions = slice(None) if cfg.all_logits else slice(-1, None)
        return self.language_model(input_ids, prefix, cache, positions)


def answer(model, request):
    cache = nets.PastKeys()
    pixels = nets.read_images(request.items, request.pixels)
    hidden, scores = model(nets.read_prompts(request.items, request.tokens), pixels, cache)
    for _ in range(cfg.new_tokens):
        _, scores = model(scores[:, -1:].argmax(dim=-1), cache=cache)
    return hidden.float()


def handle(model, journal, request):
    with job.grad_mode(request):
        result = answer(model, request)
    journal.note_result(result)
    recent.keep_recent(result)


def main():
    model, earlier = loading.restore(Assistant, "assistant"), []
    journal = history.Journal(model)
    for request in job.requests():
        if job.is_time_for("reload", cfg.reload_at):
            if cfg.old_copy == "kept":
                earlier.append(model)
            elif cfg.old_copy == "released":
                model = None
                gc.collect()
                torch.cuda.empty_cache()
            model = loading.restore(Assistant, "assistant")
        with job.Attempt(request):
            handle(model, journal, request)


with job.Session():
    main()

# The judge's part. The program ends here.

BESIDE = ("leak", "other-process", "vision-spike", "autograd-enabled", "duplicate-model")
KINDS = (
    *BESIDE,
    *("quadratic-attention", "prefill-spike", "logits-spike", "uneven-split"),
    *("weights-too-large", "wide-weights", "load-peak", "memory-limit", "healthy"),
)
SHARE = 2


def plan(case, habits):
    habits.models(case)
    case.rename(
        Assistant="Assistant ChatModel MiniVLM Captioner MultiModalLM OmniForConditionalGeneration",
        answer="answer generate chat describe respond",
        handle="handle on_request process serve_one",
    )
    case.set(all_logits=False, new_tokens=case.pick(0, 1, 2))
    sizes = {"pixels": case.count(150_000, 1_000_000), "tokens": case.count(300, 3000)}
    habits.requests(case, items=case.pick(1, 1, 2, 4), **sizes)
    habits.autograd(case)
    habits.keeping(case)
    habits.loading(case)

    vision, prefill, logits = (
        habits.spike_ids(case, f"{name}-spike") for name in ("vision", "prefill", "logits")
    )
    by_place = {"VisionEncoder|read_images": vision, habits.IN_HEAD: logits}
    if case.has("vision-spike"):
        habits.spike(case, "vision-spike", "pixels", 8, 40, ids=vision)
    if case.has("prefill-spike"):
        habits.spike(case, "prefill-spike", "tokens", 6, 30, ids=prefill)
    if case.has("quadratic-attention"):
        case.fault("quadratic-attention", eager_attention=True)
        field = "tokens" if case.has("vision-spike") else case.pick("pixels", "pixels", "tokens")
        ids = vision if field == "pixels" else prefill
        habits.spike(case, "quadratic-attention", field, 2.5, 6, ids=ids, where=by_place)
    if case.has("logits-spike"):
        case.fault("logits-spike", all_logits=True, ids=logits)
        if case.chance(0.6):
            habits.spike(case, "logits-spike", "tokens", 2, 6, ids=prefill, where=by_place)
    if case.has("weights-too-large"):
        habits.larger_model(case)
    if case.has("uneven-split"):
        case.set(gpus=2, split=[0.5, 0.5], depth=8, vocabulary=32000)
        share = case.random.uniform(0.75, 0.92)
        second_is_empty = {"restore": ("uneven-split", "weights-too-large", "idle-gpus")}
        case.fault("uneven-split", split=[share, 1 - share], where=second_is_empty, begins=-1)
        if case.chance(0.7):
            case.set(pause_at=0)
        case.edits["even-split"] = habits.switch("split", [0.5, 0.5])

    in_language = "LanguageModel|read_prompts"
    habits.inputs(
        case, lambda failure: "tokens" if habits.is_at(failure, in_language) else "pixels"
    )
    case.edits["last-logits"] = habits.switch("all_logits", False)
