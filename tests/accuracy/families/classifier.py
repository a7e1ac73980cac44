"""Trains a network of torchvision, with mixed precision and gradient accumulation."""

import copy
import functools

import job
import placing
import torch
from job import cfg
from torch import nn
from torch.utils.checkpoint import checkpoint
from torchvision.models import convnext, resnet
from training import Momentum8bit

device = torch.device("cuda")
LAYOUT = torch.channels_last if cfg.channels_last else torch.contiguous_format


def architecture():
    if cfg.arch == "resnet":
        return resnet.ResNet(resnet.Bottleneck, cfg.stages, cfg.classes, width_per_group=cfg.base)
    widths = [cfg.base * times for times in (1, 2, 4, 8)]
    stages = map(convnext.CNBlockConfig, widths, [*widths[1:], None], cfg.stages)
    return convnext.ConvNeXt(list(stages), 0.1, num_classes=cfg.classes)


def residual_blocks(net):
    return [m for m in net.modules() if isinstance(m, (resnet.Bottleneck, convnext.CNBlock))]


def create_model():
    with device:
        net = architecture()
    net = net.to(torch.bfloat16 if cfg.bits == 16 else torch.float32, memory_format=LAYOUT)
    budget = sum(p.numel() for p in net.parameters()) * cfg.trained_share
    for p in reversed(list(net.parameters())):
        p.requires_grad = budget > 0
        budget -= p.numel()
    if not placing.is_plain():
        placing.distribute(nn.ModuleList(residual_blocks(net)))
    return net


def create_optimizer(params):
    # Fused, a step under GradScaler does not depend on a value that the simulated GPU lacks.
    fused = cfg.amp == "float16" or None
    if cfg.state_share == 1:
        return torch.optim.Adam(params, 3e-4, fused=fused)
    if 0.25 <= cfg.state_share < 0.5:
        return Momentum8bit(params, {})
    return torch.optim.SGD(params, 0.1, momentum=0.9 * (cfg.state_share >= 0.5), fused=fused)


def to_device(batch):
    side = max(32, int(batch.pixels**0.5))
    images = torch.empty(batch.items, 3, side, side).to(device, non_blocking=True)
    labels = torch.zeros(batch.items, dtype=torch.long).to(device, non_blocking=True)
    return images.contiguous(memory_format=LAYOUT), labels


class Solver:
    def __init__(self):
        self.net, self.criterion = create_model(), nn.CrossEntropyLoss(label_smoothing=0.1)
        self.ema = copy.deepcopy(self.net).requires_grad_(False) if cfg.ema else None
        self.params = [p for p in self.net.parameters() if p.requires_grad]
        self.opt = create_optimizer(self.params)
        is_scaled = cfg.amp == "float16" and not isinstance(self.opt, Momentum8bit)
        self.scaler = torch.amp.GradScaler(enabled=is_scaled)
        self.autocast = torch.autocast("cuda", getattr(torch, cfg.amp or "float16"), bool(cfg.amp))
        self.it, self.micro, self.running_loss = 0, 0, 0
        self.seen, self.bank, self.samples, self.scores = [], None, {}, []
        for block in residual_blocks(self.net) if cfg.checkpointing else ():
            block.forward = functools.partial(checkpoint, block.forward, use_reentrant=False)
        if cfg.leak == "hooks":
            residual_blocks(self.net)[0].register_forward_hook(self.save_feature_map)

    def save_feature_map(self, module, inputs, output):
        if self.it >= cfg.leak_from:
            self.seen.append(output.detach())

    def keep_recent(self, images):
        self.samples[self.it % cfg.recent_results] = images[:8].clone()

    def log_batch(self, images):
        if cfg.recent_results:
            self.keep_recent(images)
        self.it += 1
        if self.it <= cfg.leak_from:
            return
        if cfg.leak == "results":
            self.seen.append(images)
        elif cfg.leak == "copies":
            self.seen.append(images[: max(1, int(len(images) * cfg.leak_share))] * 0.22 + 0.45)
        elif cfg.leak == "cat":
            rows = images.flatten()
            self.bank = rows if self.bank is None else torch.cat((self.bank, rows), 0)

    def train_iter(self, batch):
        self.net.train()
        images, labels = to_device(batch)
        with self.autocast:
            loss = self.criterion(self.net(images), labels) / cfg.accumulation
        self.scaler.scale(loss).backward()
        self.running_loss += loss.detach()
        self.micro += batch.is_last
        if batch.is_last and self.micro % cfg.accumulation == 0:
            if cfg.clips:
                self.scaler.unscale_(self.opt)
                nn.utils.clip_grad_norm_(self.params, 1.0)
            self.scaler.step(self.opt)
            self.scaler.update()
            self.opt.zero_grad(set_to_none=cfg.set_to_none)
            if self.ema:
                for average, p in zip(self.ema.parameters(), self.net.parameters()):
                    average.lerp_(p.detach(), 0.001)
        self.log_batch(images)

    def val_iter(self, batch):
        self.net.eval()
        images, _ = to_device(batch)
        with torch.set_grad_enabled(batch.grad), self.autocast:
            self.scores.append(self.net(images).detach().softmax(1))
        self.log_batch(images)


