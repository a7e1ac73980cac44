"""The models that people serve today, with all their layers and their true widths."""

import dataclasses

from tests.engines.vllm import models
from tests.engines.vllm.models import END, END_ID, Model

QWEN_TOKENIZER = {"tokenizer_class": "Qwen2TokenizerFast", "unk_token": END}
QWEN3 = {"hidden_act": "silu", "rms_norm_eps": 1e-6, "head_dim": 128, "vocab_size": 151936}
QWEN3_VL_LLM = "model.language_model"
WHISPER_ENCODER = {
    "d_model": 1280,
    "encoder_layers": 32,
    "encoder_attention_heads": 20,
    "encoder_ffn_dim": 5120,
    "num_mel_bins": 128,
    "max_source_positions": 1500,
}


def _decoder(layers, width, mlp, heads, kv_heads):
    return {
        "num_hidden_layers": layers,
        "hidden_size": width,
        "intermediate_size": mlp,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
    }


def _ids(*names):
    """The ids that a Model gives to its `tokens`, under these names."""
    return {name: END_ID + 1 + index for index, name in enumerate(names)}


def _mel_features(seconds):
    return {
        "feature_extractor_type": "WhisperFeatureExtractor",
        "feature_size": 128,
        "chunk_length": seconds,
        "return_attention_mask": True,
    }


def _qwen3_family(architecture, model_type, text, deepstack):
    """Qwen3-VL and Qwen3.5 have one tower, but for the mergers that tap its `deepstack` blocks."""
    patches = {"patch_size": 16, "temporal_patch_size": 2}
    tower = patches | {
        "model_type": model_type,
        "depth": 27,
        "hidden_size": 1152,
        "intermediate_size": 4304,
        "num_heads": 16,
        "hidden_act": "gelu_pytorch_tanh",
        "num_position_embeddings": 2304,
        "spatial_merge_size": 2,
        "deepstack_visual_indexes": deepstack,
        "out_hidden_size": text["hidden_size"],
    }
    pixels = patches | {"merge_size": 2, "processor_class": "Qwen3VLProcessor"}
    common = {"model_type": f"{model_type}_text", "max_position_embeddings": 262144}
    roles = ("vision_start", "vision_end", "image", "video")
    return Model(
        config={
            "architectures": [architecture],
            "model_type": model_type,
            "tie_word_embeddings": False,
            "text_config": QWEN3 | common | text | {"dtype": "bfloat16"},
            "vision_config": tower,
            **_ids(*(f"{role}_token_id" for role in roles)),
        },
        tokens=("<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"),
        image_prompt="<|vision_start|><|image_pad|><|vision_end|>",
        video_prompt="<|vision_start|><|video_pad|><|vision_end|>",
        tokenizer_config=QWEN_TOKENIZER,
        files={
            "preprocessor_config.json": {
                **pixels,
                "image_processor_type": "Qwen2VLImageProcessorFast",
                "size": {"shortest_edge": 65536, "longest_edge": 16777216},
            },
            "video_preprocessor_config.json": {
                **pixels,
                "video_processor_type": "Qwen3VLVideoProcessor",
                "size": {"shortest_edge": 4096, "longest_edge": 25165824},
            },
        },
    )


def _interleaved_rope(sections, theta, **more):
    rope = {"rope_type": "default", "mrope_interleaved": True, "mrope_section": sections}
    return {"rope_parameters": rope | {"rope_theta": theta, **more}}


def qwen3_vl():
    """Qwen3-VL-8B."""
    text = _decoder(36, 4096, 12288, 32, 8) | _interleaved_rope([24, 20, 20], 5e6)
    return _qwen3_family("Qwen3VLForConditionalGeneration", "qwen3_vl", text, [8, 16, 24])


