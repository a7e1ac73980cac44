"""The whole models that the Python engines serve."""

from tests.accuracy.engines.case import Model
from tests.engines.lmdeploy import models as stored
from tests.engines.vllm import models as dummy

_7B = {"token_kib": 56, "max_tokens": 32768, "mlp_width": 18944}

# With holes for weights, since LMDeploy has no dummy loader.
QWEN2_7B = Model("Qwen2-7B", stored.qwen2(28, 32768).write, 14.2, **_7B)
QWEN2_5_VL_7B = Model(
    "Qwen2.5-VL-7B", stored.qwen2_5_vl(28, 32).write, 15.5, **_7B, patch_pixels=14, has_tower=True
)
INTERNVL3_8B = Model(
    "InternVL3-8B",
    stored.internvl(28).write,
    14.8,
    **_7B | {"max_tokens": 8192},
    has_tower=True,
    flags=dummy.internvl().flags,
)
STORED = (QWEN2_7B, QWEN2_5_VL_7B, INTERNVL3_8B)
ALL = STORED


def of_any_size(models):
    """Those that take an image at its own size."""
    return [model for model in models if model.patch_pixels]


def of_long_context(models):
    return [model for model in models if model.max_tokens >= 32768]
