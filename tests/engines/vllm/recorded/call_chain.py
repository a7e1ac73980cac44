"""Allocates a page on the GPU from within Python frames given as FILE:CLASS:FUNCTION."""

import ctypes
import functools
import sys


def allocate():
    pointer = ctypes.c_void_p()
    sys.exit(ctypes.CDLL("libcudart.so.13").cudaMalloc(ctypes.byref(pointer), 2 << 20))


call = allocate
for frame in reversed(sys.argv[1:]):
    file, class_name, function = frame.split(":")
    scope = {"inner": call}
    exec(compile(f"def {function}({'self' if class_name else '_'}): inner()", file, "exec"), scope)
    call = functools.partial(scope[function], type(class_name, (), {})())
call()