def qwen3_vl_moe():
    """Qwen3-VL-30B-A3B."""
    text = _decoder(48, 2048, 6144, 32, 4) | _interleaved_rope([24, 20, 20], 5e6)
    text |= {"num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768}
    text |= {"norm_topk_prob": True, "decoder_sparse_step": 1, "mlp_only_layers": []}
    return _qwen3_family("Qwen3VLMoeForConditionalGeneration", "qwen3_vl_moe", text, [8, 16, 24])


def qwen3_5():
    """Qwen3.5-9B: three gated-delta layers to each of full attention, and an MTP head."""
    text = _decoder(32, 4096, 12288, 16, 4) | {
        "head_dim": 256,
        "vocab_size": 248320,
        "attn_output_gate": True,
        "layer_types": (["linear_attention"] * 3 + ["full_attention"]) * 8,
        "linear_conv_kernel_dim": 4,
        "linear_num_key_heads": 16,
        "linear_key_head_dim": 128,
        "linear_num_value_heads": 32,
        "linear_value_head_dim": 128,
        "mamba_ssm_dtype": "float32",
        "mtp_num_hidden_layers": 1,
        **_interleaved_rope([11, 11, 10], 1e7, partial_rotary_factor=0.25),
    }
    return _qwen3_family("Qwen3_5ForConditionalGeneration", "qwen3_5", text, [])


def qwen3():
    """Qwen3-8B, which has no tower."""
    names = {"architectures": ["Qwen3ForCausalLM"], "model_type": "qwen3"}
    more = {"max_position_embeddings": 40960, "tie_word_embeddings": False}
    return Model(names | QWEN3 | _decoder(36, 4096, 12288, 32, 8) | more)


def gemma3():
    """Gemma 3 4B."""
    return models.gemma3(text_layers=34, max_tokens=131072)


def gemma4():
    """Gemma 4 E4B. Its two towers have the shapes that transformers gives them by default."""
    roles = {"boi": "<|image>", "eoi": "<image|>", "image": "<|image|>", "video": "<|video|>"}
    roles |= {"boa": "<|audio>", "audio": "<|audio|>", "eoa": "<audio|>"}
    text = _decoder(42, 2560, 10240, 8, 2) | {"num_kv_shared_layers": 18}
    ids = _ids(*(f"{role}_token_id" for role in roles))
    return Model(
        config={
            "architectures": ["Gemma4ForConditionalGeneration"],
            "model_type": "gemma4",
            "text_config": text | {"model_type": "gemma4_text", "final_logit_softcapping": 30.0},
            "vision_config": {"use_clipped_linears": True, "default_output_length": 280},
            "audio_config": {"model_type": "gemma4_audio"},
            "vision_soft_tokens_per_image": 280,
            "eoa_token_index": ids["eoa_token_id"],
            **ids,
        },
        tokens=tuple(roles.values()),
        image_prompt=roles["image"],
        video_prompt=roles["video"],
        audio_prompt=roles["audio"],
        tokenizer_config={
            "extra_special_tokens": {f"{role}_token": token for role, token in roles.items()}
        },
        files={
            "processor_config.json": {
                "processor_class": "Gemma4Processor",
                "image_processor": {"image_processor_type": "Gemma4ImageProcessor"},
                "video_processor": {"video_processor_type": "Gemma4VideoProcessor"},
                "feature_extractor": {"feature_extractor_type": "Gemma4AudioFeatureExtractor"},
            }
        },
    )


def qwen2_5_omni():
    """Qwen2.5-Omni-7B's thinker, which is all that vLLM serves: two towers and an LLM."""
    roles = {"vision_bos": "<|vision_bos|>", "vision_eos": "<|vision_eos|>"}
    roles |= {"audio_bos": "<|audio_bos|>", "audio_eos": "<|audio_eos|>"}
    roles |= {"image": "<|IMAGE|>", "video": "<|VIDEO|>", "audio": "<|AUDIO|>"}
    ends = [f"{kind}_{end}_token_id" for kind in ("vision", "audio") for end in ("start", "end")]
    text = _decoder(28, 3584, 18944, 28, 4) | {
        "vocab_size": 152064,
        "max_position_embeddings": 32768,
        "rope_scaling": {"rope_type": "default", "mrope_section": [16, 24, 24]},
    }
    tower = {"depth": 32, "hidden_size": 1280, "intermediate_size": 3420, "num_heads": 16}
    thinker = {
        "model_type": "qwen2_5_omni_thinker",
        "text_config": text,
        "vision_config": tower | {"out_hidden_size": 3584},
        "audio_config": WHISPER_ENCODER | {"output_dim": 3584, "n_window": 100},
        **_ids(*ends, "image_token_index", "video_token_index", "audio_token_index"),
    }
    special = {f"{role}_token": token for role, token in roles.items()}
    return Model(
        config={
            "architectures": ["Qwen2_5OmniModel"],
            "model_type": "qwen2_5_omni",
            "thinker_config": thinker,
        },
        tokens=tuple(roles.values()),
        image_prompt="<|vision_bos|><|IMAGE|><|vision_eos|>",
        video_prompt="<|vision_bos|><|VIDEO|><|vision_eos|>",
        audio_prompt="<|audio_bos|><|AUDIO|><|audio_eos|>",
        tokenizer_config=QWEN_TOKENIZER | {"extra_special_tokens": special},
        files={
            "preprocessor_config.json": {
                **_mel_features(300),
                "processor_class": "Qwen2_5OmniProcessor",
                "image_processor_type": "Qwen2VLImageProcessor",
                "min_pixels": 3136,
                "max_pixels": 12845056,
            }
        },
    )


def whisper():
    """whisper-large-v3-turbo."""
    tasks = ("startoftranscript", "en", "transcribe", "translate", "startofprev", "notimestamps")
    return Model(
        config={
            "architectures": ["WhisperForConditionalGeneration"],
            "model_type": "whisper",
            "torch_dtype": "float16",
            "is_encoder_decoder": True,
            **WHISPER_ENCODER,
            "decoder_layers": 4,
            "decoder_attention_heads": 20,
            "decoder_ffn_dim": 5120,
            "vocab_size": 51866,
            "max_target_positions": 448,
            "pad_token_id": END_ID,
            **_ids("decoder_start_token_id"),
        },
        tokens=tuple(f"<|{task}|>" for task in tasks),
        tokenizer_config={"tokenizer_class": "WhisperTokenizer", "unk_token": END},
        files={
            "preprocessor_config.json": _mel_features(30) | {"processor_class": "WhisperProcessor"}
        },
    )


def awq(model):
    """The same model, as an AWQ checkpoint gives it: four bits, and its towers left whole."""
    method = {"quant_method": "awq", "version": "gemm", "bits": 4, "group_size": 128}
    method |= {"zero_point": True, "modules_to_not_convert": ["visual", "vision_tower", "audio"]}
    return dataclasses.replace(model, config=model.config | {"quantization_config": method})


def with_eagle3_head(model):
    """The same model, with an EAGLE-3 head of one layer in its folder `eagle3`."""
    text = model.config.get("text_config", model.config)
    shapes = ("hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads")
    head = {name: text[name] for name in (*shapes, "vocab_size", "max_position_embeddings")}
    head |= {"architectures": ["LlamaForCausalLMEagle3"], "model_type": "llama"}
    head |= {"num_hidden_layers": 1, "draft_vocab_size": 32000, "torch_dtype": "bfloat16"}
    return dataclasses.replace(model, files=model.files | {"eagle3/config.json": head})


def with_adapter(model):
    """The same model, with a LoRA adapter for its queries in its folder `lora`."""
    text, rank = model.config["text_config"], 16
    config = {"peft_type": "LORA", "r": rank, "lora_alpha": rank, "target_modules": ["q_proj"]}
    halves = {"A": (rank, text["hidden_size"]), "B": (text["hidden_size"], rank)}
    shapes = {
        f"base_model.model.{QWEN3_VL_LLM}.layers.{layer}.self_attn.q_proj.lora_{half}.weight": shape
        for layer in range(text["num_hidden_layers"])
        for half, shape in halves.items()
    }
    files = model.files | {"lora/adapter_config.json": config}
    return dataclasses.replace(
        model, files=files, tensors={"lora/adapter_model.safetensors": shapes}
    )


def _qwen3_vl_tower_shapes(tower):
    width, mlp, out = tower["hidden_size"], tower["intermediate_size"], tower["out_hidden_size"]
    block = {"norm1": (width,), "attn.qkv": (3 * width, width), "attn.proj": (width, width)}
    block |= {"norm2": (width,), "mlp.linear_fc1": (mlp, width), "mlp.linear_fc2": (width, mlp)}
    layers = {f"blocks.{n}.{name}": block[name] for n in range(tower["depth"]) for name in block}
    layers["patch_embed.proj"] = (width, 3, 2, 16, 16)
    for merger in ("merger", *(f"deepstack_merger_list.{n}" for n in range(3))):
        layers[f"{merger}.norm"] = (width if merger == "merger" else 4 * width,)
        layers[f"{merger}.linear_fc1"] = (4 * width, 4 * width)
        layers[f"{merger}.linear_fc2"] = (out, 4 * width)
    shapes = {"model.visual.pos_embed.weight": (tower["num_position_embeddings"], width)}
    for name, shape in layers.items():
        shapes |= {f"model.visual.{name}.weight": shape, f"model.visual.{name}.bias": shape[:1]}
    return shapes


def qwen3_vl_with_checkpoint():
    """Qwen3-VL-8B, with a file of weights whose data is a hole."""
    model = qwen3_vl()
    text = model.config["text_config"]
    width, mlp, head = text["hidden_size"], text["intermediate_size"], text["head_dim"]
    keys, embeddings = (text["num_key_value_heads"] * head, width), (text["vocab_size"], width)
    layer = {
        **dict.fromkeys(("input_layernorm", "post_attention_layernorm"), (width,)),
        **dict.fromkeys(("self_attn.q_proj", "self_attn.o_proj"), (width, width)),
        **dict.fromkeys(("self_attn.k_proj", "self_attn.v_proj"), keys),
        **dict.fromkeys(("self_attn.q_norm", "self_attn.k_norm"), (head,)),
        **dict.fromkeys(("mlp.gate_proj", "mlp.up_proj"), (mlp, width)),
        "mlp.down_proj": (width, mlp),
    }
    llm = {f"layers.{n}.{k}": layer[k] for n in range(text["num_hidden_layers"]) for k in layer}
    llm |= {"embed_tokens": embeddings, "norm": (width,)}
    shapes = {f"{QWEN3_VL_LLM}.{name}.weight": shape for name, shape in llm.items()}
    shapes |= {
        "lm_head.weight": embeddings,
        **_qwen3_vl_tower_shapes(model.config["vision_config"]),
    }
    return dataclasses.replace(model, tensors={"model.safetensors": dict(sorted(shapes.items()))})


MODELS = {
    "qwen3-vl-8b": with_eagle3_head(qwen3_vl()),
    "qwen3-vl-8b-awq": awq(qwen3_vl()),
    "qwen3-vl-30b-a3b": qwen3_vl_moe(),
    "qwen3.5-9b": qwen3_5(),
    "qwen3-8b": with_eagle3_head(qwen3()),
    "qwen2-vl-7b": models.qwen2_vl(layers=28),
    "qwen2.5-omni-7b": qwen2_5_omni(),
    "gemma3-4b": gemma3(),
    "gemma4-e4b": gemma4(),
    "whisper-turbo": whisper(),
}
