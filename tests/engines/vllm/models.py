"""Writes model folders for `--load-format dummy`: true shapes, a tiny tokenizer and no weights.

Each model also says how large its vision tower and projector are, by arithmetic on those shapes.
"""

import json
from dataclasses import dataclass, field

from tests.engines.transformers import checkpoint
from tests.engines.transformers import qwen2_vl as qwen

ELEMENT_BYTES = 2
BYTE_TOKENS = 256
END = "<|endoftext|>"
END_ID = BYTE_TOKENS
PATCH = 14
FEW_LAYERS = 2  # of a language model; towers are whole

# transformers has no class for this configuration; InternVL's checkpoints bring their own.
INTERNVL_CONFIGURATION = """
from transformers import AutoConfig, PretrainedConfig


class InternVLChatConfig(PretrainedConfig):
    model_type = "internvl_chat"

    def __init__(self, vision_config=None, llm_config=None, **others):
        self.vision_config = PretrainedConfig(**(vision_config or {}))
        self.llm_config = AutoConfig.for_model(**(llm_config or {"model_type": "qwen2"}))
        super().__init__(**others)
"""


def _tokenizer(special_tokens):
    """A byte-level tokenizer with no merges: a token for each byte, and then the special ones."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    alphabet = printable + list(range(256, 256 + BYTE_TOKENS - len(printable)))
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": BYTE_TOKENS + index, "content": token, "special": True, **flags}
            for index, token in enumerate(special_tokens)
        ],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {
            "type": "BPE",
            "vocab": {chr(code): index for index, code in enumerate(alphabet)},
            "merges": [],
        },
    }


def _chat_template(image, video, audio):
    return (
        "{% for message in messages %}{% for item in message['content'] %}"
        "{% if item['type'] == 'text' %}{{ item['text'] }}"
        f"{{% elif item['type'] == 'audio' %}}{audio}"
        f"{{% elif item['type'] == 'video' %}}{video}{{% else %}}{image}{{% endif %}}"
        "{% endfor %}{% endfor %}"
    )


@dataclass
class Model:
    """`tokens` get the ids after END_ID. The tower's parameters are `whole` on every rank, or
    `split` among them."""

    config: dict
    tokens: tuple = ()
    image_prompt: str = ""
    video_prompt: str = ""
    audio_prompt: str = ""
    tokenizer_config: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    tensors: dict = field(default_factory=dict)  # the shapes in each safetensors file
    flags: tuple = ()
    whole: int = 0
    split: int = 0

    def vision_bytes(self, ranks):
        return (self.whole + self.split // ranks) * ELEMENT_BYTES

    def write(self, folder):
        tokenizer_config = {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "chat_template": _chat_template(
                self.image_prompt, self.video_prompt, self.audio_prompt
            ),
            **dict.fromkeys(("bos_token", "eos_token", "pad_token"), END),
        }
        ids = {"bos_token_id": END_ID, "eos_token_id": END_ID}
        files = {
            "config.json": {"torch_dtype": "bfloat16", **self.config, **ids},
            "tokenizer.json": _tokenizer([END, *self.tokens]),
            "tokenizer_config.json": tokenizer_config | self.tokenizer_config,
            **self.files,
        }
        folder.mkdir()
        for name, content in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
        for name, shapes in self.tensors.items():
            checkpoint.write_file(folder / name, shapes)


def _blocks(layers, width, mlp):
    """The (whole, split) parameters of a ViT's blocks: two norms, attention and an MLP."""
    return layers * 6 * width, layers * (4 * width * width + 3 * width + 2 * width * mlp + mlp)


def qwen2_vl(layers=FEW_LAYERS):
    """Qwen2-VL-7B."""
    tokens = ("<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>")
    names = ("vision_start", "vision_end", "image", "video")
    width, merged = qwen.VISION_HIDDEN, 4 * qwen.VISION_HIDDEN
    whole, split = _blocks(qwen.VISION_LAYERS, width, 4 * width)
    return Model(
        config={
            **qwen.CONFIG,
            **{f"{name}_token_id": END_ID + 1 + index for index, name in enumerate(names)},
            "num_hidden_layers": layers,
            "hidden_act": "silu",
            "rms_norm_eps": 1e-6,
        },
        tokens=tokens,
        image_prompt="<|vision_start|><|image_pad|><|vision_end|>",
        tokenizer_config={"tokenizer_class": "Qwen2TokenizerFast", "unk_token": END},
        files={
            "preprocessor_config.json": {
                **qwen.PREPROCESSOR_CONFIG,
                "processor_class": "Qwen2VLProcessor",
            }
        },
        whole=whole + width * 3 * 2 * PATCH**2 + 2 * width + qwen.HIDDEN,
        split=split + merged * (merged + 1 + qwen.HIDDEN),
    )


def _text_config(model_type, architecture, **shapes):
    return {
        "model_type": model_type,
        "architectures": [architecture],
        "num_hidden_layers": FEW_LAYERS,
        "max_position_embeddings": 8192,
        **shapes,
    }


def _qwen2_config():
    names = ("hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads")
    shapes = {name: qwen.CONFIG[name] for name in (*names, "vocab_size", "tie_word_embeddings")}
    return _text_config("qwen2", "Qwen2ForCausalLM", **shapes)


def _vision_config(model_type, layers, width, mlp, image_size):
    return {
        "model_type": model_type,
        "num_hidden_layers": layers,
        "hidden_size": width,
        "intermediate_size": mlp,
        "num_attention_heads": 16,
        "image_size": image_size,
        "patch_size": PATCH,
    }


