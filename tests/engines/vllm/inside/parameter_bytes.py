"""Given to --worker-extension-cls, this has each worker say how large its own parameters are."""

import collections
import json
import os
from pathlib import Path


def _sizes(named_tensors, counted):
    """Bytes by the first two words of a name. Tensors that share memory count once."""
    sizes = collections.Counter()
    for name, tensor in named_tensors:
        if tensor.is_cuda and tensor.data_ptr() not in counted:
            counted.add(tensor.data_ptr())
            sizes[".".join(name.split(".")[:2])] += tensor.nbytes
    return sizes


def _adapter_slots(model):
    for module in model.modules():
        for name in ("lora_a_stacked", "lora_b_stacked"):
            slots = vars(module).get(name, ())
            yield from (
                ("slots", t) for t in (slots if isinstance(slots, tuple | list) else [slots])
            )


class Extension:
    def write_parameter_bytes(self):
        model, draft, counted = self.get_model(), self.get_draft_model(), set()
        sizes = {
            "model": _sizes(model.named_parameters(), counted),
            "draft": sum(_sizes(draft.named_parameters() if draft else (), counted).values()),
            "adapters": sum(_sizes(_adapter_slots(model), counted).values()),
        }
        Path(f"parameters-{os.getpid()}.json").write_text(json.dumps(sizes, indent=2) + "\n")
