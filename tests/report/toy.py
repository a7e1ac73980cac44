"""Moves memory as an engine would, for the scripts in these tests. It proves no real engine.

Sizes are MiB. Stages come from the names of the calling functions, through toy.rules.
"""

import ctypes
import os
import sys

MIB = 1 << 20
cuda, tracer = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL(None)
size_t, u64 = ctypes.c_size_t, ctypes.c_uint64
report_usage = tracer._ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE
report_failure = tracer._ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE
FIRST_GPU = 1  # c10::Device: the type CUDA in the low byte, the index 0 in the high one


def use(device):
    context = ctypes.c_void_p()
    cuda.cuInit(0)
    cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
    cuda.cuCtxSetCurrent(context)


def attempt(mib, phase=None, call=cuda.cuMemAlloc_v2):
    """Returns the address, or None."""
    address = u64()
    tracer.vlmtrace_set_phase(phase and phase.encode())
    return None if call(ctypes.byref(address), size_t(int(mib * MIB)), 1) else address.value


def take(mib, phase=None, call=cuda.cuMemAlloc_v2):
    return attempt(mib, phase, call) or sys.exit(1)


def give_back(address):
    cuda.cuMemFree_v2(u64(address))


def free_mib():
    available, total = size_t(), size_t()
    cuda.cuMemGetInfo_v2(ctypes.byref(available), ctypes.byref(total))
    return available.value // MIB


def tensor(address, mib, phase=None):
    """A negative size frees."""
    tracer.vlmtrace_set_phase(phase and phase.encode())
    report_usage(u64(address), ctypes.c_int64(mib * MIB), size_t(), size_t(), FIRST_GPU)


def torch_fails(mib, phase=None):
    tracer.vlmtrace_set_phase(phase and phase.encode())
    report_failure(ctypes.c_int64(mib * MIB), size_t(), size_t(), FIRST_GPU)


def mark(name):
    tracer.vlmtrace_mark(os.fsencode(name))


def profile(mib, phase):
    give_back(take(mib, phase))


def serve(mib, phase):
    return take(mib, phase)


def ready():
    print("ready", flush=True)
    sys.stdin.read()


use(0)
