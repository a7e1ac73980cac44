"""The simulated driver takes and gives back memory when NVIDIA's does."""

import ctypes

from tests.sim.books import CONTEXT_BYTES
from tests.sim.harness import (
    GIB,
    HOST_NUMA,
    INVALID_CONTEXT,
    INVALID_VALUE,
    MIB,
    NOT_INITIALIZED,
    OUT,
    OUT_OF_MEMORY,
    SimTestCase,
    isolated,
    memory_properties,
    words,
)

RELEASE_THRESHOLD, RESERVED_NOW, USED_NOW = 4, 5, 7


class PlainMemory(SimTestCase):
    @isolated
    def test_needs_the_driver_started_and_a_context(self):
        self.assertEqual(self.cu.cuMemAlloc_v2(words(0), MIB), NOT_INITIALIZED)
        self.cu.do("cuInit", 0)
        self.assertEqual(self.cu.cuMemAlloc_v2(words(0), MIB), INVALID_CONTEXT)
        self.start()
        self.assertEqual(self.free_bytes(), 2 * GIB - CONTEXT_BYTES)

    @isolated
    def test_large_requests_take_whole_pages(self):
        self.start()
        address = self.cu.get("cuMemAlloc_v2", 5 * MIB)
        self.assert_taken(6 * MIB)
        self.assert_booked(1, 0, 5 * MIB)
        self.cu.do("cuMemFree_v2", address)
        self.assert_taken(0)
        self.assert_booked(1, 1, 0)
        self.assertEqual(self.entry().devices[0].peak_bytes, 5 * MIB)
        self.assertEqual(self.cu.cuMemFree_v2(address), INVALID_VALUE)

    @isolated
    def test_small_requests_share_a_page(self):
        self.start()
        first, second = (self.cu.get("cuMemAlloc_v2", size) for size in (1, 65))
        self.assertEqual(second - first, 512)
        self.cu.do("cuMemFree_v2", first)
        self.assert_taken(2 * MIB)
        self.assertEqual(self.cu.get("cuMemAlloc_v2", 123), first)
        self.cu.do("cuMemFree_v2", first)
        self.cu.do("cuMemFree_v2", second)
        self.assert_taken(0)

    @isolated
    def test_a_refused_request_takes_nothing(self):
        self.start()
        for size in (self.free_bytes() + 1, 2**64 - 1):
            self.assertEqual(self.cu.cuMemAlloc_v2(words(0), size), OUT_OF_MEMORY)
        self.assertEqual(self.cu.cuMemAlloc_v2(words(0), 0), INVALID_VALUE)
        self.assertEqual(self.entry().devices[0].failures, 2)
        self.cu.get("cuMemAlloc_v2", self.free_at_start)
        self.assertEqual(self.free_bytes(), 0)

    @isolated
    def test_pitched_memory_is_booked_at_its_pitch(self):
        self.start()
        self.assertEqual(self.cu.get("cuMemAllocPitch_v2", words(0), OUT, 1000, 10, 4), 1024)
        self.assert_booked(1, 0, 10240)

    @isolated
    def test_managed_and_pinned_memory_leave_the_gpu_free(self):
        self.start()
        self.cu.get("cuMemAllocManaged", 3 * GIB, 1)
        self.cu.get("cuMemHostAlloc", 8 * MIB, 0)
        self.assert_taken(0)
        self.assert_booked(1, 0, 3 * GIB)
        self.assertEqual(self.entry().host.live_bytes, 8 * MIB)

    @isolated
    def test_a_mipmap_holds_all_its_levels(self):
        self.start()
        floats_4_by_4 = words(4, 4, 0, 0x20 | 1 << 32, 0)
        array = self.cu.get("cuMipmappedArrayCreate", floats_4_by_4, 3)
        self.assert_booked(1, 0, (16 + 4 + 1) * 4)
        self.cu.do("cuMipmappedArrayDestroy", array)
        self.assert_taken(0)

    @isolated
    def test_small_copies_are_real(self):
        self.start()
        address, back = self.cu.get("cuMemAlloc_v2", 6), ctypes.create_string_buffer(6)
        self.cu.do("cuMemcpyHtoD_v2", address, b"hello", 6)
        self.cu.do("cuMemsetD8_v2", address, ord("j"), 1)
        self.cu.do("cuMemcpyDtoH_v2", back, address, 6)
        self.assertEqual(back.value, b"jello")

    @isolated
    def test_a_reset_spares_only_pools_and_virtual_memory(self):
        self.start()
        self.cu.get("cuMemAlloc_v2", 4 * MIB)
        self.cu.get("cuArrayCreate_v2", words(64, 64, 0x20 | 1 << 32))
        self.cu.get("cuMemAllocAsync", 32 * MIB, None)
        self.cu.get("cuMemCreate", 2 * MIB, memory_properties(), 0)
        self.cu.do("cuDevicePrimaryCtxReset_v2", 0)
        self.assert_booked(4, 2, 34 * MIB)
        self.assertEqual(self.entry().devices[0].physical_bytes, 34 * MIB)

    @isolated
    def test_destroying_a_context_frees_only_its_own_memory(self):
        self.start()
        self.cu.get("cuMemAlloc_v2", 2 * MIB)
        context = self.cu.get("cuCtxCreate_v4", None, 0, 0)
        self.cu.get("cuMemAlloc_v2", 4 * MIB)
        self.assert_taken(CONTEXT_BYTES + 6 * MIB)
        self.cu.do("cuCtxDestroy_v2", context)
        self.assert_taken(2 * MIB)


