"""Chooses what is trained, and with which optimiser."""

import placing
import torch
from job import cfg
from torch import nn


class LowRank(nn.Module):
    def __init__(self, base):
        super().__init__()
        like = {"device": next(iter(base.state_dict().values())).device, "dtype": torch.bfloat16}
        self.base = base
        self.lora_a = nn.Linear(base.in_features, 16, bias=False, **like)
        self.lora_b = nn.Linear(16, base.out_features, bias=False, **like)

    def forward(self, x):
        return self.base(x) + self.lora_b(self.lora_a(x))


class Momentum8bit(torch.optim.Optimizer):
    @torch.no_grad()
    def step(self):
        for weight in self.param_groups[0]["params"]:
            state = self.state[weight]
            if not state:
                state["moment"] = torch.zeros_like(weight, dtype=torch.int8)
            weight -= state["moment"].copy_(state["moment"] * 0.9 + weight.grad) * 1e-4


def trainable(model):
    model.train().requires_grad_(not cfg.adapters)
    for owner in [part for block in placing.blocks_of(model) for part in block.modules()]:
        for name, child in owner.named_children():
            if cfg.adapters and name in ("qkv", "q_proj", "v_proj"):
                setattr(owner, name, LowRank(child))
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    budget = sum(weight.numel() for weight in weights) * cfg.trained_share
    for weight in reversed(weights):
        weight.requires_grad_(weight.numel() <= budget)
        budget -= weight.numel() * weight.requires_grad
    return [weight for weight in weights if weight.requires_grad]


def make_optimizer(model):
    weights = trainable(model)
    if cfg.state_share >= 1:
        return torch.optim.AdamW(weights, **cfg.adam)
    if 0.25 <= cfg.state_share < 0.5:
        return Momentum8bit(weights, {})
    return torch.optim.SGD(weights, momentum=0.9 if cfg.state_share >= 0.5 else 0)
