"""Given to --worker-extension-cls, this has each worker say how large its own parameters are."""

import collections
import json
from pathlib import Path

import torch


def _block_sizes():
    """By address. PyTorch gives a tensor the whole of a free block if little would be left."""
    return {
        block["address"]: block["size"]
        for segment in torch.cuda.memory_snapshot()
        for block in segment["blocks"]
    }


def _adapter_slots(model):
    for module in model.modules():
        for name in ("lora_a_stacked", "lora_b_stacked"):
            slots = vars(module).get(name, ())
            yield from slots if isinstance(slots, (tuple, list)) else [slots]


def _tensors(model, draft):
    """Each with its group: the first two words of a parameter's name, "draft" or "adapters"."""
    for name, tensor in model.named_parameters():
        yield ".".join(name.split(".")[:2]), tensor
    yield from (("draft", tensor) for tensor in (draft.parameters() if draft else ()))
    yield from (("adapters", tensor) for tensor in _adapter_slots(model))


class Extension:
    def write_parameter_bytes(self):
        """Tensors that share memory count once."""
        blocks = _block_sizes()
        groups = collections.defaultdict(collections.Counter)
        for group, tensor in _tensors(self.get_model(), self.get_draft_model()):
            storage = tensor.untyped_storage()
            if tensor.is_cuda and storage.data_ptr() in blocks:
                groups[group].update(own=storage.nbytes(), held=blocks.pop(storage.data_ptr()))
        uuid = torch.cuda.get_device_properties(self.device).uuid
        Path(f"parameters-GPU-{uuid}.json").write_text(json.dumps(groups, indent=2) + "\n")