def qwen2(layers=FEW_LAYERS, max_tokens=8192):
    """Qwen2-7B, which has no tower."""
    shapes = {"num_hidden_layers": layers, "max_position_embeddings": max_tokens}
    return Model(_qwen2_config() | shapes)


def _internvl(llm_config, vision, **sizes):
    return Model(
        config={
            "architectures": ["InternVLChatModel"],
            "model_type": "internvl_chat",
            "auto_map": {"AutoConfig": "configuration.InternVLChatConfig"},
            "llm_config": llm_config,
            "vision_config": vision
            | {"layer_norm_eps": 1e-6, "hidden_act": "gelu", "initializer_factor": 1.0},
            "force_image_size": vision["image_size"],
            "downsample_ratio": 0.5,
            "ps_version": "v2",
            "select_layer": -1,
            "dynamic_image_size": True,
            "use_thumbnail": True,
            "min_dynamic_patch": 1,
            "max_dynamic_patch": 12,
        },
        tokens=("<img>", "</img>", "<IMG_CONTEXT>", "<|video_pad|>"),
        image_prompt="<image>",
        video_prompt="<video>",
        files={"configuration.py": INTERNVL_CONFIGURATION},
        flags=("--trust-remote-code",),
        **sizes,
    )


def internvl():
    """InternVL3-8B, whose projector is a bare nn.Sequential."""
    layers, width, mlp, size, hidden = 24, 1024, 4096, 448, qwen.HIDDEN
    whole, split = _blocks(layers, width, mlp)
    layer_scales = layers * 2 * width
    embeddings = width * (3 * PATCH**2 + 2 + (size // PATCH) ** 2 + 1)
    projector = 2 * 4 * width + hidden * (4 * width + 1 + hidden + 1)
    vision = _vision_config("intern_vit_6b", layers, width, mlp, size)
    vision |= {"qkv_bias": True, "qk_normalization": False, "norm_type": "layer_norm"}
    whole += layer_scales + embeddings + projector
    return _internvl(_qwen2_config(), vision, whole=whole, split=split)


def internvl_38b():
    """InternVL3.5-38B, whole: InternViT-6B and Qwen3-32B."""
    # The tower has 25 heads, which vLLM 0.10.2 fails to run on two ranks. 50 weigh the same.
    vision = _vision_config("intern_vit_6b", 45, 3200, 12800, 448) | {"num_attention_heads": 50}
    vision |= {"qkv_bias": False, "qk_normalization": True, "norm_type": "rms_norm"}
    text = _text_config("qwen3", "Qwen3ForCausalLM", hidden_size=5120, intermediate_size=25600)
    text |= {"num_hidden_layers": 64, "num_attention_heads": 64, "num_key_value_heads": 8}
    text |= {"head_dim": 128, "vocab_size": 151936, "max_position_embeddings": 40960}
    return _internvl(text, vision)


def llava():
    """LLaVA-1.5-7B. It takes its features from the tower's last block but one."""
    layers, width, mlp, size, hidden = 24, 1024, 4096, 336, 4096
    whole, split = _blocks(layers - 1, width, mlp)
    embeddings = width * (3 * PATCH**2 + 1 + (size // PATCH) ** 2 + 1 + 2)
    return Model(
        config={
            "architectures": ["LlavaForConditionalGeneration"],
            "model_type": "llava",
            "image_token_index": END_ID + 1,
            "text_config": _text_config("llama", "LlamaForCausalLM", vocab_size=32064),
            "vision_config": _vision_config("clip_vision_model", layers, width, mlp, size),
        },
        tokens=("<image>",),
        image_prompt="<image>",
        files={
            "preprocessor_config.json": {
                "image_processor_type": "CLIPImageProcessor",
                "size": {"shortest_edge": size},
                "crop_size": {"height": size, "width": size},
            },
            "processor_config.json": {
                "processor_class": "LlavaProcessor",
                "patch_size": PATCH,
                "num_additional_image_tokens": 1,
                "vision_feature_select_strategy": "default",
            },
        },
        whole=whole + embeddings + hidden,
        split=split + hidden * (width + 1 + hidden),
    )


def gemma3(text_layers=FEW_LAYERS, max_tokens=8192):
    """Gemma 3 4B."""
    layers, width, mlp, size, hidden = 27, 1152, 4304, 896, 2560
    whole, split = _blocks(layers, width, mlp)
    embeddings = width * (3 * PATCH**2 + 1 + (size // PATCH) ** 2 + 2)
    roles = {"boi": "<start_of_image>", "eoi": "<end_of_image>", "image": "<image_soft_token>"}
    text = _text_config("gemma3_text", "Gemma3ForCausalLM", hidden_size=hidden)
    text |= {"num_hidden_layers": text_layers, "max_position_embeddings": max_tokens}
    vision = _vision_config("siglip_vision_model", layers, width, mlp, size)
    return Model(
        config={
            "architectures": ["Gemma3ForConditionalGeneration"],
            "model_type": "gemma3",
            **{f"{role}_token_index": END_ID + 1 + index for index, role in enumerate(roles)},
            "text_config": text | {"intermediate_size": 10240, "sliding_window": 1024},
            "vision_config": vision | {"vision_use_head": False},
        },
        tokens=(*roles.values(), "\n", "\n\n", "\n\n\n", "\n\n\n\n"),
        image_prompt=roles["boi"],
        tokenizer_config={
            "extra_special_tokens": {f"{role}_token": token for role, token in roles.items()}
        },
        files={
            "preprocessor_config.json": {
                "image_processor_type": "Gemma3ImageProcessor",
                "processor_class": "Gemma3Processor",
                "size": {"height": size, "width": size},
            }
        },
        whole=whole + embeddings + width * (hidden + 1),
        split=split,
    )
