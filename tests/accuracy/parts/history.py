"""Keeps something of every request, and never lets go."""

import placing
import torch
from job import cfg


class Journal:
    def __init__(self, model=None):
        self.entries, self.by_id, self.joined, self.count = [], {}, None, 0
        if cfg.leak == "hooks":
            for block in placing.blocks_of(model)[:: cfg.leak_stride]:
                block.register_forward_hook(self.on_layer)

    def on_layer(self, layer, inputs, output):
        if self.count >= cfg.leak_from:
            self.entries.append(output)

    def note_result(self, result):
        self.count += 1
        if self.count <= cfg.leak_from:
            return
        if cfg.leak == "results" or (cfg.leak == "some" and self.count % 2):
            self.entries.append(result)
        elif cfg.leak == "views":
            self.entries.append(result[..., -1, :])
        elif cfg.leak == "copies":
            values = result.detach().flatten()
            self.by_id[self.count] = values[: int(len(values) * cfg.leak_share)] * 0.5
        elif cfg.leak == "pieces":
            self.entries += [piece * 0.5 for piece in result.detach().flatten().chunk(24)]
        elif cfg.leak == "cat":
            values = result.detach().flatten()
            self.joined = values if self.joined is None else torch.cat([self.joined, values])
