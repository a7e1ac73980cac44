"""Writes Qwen2-VL-7B's two GGUF files, without weights and with fewer LLM layers."""

from tests.engines.llama_cpp import gguf
from tests.engines.llama_cpp.gguf import F16, F32, Q4_0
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
SPECIAL_TOKENS = ["<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>"]
NORMAL, CONTROL = 1, 3


def _tokenizer():
    """One token for each byte, as GPT-2 spells them; the special ones; and filler."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    tokens = [chr(code) for code in (*printable, *range(256, 512 - len(printable)))]
    tokens += SPECIAL_TOKENS
    tokens += [f"t{index}" for index in range(VOCABULARY - len(tokens))]
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "qwen2",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [CONTROL if t in SPECIAL_TOKENS else NORMAL for t in tokens],
        "tokenizer.ggml.merges": ["t 0"],
        "tokenizer.ggml.eos_token_id": tokens.index("<|im_end|>"),
        "tokenizer.chat_template": "chatml",
    }


def _linear(name, kind, inputs, outputs):
    return {f"{name}.weight": (kind, (inputs, outputs)), f"{name}.bias": (F32, (outputs,))}


def _layer_norm(name, width):
    return {f"{name}.{part}": (F32, (width,)) for part in ("weight", "bias")}


def write_llm(path, layers=LAYERS):
    metadata = {
        "general.architecture": "qwen2vl",
        "qwen2vl.block_count": layers,
        "qwen2vl.context_length": 32768,
        "qwen2vl.embedding_length": HIDDEN,
        "qwen2vl.feed_forward_length": MLP,
        "qwen2vl.attention.head_count": HEADS,
        "qwen2vl.attention.head_count_kv": KV_HEADS,
        "qwen2vl.attention.layer_norm_rms_epsilon": 1e-6,
        "qwen2vl.rope.freq_base": 1e6,
        "qwen2vl.rope.dimension_sections": [16, 24, 24, 0],
    }
    kv_width = HIDDEN // HEADS * KV_HEADS
    tensors = {
        "token_embd.weight": (Q4_0, (HIDDEN, VOCABULARY)),
        "output_norm.weight": (F32, (HIDDEN,)),
        "output.weight": (Q4_0, (HIDDEN, VOCABULARY)),
    }
    for block in (f"blk.{index}" for index in range(layers)):
        tensors |= _linear(f"{block}.attn_q", Q4_0, HIDDEN, HIDDEN)
        tensors |= _linear(f"{block}.attn_k", Q4_0, HIDDEN, kv_width)
        tensors |= _linear(f"{block}.attn_v", Q4_0, HIDDEN, kv_width)
        tensors |= {
            f"{block}.attn_output.weight": (Q4_0, (HIDDEN, HIDDEN)),
            f"{block}.attn_norm.weight": (F32, (HIDDEN,)),
            f"{block}.ffn_norm.weight": (F32, (HIDDEN,)),
            f"{block}.ffn_gate.weight": (Q4_0, (HIDDEN, MLP)),
            f"{block}.ffn_up.weight": (Q4_0, (HIDDEN, MLP)),
            f"{block}.ffn_down.weight": (Q4_0, (MLP, HIDDEN)),
        }
    gguf.write(path, metadata | _tokenizer(), tensors)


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
