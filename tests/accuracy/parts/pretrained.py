"""Loads a model of transformers from a checkpoint with its shapes."""

from pathlib import Path

import hollow
import placing
import torch
import transformers
from job import cfg

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def download(loader, config):
    folder = Path("hub", f"{config.model_type}-{config.get_text_config().hidden_size}").absolute()
    if not folder.exists():
        with torch.device("meta"):
            outline = loader.from_config(config)
        hollow.write_checkpoint(folder / "model.safetensors", dict(outline.named_parameters()))
        config.save_pretrained(folder)
    return folder


def open_model(loader, **description):
    folder = download(loader, transformers.AutoConfig.for_model(**description))
    options = {
        "dtype": torch.float32 if cfg.bits == 32 else torch.bfloat16,
        "attn_implementation": "eager" if cfg.eager_attention else "sdpa",
    }
    if cfg.bits < 16 or not placing.is_plain():
        model = placing.distribute(placing.quantise(loader.from_pretrained(folder, **options)))
    elif cfg.load_style == "on-gpu":
        model = loader.from_pretrained(folder, device_map="cuda", **options)
    else:
        model = loader.from_pretrained(folder, **options).to("cuda")
    return model.requires_grad_(cfg.guard != "frozen")
