"""Writes Qwen2-VL-7B's two GGUF files, without weights and with fewer LLM layers."""

from tests.engines.llama_cpp import gguf
from tests.engines.llama_cpp.gguf import F16, F32
from tests.engines.llama_cpp.llm import Llm
from tests.engines.transformers.qwen2_vl import (
    HEADS,
    HIDDEN,
    KV_HEADS,
    MLP,
    PATCH,
    VISION_HEADS,
    VISION_HIDDEN,
    VISION_LAYERS,
    VOCABULARY,
)

LAYERS = 8  # of 28: llama.cpp reads the holes
WHOLE = Llm("qwen2vl", 28, HIDDEN, MLP, HEADS, KV_HEADS, VOCABULARY, 32768)


def _linear(name, kind, inputs, outputs):
    return {f"{name}.weight": (kind, (inputs, outputs)), f"{name}.bias": (F32, (outputs,))}


def _layer_norm(name, width):
    return {f"{name}.{part}": (F32, (width,)) for part in ("weight", "bias")}


def write_llm(path, layers=LAYERS):
    WHOLE._replace(layers=layers).write(path)


def write_projector(path, width=VISION_HIDDEN, layers=VISION_LAYERS):
    wide = 4 * width
    metadata = {
        "general.architecture": "clip",
        "clip.has_vision_encoder": True,
        "clip.projector_type": "qwen2vl_merger",
        "clip.vision.image_size": 560,
        "clip.vision.patch_size": PATCH,
        "clip.vision.embedding_length": width,
        "clip.vision.feed_forward_length": wide,
        "clip.vision.projection_dim": HIDDEN,
        "clip.vision.block_count": layers,
        "clip.vision.attention.head_count": VISION_HEADS,
        "clip.vision.attention.layer_norm_epsilon": 1e-6,
        "clip.vision.image_mean": [0.5] * 3,
        "clip.vision.image_std": [0.25] * 3,
    }
    patches = (F16, (PATCH, PATCH, 3, width))
    tensors = {"v.patch_embd.weight": patches, "v.patch_embd.weight.1": patches}
    for block in (f"v.blk.{index}" for index in range(layers)):
        for part in ("q", "k", "v", "out"):
            tensors |= _linear(f"{block}.attn_{part}", F16, width, width)
        tensors |= _linear(f"{block}.ffn_up", F16, width, wide)
        tensors |= _linear(f"{block}.ffn_down", F16, wide, width)
        tensors |= _layer_norm(f"{block}.ln1", width) | _layer_norm(f"{block}.ln2", width)
    tensors |= _layer_norm("v.post_ln", width)
    tensors |= _linear("mm.0", F16, wide, wide) | _linear("mm.2", F16, wide, HIDDEN)
    gguf.write(path, metadata, tensors)
