"""Builds a model and brings its weights to the GPU, in one of the usual ways."""

import gc
from pathlib import Path

import hollow
import job
import placing
import torch
from job import cfg
from safetensors.torch import load_file

DTYPE = torch.float32 if cfg.bits == 32 else torch.bfloat16
_set_aside = []

for _name in ("uniform_", "normal_", "kaiming_uniform_"):  # the checkpoint replaces them anyway
    setattr(torch.nn.init, _name, lambda tensor, *_, **__: tensor)


def construct(make, device, dtype):
    torch.set_default_dtype(dtype)
    try:
        if cfg.bits < 16:  # a quantised checkpoint is never on the GPU at full width
            with torch.device("meta"):
                return placing.quantise(make()).to_empty(device=device)
        with torch.device(device):
            return make()
    finally:
        torch.set_default_dtype(torch.float32)


def copy_weights(model, state):
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            tensor.copy_(state[name], non_blocking=True)


def restore(make, name):
    path = Path("checkpoints", name, "model.safetensors").absolute()
    model = construct(make, "meta", torch.bfloat16)
    if not path.exists():
        hollow.write_checkpoint(path, model.state_dict())
    state = load_file(path)
    if not placing.is_plain():
        placing.distribute(model.to(DTYPE).to_empty(device="cpu"))
    elif cfg.load_peak == "narrowed-late":
        model = construct(make, "cpu", torch.float32).cuda().to(DTYPE)
        copy_weights(model, state)
    elif cfg.load_style == "on-gpu":
        model = construct(make, "cuda", DTYPE)
        copy_weights(model, state)
    elif cfg.load_style == "empty":
        copy_weights(model.to(DTYPE).to_empty(device="cuda"), state)
    elif cfg.load_style == "each-tensor":
        for key, tensor in state.items():
            state[key] = tensor.cuda().to(DTYPE if tensor.is_floating_point() else tensor.dtype)
        model.load_state_dict(state, assign=True)
    else:
        model.load_state_dict(state, assign=True)
        model.to("cuda", DTYPE, non_blocking=True)
    if cfg.load_peak == "read-onto-gpu":
        model.load_state_dict({key: tensor.cuda() for key, tensor in load_file(path).items()})
    return model.eval().requires_grad_(cfg.guard != "frozen")


def is_reload_due(models):
    """Deals with the copies in the list `models`, which the program then loads into again."""
    if not job.is_time_for("reload", cfg.reload_at):
        return False
    if cfg.old_copy == "released":
        models.clear()
        gc.collect()
        torch.cuda.empty_cache()
    elif cfg.old_copy == "kept":
        _set_aside.extend(models)
    return True
