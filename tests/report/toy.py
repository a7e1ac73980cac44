"""Moves memory as an engine would, for the scripts in these tests. It proves no real engine.

Sizes are MiB. Stages come from the names of the calling functions, through toy.rules.
"""

import ctypes
import os
import subprocess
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


def capture(mib, phase="cuda_graphs"):
    return take(mib, phase)


def warm_up(function, *arguments):
    return function(*arguments)


def attention(mib, phase):
    return serve(mib, phase)


def compute_logits(mib):
    return serve(mib, "llm_activations")


def tensor_or_die(mib, phase):
    """A tensor in a segment of its own. Returns what `release` takes."""
    address = attempt(mib, phase)
    if not address:
        torch_fails(mib, phase)
        sys.exit(1)
    tensor(address, mib, phase)
    return address, mib


def release(address, mib):
    tensor(address, -mib)
    give_back(address)


def worker(script, **env):
    """Starts another process of the launch, and waits until it has run `script`."""
    command = [sys.executable, "-c", f"from toy import *\n{script}\nready()"]
    child = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={**os.environ, **env}
    )
    child.stdout.readline()
    return child


def stranger(script):
    """Likewise, but as another launch, with its trace elsewhere."""
    return worker(script, VLMTRACE_LAUNCH="other", VLMTRACE_DIR="elsewhere")


def ready():
    print("ready", flush=True)
    sys.stdin.read()


use(int(os.environ.get("TOY_GPU", 0)))
