"""Fine-tunes a vision-language model to answer with a mask of the object that a phrase means."""

import history
import job
import loading
import nets
import recent
import torch
import torch.nn.functional as F
import training
from job import cfg
from torch import nn
from torch.utils.checkpoint import checkpoint

ANSWER_TOKENS, MASK_WIDTH, MASK_GRID = 32, 256, 64


class MaskDecoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.neck = nn.Conv2d(3, MASK_WIDTH, 16, stride=16)
        self.upscale = nn.ConvTranspose2d(MASK_WIDTH, 32, 4, stride=4)
        self.text_hidden_fcs = nn.Linear(cfg.width, 32)

    def forward(self, images, seg_states):
        images = F.interpolate(images.to(seg_states.dtype), (16 * MASK_GRID, 16 * MASK_GRID))
        features = self.upscale(F.gelu(self.neck(images)))
        return torch.einsum("bnc,bchw->bnhw", self.text_hidden_fcs(seg_states), features)


class LayerCache(dict):
    def update(self, layer, k, v):
        self[layer] = k.contiguous(), v.contiguous()
        return self[layer]


class Referrer(nn.Module):
    def __init__(self):
        super().__init__()
        self.llm, self.mask_decoder = nets.LanguageModel(), MaskDecoder()

    def token_loss(self, states, labels):
        return F.cross_entropy(self.llm.lm_head(states).float(), labels, reduction="sum")

    def text_loss(self, hidden, input_ids):
        """Only the answer has labels, but the usual code makes logits for the prompt too."""
        kept = input_ids.size(1) if cfg.all_logits else min(ANSWER_TOKENS, input_ids.size(1))
        states, labels = hidden[:, -kept:].flatten(0, 1), input_ids[:, -kept:].flatten()
        if cfg.pieces == 1:
            return self.token_loss(states, labels) / len(labels)
        parts = zip(states.chunk(cfg.pieces), labels.chunk(cfg.pieces))
        losses = [checkpoint(self.token_loss, *part, use_reentrant=False) for part in parts]
        return sum(losses) / len(labels)

    def forward(self, images, image_features, input_ids):
        cache = LayerCache() if cfg.use_cache else None
        hidden, _ = self.llm(input_ids, image_features, cache)
        masks = self.mask_decoder(images, hidden[:, -3:])
        return {"loss": self.text_loss(hidden, input_ids), "masks": masks, "past": cache}, hidden


def dice_loss(masks):
    predicted = masks.float().sigmoid().flatten(2)
    target = torch.empty(predicted.shape, dtype=torch.bool).cuda()
    overlap = 2 * (predicted * target).sum(-1)
    return (1 - (overlap + 1) / (predicted.sum(-1) + target.sum(-1) + 1)).mean()


class Tuner:
    def __init__(self):
        self.vision_tower = loading.restore(lambda: nets.VisionEncoder(cfg.width), "clip")
        self.model = loading.restore(Referrer, "llava-seg")
        self.optimizer = training.make_optimizer(self.model)
        if cfg.adapters:  # the mask decoder is new, so it is trained whole
            head = self.model.mask_decoder.requires_grad_()
            self.optimizer.param_groups[0]["params"] += head.parameters()
        self.meter = history.Journal()

    def compute_loss(self, batch):
        images = nets.read_images(batch.items, batch.pixels)
        with torch.no_grad():
            features = self.vision_tower(images)
        output, hidden = self.model(images, features, nets.read_prompts(batch.items, batch.tokens))
        output["loss"] = output["loss"] + 0.5 * dice_loss(output["masks"])
        return output, hidden

    def learn_batch(self, batch):
        self.model.train()
        output, hidden = self.compute_loss(batch)
        output["loss"].backward()
        if batch.is_last:
            self.optimizer.step()
            self.optimizer.zero_grad(set_to_none=True)
        return hidden.detach()

    def check_batch(self, batch):
        self.model.eval()
        with torch.set_grad_enabled(batch.grad):
            output, hidden = self.compute_loss(batch)
        output["loss"].item()
        return hidden.detach()

    def run_batch(self, batch):
        states = (self.check_batch if batch.is_val else self.learn_batch)(batch).float()
        self.meter.note_result(states)
        recent.keep_recent(states)


