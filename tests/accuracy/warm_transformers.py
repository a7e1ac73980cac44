"""For the fork server: does once what transformers would do at the first load of every program."""

import importlib

import accelerate  # noqa: F401
import torchvision  # noqa: F401
from transformers import conversion_mapping

_MODELS = "auto llama mistral qwen2 qwen3 clip siglip dinov2 whisper llava internvl qwen2_5_vl"

for _name in _MODELS.split():
    importlib.import_module(f"transformers.models.{_name}.modeling_{_name}")
conversion_mapping.get_checkpoint_conversion_mapping("llava")
