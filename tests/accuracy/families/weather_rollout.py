"""Fine-tunes a weather model on its own rolled-out forecasts, and verifies it as an ensemble."""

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

VARIABLES, PATCH = 69, 8
VERIFIED_POINTS = 721 * 1440


class Forecaster(nn.Module):
    """From the state of the atmosphere to the state six hours on."""

    def __init__(self):
        super().__init__()
        self.lift = nn.Linear(VARIABLES * PATCH**2, cfg.width)
        self.processor = nn.ModuleList(nets.Block(cfg.width) for _ in range(cfg.depth))
        self.tendency = nn.Linear(cfg.width, VARIABLES * PATCH**2)

    def forward(self, state):
        return state + self.tendency(nets.through(self.processor, self.lift(state)))


def read_analysis(sample):
    shape = (sample.items, sample.cells, VARIABLES * PATCH**2)
    return torch.empty(shape, dtype=loading.DTYPE).cuda()


def unroll(model, sample):
    state, error = read_analysis(sample), 0
    for _ in range(cfg.lead_steps):
        state = model(state)
        error = error + F.l1_loss(state.float(), read_analysis(sample).float())
    return state, error / cfg.lead_steps


def ensemble_score(members):
    """The continuous ranked probability score of the temperature at two metres."""
    forecasts = torch.empty(members, VERIFIED_POINTS).cuda()
    observed = torch.empty(VERIFIED_POINTS).cuda()
    skill, spread = (forecasts - observed).abs_().mean(), 0
    for band in forecasts.chunk(cfg.pieces, dim=1):
        spread += (band[:, None] - band[None]).abs_().mean() / cfg.pieces
    return (skill - spread / 2).item()


class Experiment:
    def __init__(self):
        self.net = loading.restore(Forecaster, "era5-pretrained")
        self.optimizer = training.make_optimizer(self.net)
        self.journal = history.Journal()

    def fit_sample(self, sample):
        state, error = unroll(self.net.train(), sample)
        error.backward()
        if sample.is_last:
            nn.utils.clip_grad_norm_(self.optimizer.param_groups[0]["params"], 32.0)
            self.optimizer.step()
            self.optimizer.zero_grad()
        return state.detach()

    def hindcast(self, sample):
        with torch.set_grad_enabled(sample.grad):
            state, error = unroll(self.net.eval(), sample)
        error.item()
        return state.detach()

    def consume(self, sample):
        state = self.hindcast(sample) if sample.held_out else self.fit_sample(sample)
        if sample.held_out:
            ensemble_score(sample.members)
        fields = state.float()
        self.journal.note_result(fields)
        recent.keep_recent(fields)


with job.Session():
    experiment = Experiment()
    for sample in job.requests():
        with job.Attempt(sample):
            experiment.consume(sample)

# The judge's part. The program ends here.

BESIDE = ("leak", "other-process")
KINDS = (
    *BESIDE,
    *("training-state", "activation-spike", "quadratic-attention", "autograd-enabled"),
    *("large-request", "memory-limit", "healthy"),
)


def plan(case, habits):
    habits.models(case)
    case.rename(
        Forecaster="Forecaster Aurora ClimaX EarthTransformer Stormer",
        Experiment="Experiment RolloutTrainer Finetuner",
        unroll="unroll rollout autoregress",
        fit_sample="fit_sample train_step optimise",
        hindcast="hindcast validate score_holdout",
        ensemble_score="ensemble_score crps kernel_crps",
    )
    case.set(
        load_style=case.pick("on-gpu", "empty", "each-tensor", "moved"),
        width=case.pick(1536, 2048, 2560),
        depth=case.count(3, 4),
        lead_steps=case.pick(1, 2, 2),
    )
    is_coarse = case.has("training-state")
    items, cells = (1, case.count(256, 600)) if is_coarse else (case.pick(1, 2, 4), 2025)
    habits.requests(case, items=items, most=(6, 24), cells=cells, members=case.count(4, 8))
    samples = case.settings["requests"]
    for step, sample in enumerate(samples):
        sample.update(cells=cells, held_out=step % 5 == 3, grad=False)
    habits.keeping(case, shapes=("results", "views", "copies", "cat"))
    habits.training(case)

    if case.kind == "leak":
        case.set(lead_steps=1, depth=3)
    if is_coarse:
        case.set(width=case.pick(2560, 3072, 4096))
    if case.has("activation-spike"):  # a finer grid, or more dates at once
        case.set(checkpointing=False)
        for sample in samples:
            sample["held_out"] = False
        habits.spike(case, "activation-spike", case.pick("cells", "items"), 3, 8)
    if case.has("quadratic-attention"):
        case.fault("quadratic-attention", eager_attention=True)
    if case.has("autograd-enabled"):
        step = case.random.randrange(1, len(samples))
        samples[step].update(held_out=True, items=items * case.pick(2, 3, 4))
        case.set(checkpointing=False, pause_at=step)
        case.fault("autograd-enabled", requests={step: {"grad": True}}, begins=step)
    if case.has("large-request"):
        for step in habits.spike(case, "large-request", "members", 10, 20).requests:
            samples[step]["held_out"] = True

    habits.inputs(case, lambda at: "members" if habits.is_at(at, "ensemble_score") else "cells")
    habits.in_pieces(case, "ensemble_score")
    case.edits["inference-mode"] = habits.stop_recording
