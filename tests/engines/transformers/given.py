"""Gives a small model too much of each kind of input in turn, and waits after each failure."""

import sys

import torch
from torch import nn

SHAPES = {"pixel_values": (3, 224, 320), "input_ids": (512,), "input_features": (80, 3000)}


class Model(nn.Module):
    def forward(self, *, pixel_values=None, input_ids=None, input_features=None):
        given = [each for each in (pixel_values, input_ids, input_features) if each is not None]
        return given[0].new_empty(len(given[0]), 32 << 20)


model = Model()
optimizer = torch.optim.SGD([torch.zeros(8, device="cuda", requires_grad=True)], lr=1)
for name, shape in SHAPES.items():
    for items in (2, 48):
        needs_gradient = name == "pixel_values"
        batch = torch.empty(items, *shape, device="cuda", requires_grad=needs_gradient)
        try:
            with torch.set_grad_enabled(needs_gradient):
                model(**{name: batch})
        except torch.OutOfMemoryError:
            print("ready", flush=True)
            sys.stdin.readline()
