"""Fits a model that is on the host onto the GPUs: quantised, offloaded, spread, or by turns."""

import weakref

import torch
import torch.nn.functional as F
from job import cfg
from torch import nn
from torch.utils._pytree import tree_map_only

_taking_turns = weakref.WeakSet()


class Dequantised(torch.autograd.Function):
    """Keeps only the packed weight for the backward pass."""

    @staticmethod
    def forward(context, x, layer):
        context.layer = layer
        return F.linear(x, layer.widened(x.dtype), layer.bias)

    @staticmethod
    def backward(context, gradient):
        return gradient @ context.layer.widened(gradient.dtype), None


class PackedLinear(nn.Module):
    def __init__(self, linear):
        super().__init__()
        self.out_features, self.in_features = linear.weight.shape
        size = linear.weight.numel() * cfg.bits // 8
        self.register_buffer("packed", linear.weight.new_empty(size, dtype=torch.int8))
        self.bias = linear.bias

    def widened(self, dtype):
        values = self.packed.expand(8 // cfg.bits, -1).to(dtype)
        return values.reshape(self.out_features, self.in_features)

    def forward(self, x):
        return Dequantised.apply(x, self)


def blocks_of(module):
    if isinstance(module, nn.ModuleList):
        return list(module)
    return [block for child in module.children() for block in blocks_of(child)]


def quantise(model):
    if cfg.bits < 16:
        for owner in [module for block in blocks_of(model) for module in block.modules()]:
            for name, child in owner.named_children():
                if isinstance(child, nn.Linear):
                    setattr(owner, name, PackedLinear(child))
    return model


def is_plain():
    return cfg.resident_share == 1 and len(cfg.split) == 1 and not cfg.takes_turns


def _size(module):
    return sum(tensor.nbytes for tensor in module.state_dict().values())


def _send(value, device):
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), value)


def _visit(block):
    block.register_forward_pre_hook(lambda block, _: block.cuda() and None)
    block.register_forward_hook(lambda block, *_: block.cpu() and None)


def _settle(block, gpu):
    block.to(gpu)
    block.register_forward_pre_hook(lambda _, *given: _send(given, gpu), with_kwargs=True)
    block.register_forward_hook(lambda _, __, output: _send(output, 0))


def _take_turn(model, _):
    for other in _taking_turns:
        if other is not model:
            other.cpu()
    model.cuda()


def _move_all_but_blocks(module):
    if not isinstance(module, nn.ModuleList):
        module._apply(lambda tensor: tensor.cuda(), recurse=False)
        for child in module.children():
            _move_all_but_blocks(child)


def distribute(model):
    """`cfg.split` has each GPU's share of the weights that stay."""
    if cfg.takes_turns:
        _taking_turns.add(model)
        model.register_forward_pre_hook(_take_turn)
        return model
    blocks, total = blocks_of(model), _size(model)
    placed, staying = total - sum(map(_size, blocks)), total * cfg.resident_share
    _move_all_but_blocks(model)
    for block in blocks:
        middle, placed = placed + _size(block) / 2, placed + _size(block)
        if placed > staying:
            _visit(block)
        else:
            ends = [sum(cfg.split[: gpu + 1]) * staying for gpu in range(len(cfg.split))]
            _settle(block, sum(middle > end for end in ends[:-1]))
    return model
