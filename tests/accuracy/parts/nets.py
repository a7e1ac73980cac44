"""The layers and models that the programs share."""

import torch
import torch.nn.functional as F
from job import cfg
from torch import nn
from torch.utils.checkpoint import checkpoint

PATCH = 14


class Attention(nn.Module):
    def __init__(self, width, is_causal, groups):
        super().__init__()
        self.heads, self.is_causal = width // 128, is_causal
        self.kv_heads = self.heads // groups
        self.qkv = nn.Linear(width, 128 * (self.heads + 2 * self.kv_heads), bias=not is_causal)
        self.proj = nn.Linear(width, width, bias=not is_causal)

    def forward(self, x, cache):
        parts = self.qkv(x).unflatten(-1, (-1, 128)).transpose(1, 2)
        q, k, v = parts.split([self.heads, self.kv_heads, self.kv_heads], dim=1)
        if cache is not None:
            k, v = cache.update(self, k, v)
        if self.kv_heads < self.heads:
            k, v = (part.repeat_interleave(self.heads // self.kv_heads, dim=1) for part in (k, v))
        if cfg.eager_attention:
            scores = q @ k.transpose(-2, -1) * 128**-0.5
            out = scores.softmax(dim=-1, dtype=torch.float32).to(v.dtype) @ v
        else:
            is_causal = self.is_causal and q.shape[2] == k.shape[2]
            out = F.scaled_dot_product_attention(q, k, v, is_causal=is_causal)
        return self.proj(out.transpose(1, 2).flatten(2))


class FeedForward(nn.Module):
    def __init__(self, width, is_gated):
        super().__init__()
        inner = int(width * cfg.mlp_ratio)
        self.up = nn.Linear(width, inner, bias=not is_gated)
        self.gate = nn.Linear(width, inner, bias=False) if is_gated else None
        self.down = nn.Linear(inner, width, bias=not is_gated)

    def forward(self, x):
        if self.gate is None:
            return self.down(F.gelu(self.up(x)))
        return self.down(F.silu(self.gate(x)) * self.up(x))


class Block(nn.Module):
    def __init__(self, width, is_causal=False, groups=1):
        super().__init__()
        self.norm1, self.attn = nn.LayerNorm(width), Attention(width, is_causal, groups)
        self.norm2, self.mlp = nn.LayerNorm(width), FeedForward(width, is_causal and cfg.gated)

    def forward(self, x, cache=None):
        x = x + self.attn(self.norm1(x), cache)
        return x + self.mlp(self.norm2(x))


def through(blocks, x, cache=None):
    for block in blocks:
        if cfg.checkpointing and torch.is_grad_enabled():
            x = checkpoint(block, x, cache, use_reentrant=False)
        else:
            x = block(x, cache)
    return x


class PastKeys:
    """Grows with the sequence."""

    def __init__(self):
        self.past = {}

    def update(self, layer, k, v):
        if layer in self.past:
            k, v = (torch.cat(pair, dim=2) for pair in zip(self.past[layer], (k, v)))
        self.past[layer] = k.contiguous(), v.contiguous()
        return self.past[layer]


class LanguageModel(nn.Module):
    def __init__(self, width=None, depth=None, has_head=True):
        super().__init__()
        width, depth = width or cfg.width, depth or cfg.depth
        self.embed_tokens = nn.Embedding(cfg.vocabulary, width)
        self.layers = nn.ModuleList(Block(width, True, cfg.groups) for _ in range(depth))
        self.norm = nn.LayerNorm(width)
        self.lm_head = nn.Linear(width, cfg.vocabulary, bias=False) if has_head else None

    def forward(self, input_ids, prefix=None, cache=None, positions=None):
        """Returns the hidden states, and the head's output at `positions`, a slice."""
        x = self.embed_tokens(input_ids)
        if prefix is not None:
            x = torch.cat([prefix, x], dim=1)
        x = self.norm(through(self.layers, x, cache))
        if positions is None:
            return x, None
        return x, self.lm_head(x[:, positions]).float()


class VisionEncoder(nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.patch_embed = nn.Conv2d(3, cfg.tower_width, PATCH, stride=PATCH)
        self.blocks = nn.ModuleList(Block(cfg.tower_width) for _ in range(cfg.tower_depth))
        self.out = nn.Linear(cfg.tower_width, outputs)

    def forward(self, pixel_values):
        x = self.patch_embed(pixel_values.to(self.out.weight.dtype)).flatten(2).transpose(1, 2)
        x = through(self.blocks, x.contiguous())
        return self.out(F.adaptive_avg_pool1d(x.transpose(1, 2), 64).transpose(1, 2))


def read_images(count, pixels, multiple=PATCH):
    height = max(1, round((pixels * 3 / 4) ** 0.5 / multiple))
    width = max(1, int(pixels / height / multiple**2))
    return torch.empty(count, 3, height * multiple, width * multiple, dtype=torch.uint8).cuda()


def read_prompts(count, tokens):
    return torch.ones(count, tokens, dtype=torch.long).cuda()
