"""Several GPUs and processes share one set of books, and NVML reads them."""

import ctypes
import multiprocessing
import os
import signal
import struct
import uuid

from tests.sim import books
from tests.sim.books import CONTEXT_BYTES, RESERVED_BYTES
from tests.sim.harness import (
    GIB,
    MIB,
    NOT_INITIALIZED,
    OUT,
    OUT_OF_MEMORY,
    Child,
    Library,
    SimTestCase,
    isolated,
    words,
)

NO_DEVICE, OPERATING_SYSTEM = 100, 304
INSUFFICIENT_SIZE, VERSION_MISMATCH = 7, 25


class IpcHandle(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_ubyte * 64),)


def start_nvml():
    nvml = Library("libnvidia-ml.so.1")
    nvml.do("nvmlInit_v2")
    return nvml


class Devices(SimTestCase):
    def visible_sizes(self, setting):
        def look():
            os.environ["CUDA_VISIBLE_DEVICES"] = setting
            if self.cu.cuInit(0) == NO_DEVICE:
                return []
            count = self.cu.get("cuDeviceGetCount")
            return [self.cu.get("cuDeviceTotalMem_v2", device) // GIB for device in range(count)]

        return Child(look).result()

    @isolated
    def test_cuda_visible_devices_picks_and_orders_them(self):
        nvml, text = start_nvml(), ctypes.create_string_buffer(96)
        nvml.do("nvmlDeviceGetUUID", nvml.get("nvmlDeviceGetHandleByIndex_v2", 1, OUT), text, 96)
        by_uuid = text.value.decode()[:12]
        for setting, sizes in {"1,0": [4, 2], "0,7,1": [2], "": [], "-1": [], by_uuid: [4]}.items():
            self.assertEqual(self.visible_sizes(setting), sizes, setting)

    @isolated
    def test_the_books_use_the_machines_numbering(self):
        os.environ["CUDA_VISIBLE_DEVICES"] = "1"
        self.start(0)
        self.cu.get("cuMemAlloc_v2", MIB)
        self.assert_booked(1, 0, MIB, gpu=1)

    @isolated
    def test_are_named_as_simulated(self):
        self.start()
        name = ctypes.create_string_buffer(64)
        self.cu.do("cuDeviceGetName", name, 64, 0)
        self.assertIn(b"Simulated", name.value)

    @isolated
    def test_a_size_with_no_unit_is_refused(self):
        os.environ["SIM_GPUS"] = "24"
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # the driver explains itself there
        self.assertEqual(self.cu.cuInit(0), OPERATING_SYSTEM)


class Integrated(SimTestCase):
    def start_integrated(self, **settings):
        os.environ.update(SIM_INTEGRATED="1", SIM_HOST_MIB="200", **settings)
        self.start()

    def free_mib(self):
        return self.cu.get("cuMemGetInfo_v2", OUT, 0) // MIB

    @isolated
    def test_only_the_first_gpu_is(self):
        self.start_integrated()
        answers = [self.cu.get("cuDeviceGetAttribute", 18, device) for device in (0, 1)]
        self.assertEqual(answers, [1, 0])
        nvml, memory = start_nvml(), (ctypes.c_uint64 * 3)()
        handles = [nvml.get("nvmlDeviceGetHandleByIndex_v2", index, OUT) for index in (0, 1)]
        self.assertEqual([nvml.nvmlDeviceGetMemoryInfo(gpu, memory) for gpu in handles], [3, 0])

    @isolated
    def test_the_host_and_pinned_memory_take_from_it(self):
        self.start_integrated()
        self.cu.get("cuMemAllocHost_v2", 1000 * MIB)
        self.assertEqual(self.free_mib(), 2048 - 300 - 200 - 1000)
        self.assertEqual(self.cu.cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), 600 * MIB), 2)

    @isolated
    def test_the_file_cache_is_not_free_but_gives_way(self):
        self.start_integrated(SIM_FILE_CACHE_MIB="1000")
        self.assertEqual(self.free_mib(), 2048 - 300 - 200 - 1000)
        self.cu.get("cuMemAlloc_v2", 1500 * MIB)
        self.assertEqual(self.free_mib(), 0)


