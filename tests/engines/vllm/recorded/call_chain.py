"""Allocates a page on the GPU from within Python frames given as FILE:CLASS:FUNCTION.

Given @FILE, it makes a tensor for each row of that JSON list. A row has a `chain` of such frames,
and what vLLM's frames would know there: the `layer`'s name, and the `model`'s architecture.
"""

import ctypes
import functools
import json
import sys
from pathlib import Path
from types import SimpleNamespace

PAGE_BYTES = 2 << 20


def allocate():
    pointer = ctypes.c_void_p()
    assert ctypes.CDLL("libcudart.so.13").cudaMalloc(ctypes.byref(pointer), PAGE_BYTES) == 0
    return pointer


def make_tensor():
    report = ctypes.CDLL(None)._ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE
    report(allocate(), ctypes.c_int64(PAGE_BYTES), ctypes.c_size_t(), ctypes.c_size_t(), 1)


def within(call, chain, layer="", model=""):
    config = SimpleNamespace(hf_config=SimpleNamespace(architectures=[model]))
    named = SimpleNamespace(prefix=layer, model_type=layer)
    for frame in reversed(chain):
        file, class_name, function = frame.split(":")
        scope = {"inner": call}
        arguments = (
            f"{'self' if class_name else '_'}, prefix, layer, model_config, multimodal_config"
        )
        exec(compile(f"def {function}({arguments}): inner()", file, "exec"), scope)
        owner = type(class_name, (), {})()
        call = functools.partial(scope[function], owner, layer, named, config, named)
    return call


if sys.argv[1].startswith("@"):
    rows = json.loads(Path(sys.argv[1][1:]).read_text())
    for call in [within(make_tensor, **row) for row in rows]:
        call()
else:
    within(allocate, sys.argv[1:])()
