"""Writes safetensors files of bfloat16 tensors, with true headers and holes in place of data."""

import json
import math
import struct

ELEMENT_BYTES = 2


def write_file(path, shapes):
    """Tensors lie in the order given. Returns their size."""
    header, end = {"__metadata__": {"format": "pt"}}, 0
    for name in shapes:
        start, end = end, end + math.prod(shapes[name]) * ELEMENT_BYTES
        header[name] = {"dtype": "BF16", "shape": shapes[name], "data_offsets": [start, end]}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(file.tell() + end)
    return end


def write(folder, shapes, shards=1):
    """`shapes` maps each tensor's name to its shape. Shards take equal runs of them, in order."""
    by_name = dict(sorted(shapes.items()))  # as the safetensors library lays a file out
    if shards == 1:
        write_file(folder / "model.safetensors", by_name)
        return
    files = {
        name: f"model-{index * shards // len(shapes) + 1:05}-of-{shards:05}.safetensors"
        for index, name in enumerate(shapes)
    }
    total_bytes = sum(
        write_file(folder / file, {name: shapes[name] for name in by_name if files[name] == file})
        for file in set(files.values())
    )
    index = {"metadata": {"total_size": total_bytes}, "weight_map": files}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
