"""Fine-tunes a captioner whose decoder attends to an image, with gradient accumulation."""

import job
import loading
import torch
import torch.nn.functional as F
import training
from job import cfg
from torch import nn
from torch.utils.checkpoint import checkpoint


def attend(q, k, v, causal=False):
    q, k, v = (t.unflatten(-1, (-1, 64)).transpose(1, 2) for t in (q, k, v))
    return F.scaled_dot_product_attention(q, k, v, is_causal=causal).transpose(1, 2).flatten(2)


class Stratum(nn.Module):
    def __init__(self, dim, context_dim=None):
        super().__init__()
        self.ln_1, self.ln_2 = nn.LayerNorm(dim), nn.LayerNorm(dim)
        self.qkv, self.dense = nn.Linear(dim, 3 * dim), nn.Linear(dim, dim)
        self.intermediate, self.output = nn.Linear(dim, 4 * dim), nn.Linear(4 * dim, dim)
        if context_dim:
            self.cross_q, self.cross_kv = nn.Linear(dim, dim), nn.Linear(context_dim, 2 * dim)

    def forward(self, x, context=None):
        x = x + self.dense(attend(*self.qkv(self.ln_1(x)).chunk(3, -1), context is not None))
        if context is not None:
            x = x + attend(self.cross_q(x), *self.cross_kv(context).chunk(2, -1))
        return x + self.output(F.gelu(self.intermediate(self.ln_2(x))))


class Stack(nn.Module):
    def run_stack(self, x, *context):
        for layer in self.layer:
            if cfg.checkpointing and self.training:
                x = checkpoint(layer, x, *context, use_reentrant=False)
            else:
                x = layer(x, *context)
        return x


class Seer(Stack):
    def __init__(self):
        super().__init__()
        self.patch_embedding = nn.Conv2d(3, cfg.tower_width, 16, 16)
        self.layer = nn.ModuleList(Stratum(cfg.tower_width) for _ in range(3))

    def forward(self, pixel_values):
        return self.run_stack(self.patch_embedding(pixel_values).flatten(2).mT.contiguous())


class Describer(Stack):
    def __init__(self):
        super().__init__()
        self.word_embeddings = nn.Embedding(cfg.vocabulary, cfg.width)
        self.layer = nn.ModuleList(Stratum(cfg.width, cfg.tower_width) for _ in range(cfg.depth))

    def forward(self, input_ids, image_embeds):
        return self.run_stack(self.word_embeddings(input_ids), image_embeds)


class Captioner(nn.Module):
    def __init__(self):
        super().__init__()
        self.vision_model, self.text_decoder = Seer(), Describer()
        self.cls = nn.Linear(cfg.width, cfg.vocabulary)

    def caption_loss(self, states, labels):
        logits = self.cls(states)
        return F.cross_entropy(logits.float(), labels)

    def forward(self, pixel_values, input_ids):
        image_embeds = self.vision_model(pixel_values)
        states = self.text_decoder(input_ids, image_embeds)
        flat, labels = states.flatten(0, 1), input_ids.flatten()
        if cfg.pieces == 1:
            return self.caption_loss(flat, labels), states
        parts = zip(flat.chunk(cfg.pieces), labels.chunk(cfg.pieces))
        total = sum(checkpoint(self.caption_loss, *part, use_reentrant=False) for part in parts)
        return total / cfg.pieces, states


class Coach:
    def __init__(self):
        self.model = loading.restore(Captioner, "captioner")
        self.optimizer = training.make_optimizer(self.model)
        self.global_step, self.outputs = 0, []

    def to_device(self, batch):
        pixel_values = torch.empty(batch.items, 3, 224, 224, dtype=loading.DTYPE)
        input_ids = torch.ones(batch.items, batch.tokens, dtype=torch.long)
        return pixel_values.cuda(), input_ids.cuda()

    def learn(self, batch):
        loss, states = self.model.train()(*self.to_device(batch))
        (loss / cfg.accumulation).backward()
        if batch.is_last and (self.global_step + 1) % cfg.accumulation == 0:
            self.optimizer.step()
            self.optimizer.zero_grad(set_to_none=True)
        return states.detach()

    def check(self, batch):
        with torch.set_grad_enabled(batch.grad):
            loss, states = self.model.eval()(*self.to_device(batch))
        loss.item()
        return states.detach()

    def on_batch(self, batch):
        states = self.check(batch) if batch.validates else self.learn(batch)
        if cfg.leak and self.global_step >= cfg.leak_from:
            if cfg.leak == "copies":
                states = states[:, : max(1, int(batch.tokens * cfg.leak_share))].float()
            self.outputs.append(states[:, 0] if cfg.leak == "views" else states)
        self.global_step += batch.is_last


with job.Session():
    coach = Coach()
    for batch in job.requests():
        with job.Attempt(batch):
            coach.on_batch(batch)

# The judge's part. The program ends here.

BESIDE = ("other-process", "other-process", "leak")
KINDS = (
    *BESIDE[1:],
    *("training-state", "logits-spike", "activation-spike", "autograd-enabled"),
    *("memory-limit", "healthy"),
)


def plan(case, habits):
    case.names_tell = case.chance(0.8)
    case.rename(
        Stratum="BertLayer TransformerLayer Block",
        Captioner="Captioner BlipForCaptioning Img2Text",
        Coach="Trainer Solver Runner",
        learn="training_step train_batch run_iter",
        check="validation_step val_batch evaluate",
        restore="restore load_pretrained build_model",
    )
    if case.names_tell:
        case.rename(Seer="VisionTransformer ImageEncoder", Describer="TextDecoder CaptionLM")
    case.set(
        load_style=case.pick("on-gpu", "empty", "each-tensor", "moved"),
        width=case.pick(1536, 2048, 2560),
        depth=case.count(3, 4),
        tower_width=case.pick(768, 1024),
        vocabulary=case.pick(10000, 30524),
        accumulation=case.pick(2, 2, 3),
    )
    items = case.pick(2, 4) if case.has("training-state") else case.pick(8, 16, 32)
    habits.requests(case, items=items, most=(6, 13), tokens=case.count(128, 384))
    batches = case.settings["requests"]
    while len(batches) < 4:  # enough to reach the optimiser's step, and go on from it
        batches.append(dict(batches[0]))
    for step, batch in enumerate(batches):
        batch.update(validates=step % 6 == 4, grad=False)
    habits.keeping(case, shapes=("results", "views", "copies"))
    habits.training(case)

    if case.has("autograd-enabled"):  # validation takes larger batches, since it keeps nothing
        step = case.random.randrange(len(batches))
        batches[step].update(validates=True, items=items * case.pick(3, 4, 6))
        case.set(vocabulary=10000, checkpointing=False, pause_at=step)
        case.fault("autograd-enabled", requests={step: {"grad": True}}, begins=step)
    if case.has("logits-spike"):
        case.set(vocabulary=case.pick(151936, 250002, 257216), pieces=8)
        case.fault("logits-spike", pieces=1, ids=habits.spike_ids(case, "logits-spike"))
    if case.has("activation-spike"):
        case.set(checkpointing=False, vocabulary=10000)
        for batch in batches:
            batch["validates"] = False
        ids = ("activation-spike", "prefill-spike")
        where = {"caption_loss|backward": (*ids, "logits-spike"), "Seer": (*ids, "vision-spike")}
        field = case.pick("tokens", "items")
        habits.spike(case, "activation-spike", field, 3, 8, ids=ids, where=where)
    habits.in_pieces(case, "caption_loss|backward")
    case.edits["inference-mode"] = habits.stop_recording
