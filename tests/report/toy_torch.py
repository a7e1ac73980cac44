"""As much of PyTorch's objects as the tracer reads, over the stand-in for libc10."""

import ctypes
import math
import os
import struct

c10 = ctypes.CDLL(os.path.join(os.environ["LD_LIBRARY_PATH"], "../preload/libc10.so"))
PLAIN_TABLE, META_TABLE = (
    ctypes.addressof(ctypes.c_char.in_dll(c10, name)) + 16
    for name in ("_ZTVN3c1010TensorImplE", "_ZTVN5torch8autograd12AutogradMetaE")
)
FLOAT32, BFLOAT16 = 6, 15
CPU, CUDA, META = 0, 1, 14
set_grad_enabled = c10.c10_set_grad_mode


# A complex number has its two words where a tensor has its pointer, and nothing follows them.
class Tensor(type("torch._C.TensorBase", (complex,), {})):
    pass


def shaped(
    *sizes,
    requires_grad=False,
    is_old=False,
    table=PLAIN_TABLE,
    kind=Tensor,
    dtype=FLOAT32,
    device=CUDA,
):
    """Older releases have a flag before the pointer, and the rank one word later."""
    meta = (ctypes.c_uint64 * 21)(META_TABLE, *[0] * 19, requires_grad)
    words = [table, 1, 0, ctypes.addressof(meta), *[0] * (4 + is_old), len(sizes)]
    words += [
        *(*sizes, *[0] * 10)[:10],
        0,
        math.prod(sizes),
        1 << 40 | device << 16 | dtype,
        1 << 40,
    ]
    implementation = (ctypes.c_uint64 * len(words))(*words)
    (pointer,) = struct.unpack("d", struct.pack("Q", ctypes.addressof(implementation)))
    made = kind(0, pointer) if is_old else kind(pointer)
    made.parts = implementation, meta
    return made


class Module:
    def __call__(self, *arguments, **named):
        return self.forward(*arguments, **named)


class Optimizer:
    pass


class AdamW(Optimizer):
    pass
