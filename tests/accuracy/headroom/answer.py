"""Answers a request for each line of its input, with a model of transformers.

usage: answer.py MODEL ATTENTION

A line has an image's width and height, or 0 and 0, and the tokens of text. It prints whether the
request fitted.
"""

import json
import sys
from pathlib import Path

import torch
import transformers

PATCH, MERGE, WORD = 14, 2, 1000

folder, attention = sys.argv[1:]
config = json.loads(Path(folder, "config.json").read_text())
sees = "vision_config" in config
loader = transformers.AutoModelForImageTextToText if sees else transformers.AutoModelForCausalLM
model = loader.from_pretrained(
    folder, dtype=torch.bfloat16, device_map="cuda", attn_implementation=attention
)


def inputs_of(width, height, tokens):
    """As the model's processor would make them."""
    if not width:
        return {"input_ids": torch.tensor([[WORD] * tokens])}
    rows, columns = (side // (PATCH * MERGE) * MERGE for side in (height, width))
    image = [config["image_token_id"]] * (rows * columns // MERGE**2)
    ends = config["vision_start_token_id"], config["vision_end_token_id"]
    ids = torch.tensor([[ends[0], *image, ends[1], *[WORD] * tokens]])
    return {
        "input_ids": ids,
        "mm_token_type_ids": (ids == config["image_token_id"]).int(),
        "pixel_values": torch.empty(rows * columns, 3 * 2 * PATCH**2),
        "image_grid_thw": torch.tensor([[1, rows, columns]]),
    }


def fits(request):
    try:
        model.generate(**transformers.BatchFeature(request).to("cuda"), max_new_tokens=2)
    except torch.OutOfMemoryError:
        return False
    return True


for line in sys.stdin:
    print(fits(inputs_of(*map(int, line.split()))), flush=True)
