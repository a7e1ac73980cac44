"""Answers requests with Qwen2-VL-7B's shapes, and prints PyTorch's own account of its memory.

It knows nothing of the tracer or the simulator, needs no network, and runs on a real GPU as it is.
Each answer's KV cache is kept, as a chat would keep it. Running out of memory ends the program
with PyTorch's exception. The account is printed as `name bytes` lines.
"""

import argparse
import os
import tempfile
from pathlib import Path

os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import qwen2_vl
import torch
from PIL import Image
from transformers import (
    AutoImageProcessor,
    BatchFeature,
    DynamicCache,
    Qwen2VLForConditionalGeneration,
)

TEXT_TOKEN = 1000
NEW_TOKENS = 4


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("requests", nargs="+", help="images as WxH[+WxH...], or a token count")
    parser.add_argument("--move", action="store_true", help="load on the CPU, then call .to()")
    parser.add_argument("--limit-gib", type=float, help="let PyTorch use only this much")
    return parser.parse_args()


def make_inputs(request, processor):
    if "x" not in request:
        return BatchFeature({"input_ids": torch.full((1, int(request)), TEXT_TOKEN)})
    images = [Image.new("RGB", tuple(map(int, size.split("x")))) for size in request.split("+")]
    inputs, tokens = processor(images=images, return_tensors="pt"), []
    for grid in inputs["image_grid_thw"]:
        placeholders = [qwen2_vl.IMAGE_TOKEN] * (int(grid.prod()) // 4)
        tokens += [qwen2_vl.VISION_START, *placeholders, qwen2_vl.VISION_END]
    inputs["input_ids"] = torch.tensor([tokens + [TEXT_TOKEN] * 16])
    inputs["mm_token_type_ids"] = (inputs["input_ids"] == qwen2_vl.IMAGE_TOKEN).int()
    return inputs


def answer(model, inputs, cache):
    inputs = inputs.to("cuda")
    mask = torch.ones_like(inputs["input_ids"])
    model.generate(**inputs, attention_mask=mask, past_key_values=cache, max_new_tokens=NEW_TOKENS)


def own_bytes(tensors):
    return sum(tensor.nbytes for tensor in tensors)


def block_bytes(tensors):
    """The allocator's blocks that hold these tensors: each may be up to 1 MiB larger."""
    segments = torch.cuda.memory_snapshot()
    sizes = {block["address"]: block["size"] for part in segments for block in part["blocks"]}
    return sum(sizes[tensor.data_ptr()] for tensor in tensors if tensor.numel())


def print_account(model, caches):
    layers = [layer for cache in caches for layer in cache.layers if layer.keys is not None]
    kv_cache = [tensor for layer in layers for tensor in (layer.keys, layer.values)]
    print("weights_bytes", own_bytes(model.parameters()))
    print("vision_weights_bytes", own_bytes(model.model.visual.parameters()))
    print("kv_cache_bytes", own_bytes(kv_cache))
    print("kv_cache_block_bytes", block_bytes(kv_cache))
    print("max_memory_allocated", torch.cuda.max_memory_allocated())
    print("tensors", torch.cuda.memory_stats()["allocation.all.allocated"], flush=True)


def main():
    arguments = parse_arguments()
    if arguments.limit_gib:
        total_bytes = torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_per_process_memory_fraction(arguments.limit_gib * 2**30 / total_bytes)

    with tempfile.TemporaryDirectory() as folder:
        qwen2_vl.write_checkpoint(Path(folder))
        processor = AutoImageProcessor.from_pretrained(folder)
        placement = {} if arguments.move else {"device_map": "cuda"}
        model = Qwen2VLForConditionalGeneration.from_pretrained(folder, **placement)
        if arguments.move:
            model.to("cuda")

    caches = []
    try:
        for request in arguments.requests:
            caches.append(DynamicCache(config=model.config))
            answer(model, make_inputs(request, processor), caches[-1])
    finally:
        print_account(model, caches)


if __name__ == "__main__":
    main()
