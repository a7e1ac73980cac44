"""Prints whether there is a context after a first tensor, and after a bare kernel launch."""

import ctypes

import torch

tensor = torch.empty(1 << 20, device="cuda")
print("after_tensor", int(torch._C._cuda_hasPrimaryContext(0)))
runtime = ctypes.CDLL(f"libcudart.so.{torch.version.cuda.partition('.')[0]}")
print("status", runtime.cudaLaunchKernel())
print("after_launch", int(torch._C._cuda_hasPrimaryContext(0)))
