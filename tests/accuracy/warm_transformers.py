"""For the fork server: does once what transformers would do at the first load of every program."""

import importlib

import accelerate  # noqa: F401
from transformers import conversion_mapping

for _name in "auto llama mistral qwen2 qwen3 clip llava internvl qwen2_5_vl".split():  # noqa: SIM905
    importlib.import_module(f"transformers.models.{_name}.modeling_{_name}")
conversion_mapping.get_checkpoint_conversion_mapping("llava")
