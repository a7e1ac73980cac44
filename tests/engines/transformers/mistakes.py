"""Makes one of the usual mistakes with Qwen2-VL-7B's shapes. It knows nothing of the tracer.

usage: mistakes.py NAME
"""

import sys
import tempfile
from pathlib import Path

import generate
import qwen2_vl
import torch
from transformers import AutoImageProcessor, Qwen2VLForConditionalGeneration


def load(folder, **options):
    return Qwen2VLForConditionalGeneration.from_pretrained(folder, device_map="cuda", **options)


def inputs(folder, request):
    return generate.make_inputs(request, AutoImageProcessor.from_pretrained(folder)).to("cuda")


def load_twice(folder):
    return [load(folder), load(folder)]


def load_wide(folder):
    load(folder, dtype=torch.float32)


def forget_no_grad(folder):
    load(folder)(**inputs(folder, "2000"))


@torch.no_grad()
def score_every_position(folder):
    load(folder)(**inputs(folder, "16000"), use_cache=False)


@torch.no_grad()
def attend_eagerly(folder):
    load(folder, attn_implementation="eager")(**inputs(folder, "2000x1500"))


@torch.no_grad()
def keep_answers(folder):
    model, answers = load(folder), []
    while True:
        answers.append(model(**inputs(folder, "800"), use_cache=False).logits)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        qwen2_vl.write_checkpoint(Path(scratch))
        globals()[sys.argv[1]](scratch)