with job.Session():
    solver = Solver()
    for batch in job.requests():
        with job.Attempt(batch):
            (solver.val_iter if batch.validates else solver.train_iter)(batch)

# The judge's part. The program ends here.

BESIDE = ("leak", "other-process")
KINDS = (
    *BESIDE,
    *("activation-spike", "autograd-enabled", "training-state", "memory-limit", "healthy"),
)
USES_TRANSFORMERS = True  # for torchvision


def plan(case, habits):
    case.rename(
        Solver="Solver Trainer Runner Experiment",
        train_iter="train_iter train_batch run_step",
        val_iter="val_iter test_batch check_accuracy",
        log_batch="log_batch after_iter visualize",
    )
    is_wide = case.has("training-state")
    case.set(
        arch=case.pick("resnet", "resnet", "convnext"),
        stages=[1, 1, case.pick(1, 2, 3), 3 if is_wide else 1],
        base=case.pick(320, 384, 512) if is_wide else case.pick(64, 96, 128),
        classes=case.pick(10, 101, 1000),
        bits=32,
        amp=case.pick("float16", "float16", "bfloat16", None),
        channels_last=case.chance(0.3),
        clips=case.chance(0.4),
        set_to_none=case.chance(0.7),
        ema=case.chance(0.25),
        trained_share=0.05 if is_wide else 1,
        state_share=1 if is_wide else case.pick(1, 0.5),
    )
    items = case.pick(2, 4) if is_wide else case.pick(16, 32, 64, 128)
    side = 224 if is_wide else case.pick(224, 256, 384)
    habits.requests(case, items=items, most=(8, 14), pixels=side**2)
    habits.keeping(case, shapes=("hooks", "hooks", "results", "cat"))
    habits.harmless_lines(case, "self.samples[", "self.scores.append")
    batches = case.settings["requests"]
    case.set(accumulation=min(case.pick(1, 2, 4), len(batches)))
    period = case.settings["accumulation"] + case.pick(2, 3)
    for step, batch in enumerate(batches):
        batch.update(pixels=side**2, validates=step % period == period - 1, grad=False)

    if is_wide:
        case.fault("training-state", trained_share=1)
    if case.has("autograd-enabled"):  # validation takes larger batches, since it keeps nothing
        step = case.random.randrange(len(batches))
        batches[step].update(validates=True, items=items * case.pick(2, 3, 4))
        case.fault("autograd-enabled", requests={step: {"grad": True}}, begins=step)
        case.set(pause_at=step)
    if case.has("activation-spike"):
        for batch in batches:
            batch["validates"] = False
        ids = ("activation-spike", "vision-spike")
        habits.spike(case, "activation-spike", case.pick("pixels", "items"), 2, 6, ids=ids)

    def narrow(settings, factor, _):
        is_half = habits.is_share(factor) and factor >= 0.5
        return {"bits": 16, "amp": "bfloat16"} if is_half else None

    def scale(name, least):
        def edit(settings, factor, _):
            is_valid = factor is not None and least <= factor < 1
            return {name: settings[name] * factor} if is_valid else None

        return edit

    habits.inputs(case, lambda _: "pixels")
    habits.weights(case)
    del case.edits["offload-weights"]
    case.edits["scale-weights"] = narrow
    case.edits["scale-trainable"] = scale("trained_share", 0.001)
    case.edits["scale-optimizer-state"] = scale("state_share", 0)
    case.edits["checkpoint-activations"] = habits.switch("checkpointing", True)
    case.edits["inference-mode"] = habits.stop_recording
