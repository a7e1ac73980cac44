"""Exits with 0 if this machine has a real GPU; otherwise prints why not and exits with 1."""

import ctypes
import sys


def why_no_gpu():
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "there is no NVIDIA driver"
    name = ctypes.create_string_buffer(256)
    status = driver.cuInit(0) or driver.cuDeviceGetName(name, len(name), 0)
    if status:
        return f"the NVIDIA driver finds no GPU (error {status})"
    if b"simulated" in name.value.lower():
        return "the GPU is simulated"
    return None


if __name__ == "__main__":
    if reason := why_no_gpu():
        print(reason)
        sys.exit(1)