class Pools(SimTestCase):
    @isolated
    def test_freed_memory_goes_back_at_a_synchronise(self):
        self.start()
        self.cu.do("cuMemFreeAsync", self.cu.get("cuMemAllocAsync", 1, None), None)
        self.assert_booked(1, 1, 0)
        self.assert_taken(32 * MIB)
        self.cu.do("cuStreamSynchronize", None)
        self.assert_taken(0)

    @isolated
    def test_a_threshold_keeps_memory_until_a_trim(self):
        self.start()
        pool = self.cu.get("cuDeviceGetDefaultMemPool", 0)
        self.cu.do("cuMemPoolSetAttribute", pool, RELEASE_THRESHOLD, words(2**64 - 1))
        self.cu.get("cuMemAllocAsync", 10 * MIB, None)
        self.cu.do("cuMemFreeAsync", self.cu.get("cuMemAllocAsync", 100 * MIB, None), None)
        self.cu.do("cuCtxSynchronize")
        self.assertEqual(self.cu.get("cuMemPoolGetAttribute", pool, RESERVED_NOW, OUT), 128 * MIB)
        self.assertEqual(self.cu.get("cuMemPoolGetAttribute", pool, USED_NOW, OUT), 10 * MIB)
        self.cu.do("cuMemPoolTrimTo", pool, 0)
        self.assert_taken(32 * MIB)

    @isolated
    def test_a_pool_with_a_limit_fails_on_an_empty_gpu(self):
        self.start()
        pool = self.cu.get("cuMemPoolCreate", memory_properties(max_bytes=64 * MIB))
        status = self.cu.cuMemAllocFromPoolAsync(words(0), 65 * MIB, pool, None)
        self.assertEqual(status, OUT_OF_MEMORY)

    @isolated
    def test_a_destroyed_pool_lasts_until_its_memory_is_freed(self):
        self.start()
        pool = self.cu.get("cuMemPoolCreate", memory_properties())
        address = self.cu.get("cuMemAllocFromPoolAsync", MIB, pool, None)
        self.cu.do("cuMemPoolDestroy", pool)
        self.assert_taken(32 * MIB)
        self.cu.do("cuMemFree_v2", address)
        self.assert_taken(0)

    @isolated
    def test_the_streams_device_pays(self):
        self.start(1)
        stream = self.cu.get("cuStreamCreate", 0)
        self.start(0)
        self.cu.get("cuMemAllocAsync", MIB, stream)
        self.assert_booked(0, 0, 0, gpu=0)
        self.assert_booked(1, 0, MIB, gpu=1)


class VirtualMemory(SimTestCase):
    def map_and_release(self, address, size):
        handle = self.cu.get("cuMemCreate", size, memory_properties(), 0)
        self.cu.do("cuMemMap", address, size, 0, handle, 0)
        self.cu.do("cuMemRelease", handle)
        return handle

    @isolated
    def test_one_unmap_frees_many_released_handles(self):
        self.start()
        base = self.cu.get("cuMemAddressReserve", 32 * GIB, 0, 0, 0)
        self.map_and_release(base, 4 * MIB)
        self.map_and_release(base + 4 * MIB, 2 * MIB)
        self.assert_taken(6 * MIB)
        self.assertEqual(self.cu.cuMemUnmap(base, 2 * MIB), INVALID_VALUE)
        self.assertEqual(self.cu.cuMemAddressFree(base, 32 * GIB), INVALID_VALUE)
        self.cu.do("cuMemUnmap", base, 6 * MIB)
        self.assert_taken(0)
        self.assert_booked(2, 2, 0)
        self.cu.do("cuMemAddressFree", base, 32 * GIB)

    @isolated
    def test_a_retained_handle_outlives_its_mapping(self):
        self.start()
        base = self.cu.get("cuMemAddressReserve", 2 * MIB, 0, 0, 0)
        handle = self.map_and_release(base, 2 * MIB)
        self.assertEqual(self.cu.get("cuMemRetainAllocationHandle", base + 100), handle)
        self.cu.do("cuMemUnmap", base, 2 * MIB)
        self.assert_taken(2 * MIB)
        self.cu.do("cuMemRelease", handle)
        self.assert_taken(0)

    @isolated
    def test_the_location_says_who_pays(self):
        self.cu.do("cuInit", 0)
        self.cu.get("cuMemCreate", 2 * MIB, memory_properties(index=1), 0)
        self.cu.get("cuMemCreate", 4 * MIB, memory_properties(HOST_NUMA, 0), 0)
        self.assertEqual([usage.live_bytes for usage in self.entry().devices], [0, 2 * MIB])
        self.assertEqual(self.entry().host.live_bytes, 4 * MIB)

    @isolated
    def test_an_import_takes_nothing(self):
        self.start()
        handle = self.cu.get("cuMemCreate", 2 * MIB, memory_properties(handle_types=1), 0)
        fd = self.cu.get("cuMemExportToShareableHandle", handle, 1, 0)
        self.cu.do("cuMemRelease", self.cu.get("cuMemImportFromShareableHandle", fd, 1))
        self.assert_taken(2 * MIB)
        self.assert_booked(1, 0, 2 * MIB)
