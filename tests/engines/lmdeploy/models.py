"""Model folders with true widths, few layers, and a hole in place of their weights."""

import dataclasses
import math

from tests.engines.transformers import checkpoint
from tests.engines.transformers import qwen2_vl as qwen
from tests.engines.vllm import models as dummy

QWEN_LAYERS, QWEN_VISION_LAYERS, QWEN_VISION_MLP = 4, 8, 3420
HEAD = qwen.HIDDEN // qwen.HEADS


def size_bytes(shapes):
    return sum(map(math.prod, shapes.values())) * qwen.ELEMENT_BYTES


@dataclasses.dataclass
class Checkpoint:
    """`vision` and `llm` map the names of tensors to their shapes."""

    base: dummy.Model
    vision: dict
    llm: dict

    def write(self, folder):
        self.base.write(folder)
        checkpoint.write_file(folder / "model.safetensors", self.vision | self.llm)


def with_chat_template(model):
    """Gives `model` a template that takes a message as a string or as a list of parts."""
    template = (
        "{% for message in messages %}{{ message.role }}: "
        "{% if message.content is string %}{{ message.content }}{% else %}"
        "{% for item in message.content %}{% if item.type == 'text' %}{{ item.text }}"
        "{% else %}" + model.image_prompt + "{% endif %}{% endfor %}{% endif %}"
        "<|endoftext|>{% endfor %}{% if add_generation_prompt %}assistant: {% endif %}"
    )
    settings = {**model.tokenizer_config, "chat_template": template}
    return dataclasses.replace(model, tokenizer_config=settings)


def llm_config(model):
    return model.config.get("llm_config") or model.config.get("text_config") or model.config


def kv_bytes_per_token(model):
    """For a Qwen2 language model."""
    layers = llm_config(model)["num_hidden_layers"]
    return 2 * layers * qwen.KV_HEADS * HEAD * qwen.ELEMENT_BYTES


def _biased(name, *shape):
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


def _qwen2_shapes(layers, prefix=""):
    width, embedding = qwen.HIDDEN, (qwen.VOCABULARY, qwen.HIDDEN)
    shapes = {"model.embed_tokens.weight": embedding}
    for layer in (f"model.layers.{index}" for index in range(layers)):
        shapes |= _biased(f"{layer}.self_attn.q_proj", width, width)
        shapes |= _biased(f"{layer}.self_attn.k_proj", qwen.KV_HEADS * HEAD, width)
        shapes |= _biased(f"{layer}.self_attn.v_proj", qwen.KV_HEADS * HEAD, width)
        shapes |= {
            f"{layer}.self_attn.o_proj.weight": (width, width),
            f"{layer}.mlp.gate_proj.weight": (qwen.MLP, width),
            f"{layer}.mlp.up_proj.weight": (qwen.MLP, width),
            f"{layer}.mlp.down_proj.weight": (width, qwen.MLP),
            f"{layer}.input_layernorm.weight": (width,),
            f"{layer}.post_attention_layernorm.weight": (width,),
        }
    shapes |= {"model.norm.weight": (width,), "lm_head.weight": embedding}
    return {prefix + name: shape for name, shape in shapes.items()}


def qwen2_5_vision_shapes(
    layers=QWEN_VISION_LAYERS, head=qwen.VISION_HIDDEN // qwen.VISION_HEADS, mlp=QWEN_VISION_MLP
):
    """An engine may pad `head` and `mlp` to suit its kernels."""
    width, merged, heads = qwen.VISION_HIDDEN, 4 * qwen.VISION_HIDDEN, qwen.VISION_HEADS * head
    shapes = {"visual.patch_embed.proj.weight": (width, 3, 2, qwen.PATCH, qwen.PATCH)}
    for block in (f"visual.blocks.{index}" for index in range(layers)):
        shapes |= {f"{block}.norm1.weight": (width,), f"{block}.norm2.weight": (width,)}
        shapes |= _biased(f"{block}.attn.qkv", 3 * heads, width)
        shapes |= _biased(f"{block}.attn.proj", width, heads)
        shapes |= _biased(f"{block}.mlp.gate_proj", mlp, width)
        shapes |= _biased(f"{block}.mlp.up_proj", mlp, width)
        shapes |= _biased(f"{block}.mlp.down_proj", width, mlp)
    shapes |= {"visual.merger.ln_q.weight": (width,)}
    shapes |= _biased("visual.merger.mlp.0", merged, merged)
    return shapes | _biased("visual.merger.mlp.2", qwen.HIDDEN, merged)


