"""Describes models of several families, with true widths and few layers, and a request for each."""

from typing import Callable, NamedTuple

import torch

LAYERS = 4
VOCABULARY = 32064
IMAGE_TOKEN, VISION_START, VISION_END, TEXT_TOKEN = 32000, 32001, 32002, 1000


class Family(NamedTuple):
    config: dict
    towers: tuple  # the modules of `model.model` that an image goes through, in order
    stored_as: dict  # how published checkpoints spell the prefixes of the parameters' names
    request: Callable  # from a number of images (or else of prompts) to the model's inputs


def _llm(model_type, width, mlp, heads, kv_heads, **more):
    sizes = {"num_key_value_heads": kv_heads, "vocab_size": VOCABULARY, "eos_token_id": 2}
    return _tower(model_type, width, mlp, heads, **sizes, **more)


def _tower(model_type, width, mlp, heads, **more):
    sizes = {"hidden_size": width, "intermediate_size": mlp, "num_attention_heads": heads}
    return {"model_type": model_type, "num_hidden_layers": LAYERS, **sizes, **more}


def _prompt(images, tokens_an_image):
    image = [VISION_START, *[IMAGE_TOKEN] * tokens_an_image, VISION_END]
    return torch.tensor([image * images + [TEXT_TOKEN] * 16])


def _squares(side, tokens_an_image):
    def request(images):
        pixels = torch.empty(images, 3, side, side, dtype=torch.bfloat16)
        return {"input_ids": _prompt(images, tokens_an_image), "pixel_values": pixels}

    return request


def _gemma_request(images):
    inputs = _squares(896, 256)(images)
    return {**inputs, "token_type_ids": (inputs["input_ids"] == IMAGE_TOKEN).long()}


def _qwen_request(images):
    """Each image is 448 x 448: 32 x 32 patches, of which four make a token."""
    patches = 32 * 32
    return {
        "input_ids": _prompt(images, patches // 4),
        "pixel_values": torch.empty(images * patches, 3 * 2 * 14 * 14),
        "image_grid_thw": torch.tensor([[1, 32, 32]] * images),
    }


_SMALL_QWEN = _llm("qwen2", 896, 4864, 14, 2)
_TOWER_AND_PROJECTOR = ("vision_tower", "multi_modal_projector")
_AS_LLAVA = {
    "model.language_model.": "language_model.model.",
    "lm_head.": "language_model.lm_head.",
    "model.": "",
}

FAMILIES = {
    "qwen2.5-vl": Family(
        {
            **_llm("qwen2_5_vl", 2048, 11008, 16, 2, bos_token_id=1, tie_word_embeddings=False),
            "rope_scaling": {"type": "mrope", "mrope_section": [16, 24, 24]},
            "image_token_id": IMAGE_TOKEN,
            "vision_start_token_id": VISION_START,
            "vision_end_token_id": VISION_END,
            "vision_config": {
                "depth": LAYERS,
                "hidden_size": 1280,
                "intermediate_size": 3420,
                "num_heads": 16,
                "out_hidden_size": 2048,
                "fullatt_block_indexes": [LAYERS - 1],
            },
        },
        ("visual",),
        {"model.visual.": "visual.", "model.language_model.": "model."},
        _qwen_request,
    ),
    "internvl": Family(
        {
            "model_type": "internvl",
            "image_token_id": IMAGE_TOKEN,
            "text_config": _SMALL_QWEN,
            "vision_config": _tower("internvl_vision", 1024, 4096, 16, attention_bias=True),
        },
        _TOWER_AND_PROJECTOR,
        _AS_LLAVA,
        _squares(448, 256),
    ),
    "llava": Family(
        {
            "model_type": "llava",
            "image_token_index": IMAGE_TOKEN,
            "text_config": _llm("llama", 1024, 2816, 16, 2),
            "vision_config": _tower(
                "clip_vision_model", 1024, 4096, 16, image_size=336, patch_size=14
            ),
        },
        _TOWER_AND_PROJECTOR,
        _AS_LLAVA,
        _squares(336, 576),
    ),
    "gemma3": Family(
        {
            "model_type": "gemma3",
            "image_token_index": IMAGE_TOKEN,
            "text_config": _llm("gemma3_text", 2560, 10240, 8, 4, sliding_window=1024),
            "vision_config": _tower(
                "siglip_vision_model",
                1152,
                4304,
                16,
                image_size=896,
                patch_size=14,
                vision_use_head=False,
            ),
        },
        _TOWER_AND_PROJECTOR,
        _AS_LLAVA,
        _gemma_request,
    ),
    "llava-dinov2": Family(  # no rule knows the names of this tower's classes
        {
            "model_type": "llava",
            "image_token_index": IMAGE_TOKEN,
            "text_config": _llm("mistral", 4096, 14336, 32, 8, num_hidden_layers=2),
            "vision_config": _tower("dinov2", 1024, 4096, 16, image_size=336, patch_size=14),
        },
        _TOWER_AND_PROJECTOR,
        _AS_LLAVA,
        _squares(336, 576),
    ),
    "llama": Family(
        _llm("llama", 2048, 8192, 32, 8),
        (),
        {},
        lambda prompts: {"input_ids": torch.full((prompts, 2000), TEXT_TOKEN)},
    ),
}
