"""Writes a checkpoint with Qwen2-VL-7B's names and shapes, and a hole in place of its weights."""

import json

if __package__:
    from . import checkpoint
else:  # a script beside it
    import checkpoint

HIDDEN, MLP, LAYERS, HEADS, KV_HEADS, VOCABULARY = 3584, 18944, 28, 28, 4, 152064
VISION_HIDDEN, VISION_LAYERS, VISION_HEADS, PATCH = 1280, 32, 16, 14
VISION_START, VISION_END, IMAGE_TOKEN = 151652, 151653, 151655
ELEMENT_BYTES = 2

CONFIG = {
    "architectures": ["Qwen2VLForConditionalGeneration"],
    "model_type": "qwen2_vl",
    "torch_dtype": "bfloat16",
    "hidden_size": HIDDEN,
    "intermediate_size": MLP,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "vocab_size": VOCABULARY,
    "max_position_embeddings": 32768,
    "rope_theta": 1e6,
    "rope_scaling": {"type": "mrope", "mrope_section": [16, 24, 24]},
    "tie_word_embeddings": False,
    "bos_token_id": 151643,
    "eos_token_id": 151645,
    "vision_start_token_id": VISION_START,
    "vision_end_token_id": VISION_END,
    "image_token_id": IMAGE_TOKEN,
    "vision_config": {
        "depth": VISION_LAYERS,
        "embed_dim": VISION_HIDDEN,
        "hidden_size": HIDDEN,
        "mlp_ratio": 4,
        "num_heads": VISION_HEADS,
        "patch_size": PATCH,
        "spatial_merge_size": 2,
        "temporal_patch_size": 2,
    },
}

PREPROCESSOR_CONFIG = {
    "image_processor_type": "Qwen2VLImageProcessor",
    "min_pixels": 3136,
    "max_pixels": 12845056,
    "patch_size": PATCH,
    "temporal_patch_size": 2,
    "merge_size": 2,
}


def _biased(name, *shape):
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


def _vision_shapes():
    width, merged = VISION_HIDDEN, 4 * VISION_HIDDEN
    shapes = {"visual.patch_embed.proj.weight": (width, 3, 2, PATCH, PATCH)}
    for block in (f"visual.blocks.{index}" for index in range(VISION_LAYERS)):
        shapes |= _biased(f"{block}.norm1", width) | _biased(f"{block}.norm2", width)
        shapes |= _biased(f"{block}.attn.qkv", 3 * width, width)
        shapes |= _biased(f"{block}.attn.proj", width, width)
        shapes |= _biased(f"{block}.mlp.fc1", 4 * width, width)
        shapes |= _biased(f"{block}.mlp.fc2", width, 4 * width)
    shapes |= _biased("visual.merger.ln_q", width)
    shapes |= _biased("visual.merger.mlp.0", merged, merged)
    return shapes | _biased("visual.merger.mlp.2", HIDDEN, merged)


def _llm_shapes():
    kv_width = HIDDEN // HEADS * KV_HEADS
    shapes = {"model.embed_tokens.weight": (VOCABULARY, HIDDEN)}
    for layer in (f"model.layers.{index}" for index in range(LAYERS)):
        shapes |= _biased(f"{layer}.self_attn.q_proj", HIDDEN, HIDDEN)
        shapes |= _biased(f"{layer}.self_attn.k_proj", kv_width, HIDDEN)
        shapes |= _biased(f"{layer}.self_attn.v_proj", kv_width, HIDDEN)
        shapes |= {
            f"{layer}.self_attn.o_proj.weight": (HIDDEN, HIDDEN),
            f"{layer}.mlp.gate_proj.weight": (MLP, HIDDEN),
            f"{layer}.mlp.up_proj.weight": (MLP, HIDDEN),
            f"{layer}.mlp.down_proj.weight": (HIDDEN, MLP),
            f"{layer}.input_layernorm.weight": (HIDDEN,),
            f"{layer}.post_attention_layernorm.weight": (HIDDEN,),
        }
    return shapes | {"model.norm.weight": (HIDDEN,), "lm_head.weight": (VOCABULARY, HIDDEN)}


def write_checkpoint(folder):
    (folder / "config.json").write_text(json.dumps(CONFIG))
    (folder / "preprocessor_config.json").write_text(json.dumps(PREPROCESSOR_CONFIG))
    checkpoint.write_file(folder / "model.safetensors", _vision_shapes() | _llm_shapes())
