"""Fine-tunes a language model, with or without a vision tower, and validates it now and then."""

import history
import job
import loading
import nets
import torch
import torch.nn.functional as F
import training
from job import cfg
from torch import nn
from torch.utils.checkpoint import checkpoint


class Learner(nn.Module):
    def __init__(self):
        super().__init__()
        self.vision_tower = nets.VisionEncoder(cfg.width) if cfg.has_tower else None
        self.language_model = nets.LanguageModel()

    def token_loss(self, hidden, labels):
        logits = self.language_model.lm_head(hidden).float()
        return F.cross_entropy(logits, labels, reduction="sum")

    def forward(self, input_ids, pixel_values, labels):
        prefix = self.vision_tower(pixel_values) if self.vision_tower else None
        hidden = self.language_model(input_ids, prefix)[0][:, -labels.shape[1] :].flatten(0, 1)
        if cfg.pieces == 1:
            return self.token_loss(hidden, labels.flatten()) / len(hidden)
        pairs = zip(hidden.chunk(cfg.pieces), labels.flatten().chunk(cfg.pieces))
        losses = [checkpoint(self.token_loss, *pair, use_reentrant=False) for pair in pairs]
        return sum(losses) / len(hidden)


def loss_on(model, batch):
    ids = nets.read_prompts(batch.items, batch.tokens)
    return model(ids, nets.read_images(batch.items, 100_000) if cfg.has_tower else None, ids)


def train_step(model, optimizer, batch):
    loss = loss_on(model.train(), batch)
    loss.backward()
    if batch.is_last:
        optimizer.step()
        optimizer.zero_grad()
    return loss.item()


def evaluate(model, batch):
    with torch.set_grad_enabled(batch.grad):
        return loss_on(model.eval(), batch)


def fit():
    model = loading.restore(Learner, "base")
    optimizer, journal = training.make_optimizer(model), history.Journal(model)
    for batch in job.requests():
        with job.Attempt(batch):
            if batch.validates:
                evaluate(model, batch).item()
            else:
                train_step(model, optimizer, batch)
            journal.count += 1


with job.Session():
    fit()

# The judge's part. The program ends here.

BESIDE = ("other-process", "other-process", "leak")
KINDS = (
    *BESIDE[1:],
    *("training-state", "logits-spike", "activation-spike", "autograd-enabled", "healthy"),
)


def plan(case, habits):
    habits.models(case)
    case.rename(
        Learner="Learner SftModel Policy FineTuned",
        token_loss="token_loss compute_loss criterion lm_loss",
        train_step="train_step training_step update train_one_batch",
        evaluate="evaluate validate eval_step",
        fit="fit train run_epoch",
        make_optimizer="make_optimizer configure_optimizers prepare",
    )
    case.set(
        load_style=case.pick("on-gpu", "empty", "each-tensor", "moved"),
        vocabulary=case.pick(16000, 32000),
        depth=case.count(3, 6),
        tower_depth=3,
        has_tower=case.chance(0.4),
    )
    items = case.pick(1, 2, 4)
    tokens = case.count(128, 1000) if case.kind == "training-state" else case.count(1000, 4000)
    habits.requests(case, items=items, most=(6, 15), tokens=tokens // items)
    habits.keeping(case, shapes=("hooks",))
    habits.training(case)
    batches = case.settings["requests"]
    for step, batch in enumerate(batches):
        batch.update(validates=step % 4 == 3, grad=False)

    if case.has("autograd-enabled"):  # validation takes larger batches, since it keeps nothing
        step = case.random.randrange(len(batches))
        batches[step].update(validates=True, items=items * case.pick(4, 6, 8))
        case.set(vocabulary=8000, checkpointing=False)
        case.fault("autograd-enabled", requests={step: {"grad": True}}, begins=step)
        case.set(pause_at=step)
    if case.has("logits-spike"):
        case.set(vocabulary=case.pick(128256, 151936, 262144), pieces=16)
        case.fault("logits-spike", pieces=1, ids=habits.spike_ids(case, "logits-spike"))
    if case.has("activation-spike"):
        case.set(checkpointing=False, vocabulary=8000)
        for batch in batches:
            batch["validates"] = False
        habits.training_spike(case)
    habits.in_pieces(case, r"token_loss|backward")
    case.edits["inference-mode"] = habits.stop_recording
