"""Exits while daemon threads allocate without the GIL, and allocates as modules are torn down."""

import ctypes
import threading

cuda = ctypes.CDLL("libcuda.so.1")
context = ctypes.c_void_p()
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
cuda.cuCtxSetCurrent(context)


class Worker(threading.Thread):
    def run(self, depth=30):
        cuda.cuCtxSetCurrent(context)
        address = ctypes.c_uint64()
        while not depth:
            cuda.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(512))
            cuda.cuMemFree_v2(address)
        self.run(depth - 1)


class Straggler:
    def __init__(self):
        self.allocate = cuda.cuMemAlloc_v2
        self.arguments = ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(64 << 20)

    def __del__(self):
        self.allocate(*self.arguments)


threading.straggler = Straggler()
for _ in range(4):
    Worker(daemon=True).start()
threading.Event().wait(0.02)
