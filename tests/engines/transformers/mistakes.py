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


def widen_on_the_host(folder):
    torch.cuda.mem_get_info()
    Qwen2VLForConditionalGeneration.from_pretrained(folder, dtype=torch.float32).to("cuda")


def _rank(rank, folder, turn, model_device, table_device):
    torch.cuda.set_device(rank)
    if rank:
        turn.wait()
    model = Qwen2VLForConditionalGeneration.from_pretrained(folder, device_map=model_device or rank)
    table = torch.empty(3 << 30, dtype=torch.uint8, device=table_device or rank)
    if not rank:
        turn.wait()
    turn.wait()
    if not rank:
        with torch.no_grad():
            model(**inputs(folder, "8000"), use_cache=False)
    return table, turn.wait()


def _two_ranks(folder, *devices):
    turn = torch.multiprocessing.get_context("spawn").Barrier(2)
    torch.multiprocessing.spawn(_rank, (folder, turn, *devices), nprocs=2)


def stray_to_gpu_0(folder):
    """As torch.load does, with a tensor that rank 0 saved."""
    _two_ranks(folder, None, "cuda:0")


def load_both_on_gpu_0(folder):
    """To transformers, "cuda" is GPU 0, whichever is current."""
    _two_ranks(folder, "cuda", None)


def group_per_layer(folder):
    """As one of 8 ranks, makes a communicator for each of its layers."""
    from torch.distributed import HashStore, ProcessGroupNCCL

    model, groups = load(folder), []
    for _ in model.model.language_model.layers:
        store = HashStore()
        groups.append(ProcessGroupNCCL(store, 0, 8))
        groups[-1].allreduce([torch.zeros(1, device="cuda")]).wait()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        qwen2_vl.write_checkpoint(Path(scratch))
        globals()[sys.argv[1]](scratch)