def qwen2_5_vl(layers=QWEN_LAYERS, vision_layers=QWEN_VISION_LAYERS):
    """Qwen2.5-VL-7B, which in full has 28 and 32 layers."""
    model = with_chat_template(dummy.qwen2_vl(layers=layers))
    model.config |= {
        "architectures": ["Qwen2_5_VLForConditionalGeneration"],
        "model_type": "qwen2_5_vl",
        "vision_config": {
            "depth": vision_layers,
            "hidden_size": qwen.VISION_HIDDEN,
            "intermediate_size": QWEN_VISION_MLP,
            "out_hidden_size": qwen.HIDDEN,
            "num_heads": qwen.VISION_HEADS,
            "patch_size": qwen.PATCH,
            "spatial_merge_size": 2,
            "temporal_patch_size": 2,
            "tokens_per_second": 2,
            "window_size": 112,
            "fullatt_block_indexes": [vision_layers - 1],
        },
    }
    model.files["preprocessor_config.json"]["processor_class"] = "Qwen2_5_VLProcessor"
    return Checkpoint(model, qwen2_5_vision_shapes(vision_layers), _qwen2_shapes(layers))


def internvl(layers=dummy.FEW_LAYERS):
    """InternVL3-8B, whose projector is a bare nn.Sequential."""
    model = with_chat_template(dummy.internvl())
    llm_config(model)["num_hidden_layers"] = layers
    tower = model.config["vision_config"]
    width, mlp, patch = tower["hidden_size"], tower["intermediate_size"], tower["patch_size"]
    tower |= {"num_channels": 3, "drop_path_rate": 0.0}
    positions = (tower["image_size"] // patch) ** 2 + 1
    shapes = {
        "vision_model.embeddings.class_embedding": (1, 1, width),
        "vision_model.embeddings.position_embedding": (1, positions, width),
        **_biased("vision_model.embeddings.patch_embedding", width, 3, patch, patch),
    }
    for index in range(tower["num_hidden_layers"]):
        layer = f"vision_model.encoder.layers.{index}"
        shapes |= {f"{layer}.ls1": (width,), f"{layer}.ls2": (width,)}
        shapes |= _biased(f"{layer}.norm1", width) | _biased(f"{layer}.norm2", width)
        shapes |= _biased(f"{layer}.attn.qkv", 3 * width, width)
        shapes |= _biased(f"{layer}.attn.proj", width, width)
        shapes |= _biased(f"{layer}.mlp.fc1", mlp, width) | _biased(f"{layer}.mlp.fc2", width, mlp)
    shapes |= _biased("mlp1.0", 4 * width) | _biased("mlp1.1", qwen.HIDDEN, 4 * width)
    shapes |= _biased("mlp1.3", qwen.HIDDEN, qwen.HIDDEN)
    return Checkpoint(model, shapes, _qwen2_shapes(layers, "language_model."))


def qwen2(layers=dummy.FEW_LAYERS, max_tokens=8192):
    """Qwen2-7B, which has no tower."""
    model = with_chat_template(dummy.qwen2(layers, max_tokens))
    return Checkpoint(model, {}, _qwen2_shapes(layers))


def _deepseek(version, total_bytes, **shapes):
    """The engine runs out while it builds the model, so it never opens a shard."""
    config = {
        "architectures": [f"DeepseekV{version}ForCausalLM"],
        "model_type": f"deepseek_v{version}",
        "hidden_act": "silu",
        "num_attention_heads": 128,
        "num_key_value_heads": 128,
        "q_lora_rank": 1536,
        "kv_lora_rank": 512,
        "qk_nope_head_dim": 128,
        "qk_rope_head_dim": 64,
        "v_head_dim": 128,
        "n_group": 8,
        "moe_layer_freq": 1,
        "max_position_embeddings": 163840,
        "rms_norm_eps": 1e-6,
        "rope_theta": 10000,
        **shapes,
    }
    index = {"metadata": {"total_size": total_bytes}, "weight_map": {}}
    return with_chat_template(dummy.Model(config, files={"model.safetensors.index.json": index}))


def deepseek_v2_5():
    """236 billion parameters in 16 bits."""
    return _deepseek(
        2,
        236 * 10**9 * 2,
        hidden_size=5120,
        intermediate_size=12288,
        moe_intermediate_size=1536,
        num_hidden_layers=60,
        first_k_dense_replace=1,
        n_routed_experts=160,
        n_shared_experts=2,
        num_experts_per_tok=6,
        topk_group=3,
        topk_method="group_limited_greedy",
        scoring_func="softmax",
        norm_topk_prob=False,
        routed_scaling_factor=16.0,
        vocab_size=102400,
    )


def deepseek_v3():
    """671 billion parameters in 8 bits."""
    return _deepseek(
        3,
        671 * 10**9,
        hidden_size=7168,
        intermediate_size=18432,
        moe_intermediate_size=2048,
        num_hidden_layers=61,
        first_k_dense_replace=3,
        n_routed_experts=256,
        n_shared_experts=1,
        num_experts_per_tok=8,
        topk_group=4,
        topk_method="noaux_tc",
        scoring_func="sigmoid",
        norm_topk_prob=True,
        routed_scaling_factor=2.5,
        vocab_size=129280,
        quantization_config={
            "quant_method": "fp8",
            "fmt": "e4m3",
            "activation_scheme": "dynamic",
            "weight_block_size": [128, 128],
        },
    )
