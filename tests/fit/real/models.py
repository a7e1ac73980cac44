"""The shapes of the models in rows.py. Each has a tiny tokenizer, and no weights."""

import dataclasses

from tests.engines.vllm import models
from tests.engines.vllm.models import Model


def _text(architecture, layers, width, mlp, heads, kv_heads, vocabulary, context, **more):
    shapes = {"num_hidden_layers": layers, "hidden_size": width, "intermediate_size": mlp}
    shapes |= {"num_attention_heads": heads, "num_key_value_heads": kv_heads}
    shapes |= {"vocab_size": vocabulary, "max_position_embeddings": context}
    model_type = more.pop("model_type", architecture.lower())
    return {
        "architectures": [f"{architecture}ForCausalLM"],
        "model_type": model_type,
        "tie_word_embeddings": False,
        **shapes,
        **more,
    }


def _gemma(architecture, *shapes, head_dim, **more):
    more |= {"head_dim": head_dim, "tie_word_embeddings": True}
    return _text(architecture, *shapes, 256000, 8192, **more)


def _granite(width, mlp):
    scales = {"attention_multiplier": 0.0078125, "embedding_multiplier": 12, "logits_scaling": 16}
    scales |= {"residual_multiplier": 0.22, "tie_word_embeddings": True}
    return _text("Granite", 40, width, mlp, 32, 8, 49155, 131072, **scales)


def _eight_bits(config, kind):
    """Weights by channel, and activations by token."""
    scheme = {"num_bits": 8, "type": kind, "symmetric": True}
    group = {
        "targets": ["Linear"],
        "weights": scheme | {"strategy": "channel", "dynamic": False},
        "input_activations": scheme | {"strategy": "token", "dynamic": True},
    }
    method = {"quant_method": "compressed-tensors", "format": f"{kind}-quantized"}
    method |= {"config_groups": {"group_0": group}, "ignore": ["lm_head"]}
    return config | {"quantization_config": method}


def _gemma3(layers, **text):
    """Its global layers stretch their positions eightfold, which takes a table as much longer."""
    model = models.gemma3(text_layers=layers, max_tokens=131072)
    text |= {"rope_scaling": {"factor": 8.0, "rope_type": "linear"}}
    config = model.config | {"text_config": model.config["text_config"] | text}
    return dataclasses.replace(model, config=config)


def _llava_next():
    first = models.llava()
    grids = {"image_grid_pinpoints": [[336, 672], [672, 336], [672, 672], [1008, 336], [336, 1008]]}
    text = _text("Mistral", 32, 4096, 14336, 32, 8, 32064, 32768, sliding_window=None)
    names = {"architectures": ["LlavaNextForConditionalGeneration"], "model_type": "llava_next"}
    images = grids | {"image_processor_type": "LlavaNextImageProcessor"}
    changes = {
        "preprocessor_config.json": images,
        "processor_config.json": {"processor_class": "LlavaNextProcessor"},
    }
    return dataclasses.replace(
        first,
        config=first.config | names | grids | {"text_config": text, "torch_dtype": "float16"},
        files={name: content | changes[name] for name, content in first.files.items()},
    )


LLAMA_8B = _text("Llama", 32, 4096, 14336, 32, 8, 128256, 131072)
LLAMA_70B = _text("Llama", 80, 8192, 28672, 64, 8, 128256, 131072)
QWEN_7B = _text("Qwen2", 28, 3584, 18944, 28, 4, 152064, 32768)
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 128, "desc_act": True, "sym": True}

TEXT = {
    "CodeLlama-7B": _text("Llama", 32, 4096, 11008, 32, 32, 32016, 16384),
    "Llama-3.1-8B": LLAMA_8B,
    "Llama-3.1-8B w8a8": _eight_bits(LLAMA_8B, "int"),
    "Llama-3.1-8B w4a16": LLAMA_8B | {"quantization_config": GPTQ},
    "Llama-3.3-70B fp8": _eight_bits(LLAMA_70B, "float"),
    "Qwen2.5-7B": QWEN_7B,
    "Qwen2.5-7B fp8": _eight_bits(QWEN_7B, "float"),
    "Qwen2.5-7B w8a8": _eight_bits(QWEN_7B, "int"),
    "Qwen2.5-72B": _text("Qwen2", 80, 8192, 29568, 64, 8, 152064, 32768),
    "Gemma-7B": _gemma("Gemma", 28, 3072, 24576, 16, 16, head_dim=256),
    "Gemma-2-2B": _gemma("Gemma2", 26, 2304, 9216, 8, 4, head_dim=256),
    "Gemma-2-9B": _gemma("Gemma2", 42, 3584, 14336, 16, 8, head_dim=256),
    "Gemma-2-27B": _gemma("Gemma2", 46, 4608, 36864, 32, 16, head_dim=128),
    "Granite-3.1-2B": _granite(2048, 8192),
    "Granite-3.1-8B": _granite(4096, 12800),
    "Phi-2": _text("Phi", 32, 2560, 10240, 32, 32, 51200, 2048, partial_rotary_factor=0.4),
    "Mixtral-8x7B": _text("Mixtral", 32, 4096, 14336, 32, 8, 32000, 32768),
    "Qwen1.5-MoE-A2.7B": _text("Qwen2Moe", 24, 2048, 5632, 16, 16, 151936, 8192)
    | {"model_type": "qwen2_moe"},
    "Qwen3-30B-A3B": _text("Qwen3Moe", 48, 2048, 6144, 32, 4, 151936, 40960)
    | {"model_type": "qwen3_moe", "head_dim": 128},
}
MODELS = {name: Model(config) for name, config in TEXT.items()} | {
    "Gemma-3-4B": _gemma3(34),
    "Gemma-3-27B": _gemma3(
        62,
        hidden_size=5376,
        intermediate_size=21504,
        head_dim=128,
        num_attention_heads=32,
        num_key_value_heads=16,
    ),
    "LLaVA-1.6-7B": _llava_next(),
}
