"""Stands in for a download: writes a model's checkpoint, with a hole in place of its data."""

import json
import struct

import torch


def write_checkpoint(path, tensors):
    header, end = {"__metadata__": {"format": "pt"}}, 0
    for name, tensor in sorted(tensors.items()):
        kind, size = ("I8", 1) if tensor.dtype == torch.int8 else ("BF16", 2)
        offsets = [end, end := end + tensor.numel() * size]
        header[name] = {"dtype": kind, "shape": list(tensor.shape), "data_offsets": offsets}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(struct.pack("<Q", len(text)) + text)
    with path.open("ab") as file:
        file.truncate(8 + len(text) + end)