class Processes(SimTestCase):
    def start_holder(self, size):
        """Starts a process that holds memory until it is killed; returns it and an IPC handle."""
        ours, theirs = multiprocessing.Pipe()

        def hold():
            ours.close()
            self.start()
            handle = IpcHandle()
            self.cu.do(
                "cuIpcGetMemHandle", ctypes.byref(handle), self.cu.get("cuMemAlloc_v2", size)
            )
            theirs.send(bytes(handle))
            theirs.recv()

        holder = Child(hold).process
        theirs.close()
        self.keeps_holder_waiting = ours
        return holder, IpcHandle.from_buffer_copy(ours.recv())

    def kill(self, holder):
        os.kill(holder.pid, signal.SIGKILL)
        holder.join()

    @isolated
    def test_a_killed_process_gives_its_memory_back_and_keeps_its_entry(self):
        holder, _ = self.start_holder(GIB)
        try:
            self.start()
            self.assertEqual(self.cu.cuMemAlloc_v2(words(0), GIB), OUT_OF_MEMORY)
        finally:
            self.kill(holder)
        self.assert_taken(-GIB - CONTEXT_BYTES)
        entry = books.read(os.environ["SIM_BOOKS"]).process(holder.pid)
        self.assertEqual(entry.total("live_bytes"), GIB)

    @isolated
    def test_memory_opened_by_ipc_is_booked_to_its_owner(self):
        holder, handle = self.start_holder(64 * MIB)
        try:
            self.start()
            first, second = (self.cu.get("cuIpcOpenMemHandle_v2", handle, 1) for _ in range(2))
            self.assertEqual(first, second)
            self.assert_taken(0)
            self.assert_booked(0, 0, 0)
        finally:
            self.kill(holder)

    @isolated
    def test_nvml_lists_the_living(self):
        holder, _ = self.start_holder(64 * MIB)
        try:
            nvml, count, entries = start_nvml(), words(0), ctypes.create_string_buffer(48)
            device = nvml.get("nvmlDeviceGetHandleByIndex_v2", 0, OUT)
            status = nvml.nvmlDeviceGetComputeRunningProcesses_v2(device, count, None)
            self.assertEqual((status, count[0]), (INSUFFICIENT_SIZE, 1))
            nvml.do("nvmlDeviceGetComputeRunningProcesses_v2", device, count, entries)
            expected = (holder.pid, CONTEXT_BYTES + 64 * MIB)
            self.assertEqual(struct.unpack_from("IQ", entries), expected)
        finally:
            self.kill(holder)
        nvml.do("nvmlDeviceGetComputeRunningProcesses_v2", device, count, entries)
        self.assertEqual(count[0], 0)

    @isolated
    def test_a_child_forked_after_cuinit_cannot_use_cuda(self):
        self.start()
        self.assertEqual(Child(lambda: self.cu.cuInit(0)).result(), NOT_INITIALIZED)


class Nvml(SimTestCase):
    @isolated
    def test_agrees_with_the_driver_even_with_no_books_file(self):
        del os.environ["SIM_BOOKS"]
        self.start(1)
        self.cu.get("cuMemAlloc_v2", 64 * MIB)
        raw = ctypes.create_string_buffer(16)
        self.cu.do("cuDeviceGetUuid_v2", raw, 1)
        nvml, name = start_nvml(), f"GPU-{uuid.UUID(bytes=raw.raw)}".encode()
        device = nvml.get("nvmlDeviceGetHandleByUUID", name, OUT)
        old, new = words(0, 0, 0), words(0x02000028, 0, 0, 0, 0)
        nvml.do("nvmlDeviceGetMemoryInfo", device, old)
        nvml.do("nvmlDeviceGetMemoryInfo_v2", device, new)
        total, used = 4 * GIB + RESERVED_BYTES, CONTEXT_BYTES + 64 * MIB
        self.assertEqual(old[:], [total, self.free_bytes(), used + RESERVED_BYTES])
        self.assertEqual(new[1:], [total, RESERVED_BYTES, self.free_bytes(), used])
        self.assertEqual(nvml.nvmlDeviceGetMemoryInfo_v2(device, words(2)), VERSION_MISMATCH)
