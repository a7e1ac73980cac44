"""Loads a model of families.py, answers a request, and runs out of memory on a far larger one.

It knows nothing of the tracer or the simulator, needs no network, and runs under transformers 4
and 5. It keeps the first answer's KV cache, and prints PyTorch's account as `name bytes` lines.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import checkpoint
import torch
import transformers
from families import FAMILIES, IMAGE_TOKEN

MAJOR, MINOR, PATCH = map(int, transformers.__version__.split(".")[:3])
NEW_TOKENS = 2


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", choices=FAMILIES)
    parser.add_argument("--images", type=int, default=256, help="in the second request")
    parser.add_argument("--device-map", help="without it, load on the CPU and call .to()")
    parser.add_argument("--dtype", default="bfloat16", help="the checkpoint is always bfloat16")
    parser.add_argument("--shards", type=int, default=1)
    parser.add_argument("--cache", help="generate's cache_implementation")
    return parser.parse_args()


def stored_name(name, family):
    for prefix, stored in family.stored_as.items():
        if name.startswith(prefix):
            return stored + name.removeprefix(prefix)
    return name


def load(family, arguments, folder):
    kind = "AutoModelForImageTextToText" if family.towers else "AutoModelForCausalLM"
    loader = getattr(transformers, kind)
    (folder / "config.json").write_text(json.dumps(family.config))
    with torch.device("meta"):
        outline = loader.from_config(transformers.AutoConfig.from_pretrained(folder))
    shapes = {stored_name(name, family): p.shape for name, p in outline.named_parameters()}
    checkpoint.write(folder, shapes, arguments.shards)

    model, loading = loader.from_pretrained(
        folder, device_map=arguments.device_map, dtype=arguments.dtype, output_loading_info=True
    )
    if any(loading.values()):
        raise SystemExit(f"the checkpoint does not fit the model: {loading}")
    return model if arguments.device_map else model.to("cuda")


def print_sizes(name, tensors):
    """Their own sizes, and those of the allocator's blocks, each of which may be 1 MiB larger."""
    segments = torch.cuda.memory_snapshot()
    blocks = {block["address"]: block["size"] for part in segments for block in part["blocks"]}
    for gpu in range(torch.cuda.device_count()):
        here = [tensor for tensor in tensors if tensor.device == torch.device("cuda", gpu)]
        print(f"gpu{gpu}_{name}", sum(tensor.nbytes for tensor in here))
        print(f"gpu{gpu}_{name}_blocks", sum(blocks[tensor.data_ptr()] for tensor in here))


def print_weights(model, towers):
    vision = {p for tower in towers for p in getattr(model.model, tower).parameters()}
    print_sizes("vision_weights", vision)
    print_sizes("llm_weights", set(model.parameters()) - vision)


def answer(model, inputs, cache_implementation):
    """Returns the KV cache's tensors."""
    inputs["attention_mask"] = torch.ones_like(inputs["input_ids"])
    if "image_grid_thw" in inputs and MAJOR >= 5:
        inputs["mm_token_type_ids"] = (inputs["input_ids"] == IMAGE_TOKEN).int()
    kind = transformers.BatchFeature if "pixel_values" in inputs else transformers.BatchEncoding
    output = model.generate(
        **kind(inputs).to("cuda"),
        max_new_tokens=NEW_TOKENS,
        cache_implementation=cache_implementation,
        disable_compile=True,
        return_dict_in_generate=True,
    )
    layers = output.past_key_values.layers
    return [tensor for layer in layers for tensor in (layer.keys, layer.values)]


def watch_next_request(model):
    """Prints what the request holds when it fails, and how much of that is the embedded prompt."""
    idle_bytes = torch.cuda.memory_allocated(0)
    torch._C._cuda_attach_out_of_memory_observer(
        lambda *_: print("request_holds", torch.cuda.memory_allocated(0) - idle_bytes)
    )
    model.get_input_embeddings().register_forward_hook(
        lambda _, __, rows: print(f"gpu{rows.device.index}_embedded_prompt", rows.nbytes)
    )


def main():
    arguments = parse_arguments()
    family = FAMILIES[arguments.family]
    with tempfile.TemporaryDirectory() as folder:
        model = load(family, arguments, Path(folder))
        print(f"major_version {MAJOR}\nminor_version {MINOR}\npatch_version {PATCH}")
        print_weights(model, family.towers)
        kv_cache = answer(model, family.request(1), arguments.cache)
        print_sizes("kv_cache", kv_cache)

        watch_next_request(model)
        try:
            answer(model, family.request(arguments.images), None)
        finally:
            gpus = map(torch.cuda.memory_stats, range(torch.cuda.device_count()))
            print("tensors", sum(counters["allocation.all.allocated"] for counters in gpus))


if __name__ == "__main__":
    main()