def main():
    tuner = Tuner()
    for batch in job.requests():
        with job.Attempt(batch):
            tuner.run_batch(batch)


with job.Session():
    main()

# The judge's part. The program ends here.

BESIDE = ("leak", "other-process")
KINDS = (
    *BESIDE,
    *("training-state", "activation-spike", "vision-spike", "logits-spike", "unused-kv-cache"),
    *("quadratic-attention", "autograd-enabled", "memory-limit", "healthy"),
)
SHARE = 4


def plan(case, habits):
    habits.models(case)
    case.rename(
        Referrer="LISAForCausalLM GLaMM PixelLM SegLlava",
        MaskDecoder="MaskDecoder SegHead PixelDecoder",
        LayerCache="DynamicCache LayerCache PastKeyValues",
        Tuner="Trainer SegTrainer Runner",
        learn_batch="training_step train_one_batch train_iter",
        check_batch="validation_step evaluate eval_step",
    )
    case.set(width=case.pick(2048, 2560, 3072), depth=case.count(3, 4), tower_depth=2)
    case.set(load_style=case.pick("on-gpu", "empty", "each-tensor", "moved"))
    case.set(all_logits=False, use_cache=False)
    is_whole = case.has("training-state")
    items = 1 if is_whole else case.pick(2, 4, 4)
    tokens = case.count(150, 500) if is_whole else case.count(600, 2000)
    pixels = case.pick(336, 384, 448) ** 2
    habits.requests(case, items=items, most=(6, 26), tokens=tokens, pixels=pixels)
    batches = case.settings["requests"]
    for step, batch in enumerate(batches):
        batch.update(pixels=pixels, is_val=step % 6 == 4, grad=False)
    habits.keeping(case, shapes=("results", "views", "copies", "pieces", "cat"))
    habits.training(case)

    if case.kind == "leak":  # or what is kept would be slight beside the activations
        case.set(checkpointing=True, depth=3)
    if case.kind == "activation-spike":
        for batch in batches:
            batch["is_val"] = False
    if case.has("activation-spike"):
        habits.training_spike(case)
    if case.has("vision-spike"):  # photographs that were not resized
        ids = habits.spike_ids(case, "vision-spike")
        habits.spike(case, "vision-spike", "pixels", 60, 200, ids=ids)
    if case.has("logits-spike"):
        case.set(vocabulary=case.pick(128256, 151936))
        case.fault("logits-spike", all_logits=True, ids=habits.spike_ids(case, "logits-spike"))
    if case.has("unused-kv-cache"):
        case.set(depth=case.count(8, 10), width=2048, groups=1, checkpointing=True)
        case.fault("unused-kv-cache", use_cache=True)
    if case.has("quadratic-attention"):
        case.fault("quadratic-attention", eager_attention=True)
    if case.has("autograd-enabled"):  # validation takes larger batches, as it should need less
        step = case.random.randrange(1, len(batches))
        batches[step].update(is_val=True, items=items * case.pick(2, 4))
        case.set(checkpointing=False, pause_at=step)
        case.fault("autograd-enabled", requests={step: {"grad": True}}, begins=step)

    def field_of(failure):
        batch = case.settings_with(case.faults)["requests"][failure["step"]]
        return "pixels" if batch["pixels"] / 14**2 > 2 * batch["tokens"] else "tokens"

    habits.inputs(case, field_of)
    habits.in_pieces(case, "text_loss|backward")
    case.edits["inference-mode"] = habits.stop_recording
    case.edits["last-logits"] = habits.switch("all_logits", False)
    case.edits["no-kv-cache"] = habits.switch("use_cache", False)
