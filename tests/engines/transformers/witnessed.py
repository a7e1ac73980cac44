"""Answers an image twice with Qwen2-VL-7B, and writes each tensor's stack as Python sees it."""

import ctypes
import json
import sys
import traceback
from pathlib import Path

import qwen2_vl
import torch
from transformers import Qwen2VLForConditionalGeneration

stacks = []


def class_of_self(frame):
    is_method = frame.f_code.co_argcount and frame.f_code.co_varnames[0] == "self"
    return type(frame.f_locals["self"]).__name__ if is_method else ""


@ctypes.CFUNCTYPE(None)
def witness():
    frames = traceback.walk_stack(sys._getframe(1))
    stacks.append(
        [
            [frame.f_code.co_name, line, class_of_self(frame)]
            for frame, line in frames
            if not frame.f_globals["__name__"].startswith("sim_")  # a real run has no such frame
        ]
    )


Path("model").mkdir()
qwen2_vl.write_checkpoint(Path("model"))
model = Qwen2VLForConditionalGeneration.from_pretrained("model", device_map="cuda")
ids = torch.tensor([[qwen2_vl.VISION_START, *[qwen2_vl.IMAGE_TOKEN] * 16, qwen2_vl.VISION_END]])
inputs = {
    "input_ids": ids,
    "mm_token_type_ids": (ids == qwen2_vl.IMAGE_TOKEN).int(),
    "pixel_values": torch.empty(64, 3 * 2 * qwen2_vl.PATCH**2),
    "image_grid_thw": torch.tensor([[1, 8, 8]]),
}
ctypes.c_void_p.in_dll(ctypes.CDLL(None), "witness").value = ctypes.cast(
    witness, ctypes.c_void_p
).value
for _ in range(2):
    model.generate(**{name: value.cuda() for name, value in inputs.items()}, max_new_tokens=2)
Path("stacks.json").write_text(json.dumps(stacks))
