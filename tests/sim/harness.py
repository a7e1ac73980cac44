"""Calls the simulated libraries through ctypes, each test in a process of its own."""

import ctypes
import functools
import multiprocessing
import os
import tempfile
import traceback
import unittest

from tests.sim import books
from tests.support import SIM

MIB, GIB = 1 << 20, 1 << 30

INVALID_VALUE, OUT_OF_MEMORY, NOT_INITIALIZED, INVALID_CONTEXT = 1, 2, 3, 201
DEVICE, HOST_NUMA = 1, 3


class Library:
    """`library.call(...)` returns the status. Integers are passed as 64 bits."""

    def __init__(self, soname):
        self.handle = ctypes.CDLL(str(SIM / soname))

    def __getattr__(self, name):
        def call(*arguments):
            wide = [ctypes.c_uint64(a) if isinstance(a, int) else a for a in arguments]
            return self.handle[name](*wide)

        return call

    def address_of(self, name):
        return ctypes.cast(self.handle[name], ctypes.c_void_p).value

    def do(self, name, *arguments):
        """Makes a call that must succeed."""
        status = getattr(self, name)(*arguments)
        if status:
            raise AssertionError(f"{name}{arguments} returned {status}")

    def get(self, name, *arguments):
        """Makes a call that must succeed, and returns what it wrote where OUT stands, or first."""
        out = ctypes.c_uint64()
        arguments = arguments if any(a is OUT for a in arguments) else (OUT, *arguments)
        self.do(name, *(ctypes.byref(out) if a is OUT else a for a in arguments))
        return out.value


OUT = object()


def words(*values, kind=ctypes.c_uint64):
    return (kind * len(values))(*values)


def memory_properties(location=DEVICE, index=0, handle_types=0, max_bytes=0):
    """Serves as both CUmemAllocationProp and CUmemPoolProps, which start alike."""
    return words(1 | handle_types << 32, location | index << 32, 0, max_bytes, *[0] * 7)


class Child:
    """Runs `function` in a forked process. Its result, or its failure, comes from `result`."""

    def __init__(self, function):
        def run(pipe):
            try:
                pipe.send((function(), None))
            except Exception:
                pipe.send((None, traceback.format_exc()))

        context = multiprocessing.get_context("fork")
        self.pipe, other_end = context.Pipe()
        self.process = context.Process(target=run, args=(other_end,))
        self.process.start()
        other_end.close()

    def result(self):
        try:
            value, failure = self.pipe.recv()
        finally:
            self.process.join()
        if failure:
            raise AssertionError(failure)
        return value


def isolated(test):
    """Runs a test in a new process, as the driver cannot be started twice."""

    @functools.wraps(test)
    def wrapper(self):
        def run():
            os.environ.pop("CUDA_VISIBLE_DEVICES", None)
            os.environ.pop("SIM_DRIVER_VERSION", None)
            os.environ.update(SIM_GPUS="2GiB,4GiB", SIM_BOOKS=f"{folder}/books")
            test(self)

        with tempfile.TemporaryDirectory() as folder:
            Child(run).result()

    return wrapper


class SimTestCase(unittest.TestCase):
    """Two GPUs, of 2 and 4 GiB."""

    @functools.cached_property
    def cu(self):
        return Library("libcuda.so.1")

    def start(self, device=0):
        """Makes a device's primary context current."""
        self.cu.do("cuInit", 0)
        self.cu.do("cuCtxSetCurrent", self.cu.get("cuDevicePrimaryCtxRetain", device))
        self.free_at_start = self.free_bytes()

    def free_bytes(self):
        return self.cu.get("cuMemGetInfo_v2", None)

    def assert_taken(self, expected_bytes):
        self.assertEqual(self.free_at_start - self.free_bytes(), expected_bytes)

    def entry(self):
        return books.read(os.environ["SIM_BOOKS"]).process(os.getpid())

    def assert_booked(self, allocations, frees, live_bytes, gpu=0):
        usage = self.entry().devices[gpu]
        booked = (usage.allocations, usage.frees, usage.live_bytes)
        self.assertEqual(booked, (allocations, frees, live_bytes))
