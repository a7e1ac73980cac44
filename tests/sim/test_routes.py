"""The resolver and the runtimes reach the driver as NVIDIA's do."""

import os
import re
import subprocess

from tests.sim.books import CONTEXT_BYTES
from tests.sim.harness import (
    GIB,
    INVALID_VALUE,
    MIB,
    OUT,
    OUT_OF_MEMORY,
    SIM,
    Library,
    SimTestCase,
    isolated,
    words,
)

RUNTIMES = ("libcudart.so.11.0", "libcudart.so.12", "libcudart.so.13")
PER_THREAD = 2
NOT_FOUND, TOO_OLD = 1, 2
INSUFFICIENT_DRIVER = 35


class Resolver(SimTestCase):
    @isolated
    def test_gives_the_newest_form_that_the_version_knew(self):
        for name, version, flags, export in (
            (b"cuMemAlloc", 3010, 0, "cuMemAlloc"),
            (b"cuMemAlloc", 13000, PER_THREAD, "cuMemAlloc_v2"),
            (b"cuCtxCreate", 12040, 0, "cuCtxCreate_v3"),
            (b"cuCtxCreate", 12050, 0, "cuCtxCreate_v4"),
            (b"cuMemAllocAsync", 11020, 1, "cuMemAllocAsync"),
            (b"cuMemAllocAsync", 11020, PER_THREAD, "cuMemAllocAsync_ptsz"),
            (b"cuGetProcAddress", 11080, 0, "cuGetProcAddress"),
            (b"cuGetProcAddress", 12000, 0, "cuGetProcAddress_v2"),
        ):
            for resolver in ("cuGetProcAddress", "cuGetProcAddress_v2"):
                found = self.cu.get(resolver, name, OUT, version, flags, None)
                self.assertEqual(found, self.cu.address_of(export), export)

    @isolated
    def test_a_miss_is_a_success_with_no_function(self):
        for name, reason in ((b"cuMemAlloc_v2", NOT_FOUND), (b"cuMemAllocAsync", TOO_OLD)):
            function = words(1)
            status = self.cu.get("cuGetProcAddress_v2", name, function, 11010, 0, OUT)
            self.assertEqual((function[0], status), (0, reason))

    @isolated
    def test_a_version_above_the_drivers_is_refused(self):
        self.assertEqual(self.cu.cuGetProcAddress(b"cuInit", words(0), 13010, 0), INVALID_VALUE)


class Runtimes(SimTestCase):
    def runtime(self, name):
        self.cu.do("cuDriverGetVersion", words(0))  # once loaded, it is what dlopen finds by name
        return Library(name)

    @isolated
    def test_each_has_its_own_last_error_and_all_share_one_context(self):
        runtimes = [self.runtime(name) for name in RUNTIMES]
        for runtime in runtimes:
            runtime.get("cudaMalloc", 4 * MIB)
        self.assertEqual(self.entry().devices[0].physical_bytes, CONTEXT_BYTES + 12 * MIB)
        self.assertEqual(runtimes[1].cudaMalloc(words(0), 2 * GIB), OUT_OF_MEMORY)
        self.assertEqual([r.cudaGetLastError() for r in runtimes], [0, OUT_OF_MEMORY, 0])
        self.assertEqual(runtimes[1].cudaGetLastError(), 0)

    @isolated
    def test_set_device_makes_a_context_only_since_cuda_12(self):
        self.runtime("libcudart.so.11.0").do("cudaSetDevice", 0)
        self.runtime("libcudart.so.12").do("cudaSetDevice", 1)
        self.assertEqual([usage.contexts for usage in self.entry().devices], [0, 1])

    @isolated
    def test_works_again_after_a_reset(self):
        runtime = self.runtime("libcudart.so.13")
        runtime.get("cudaMalloc", 4 * MIB)
        runtime.do("cudaDeviceReset")
        self.assertEqual(self.entry().devices[0].physical_bytes, 0)
        runtime.get("cudaMalloc", 2 * MIB)
        self.assert_booked(2, 1, 2 * MIB)

    @isolated
    def test_entry_points_come_from_the_resolver(self):
        old, new = self.runtime("libcudart.so.11.0"), self.runtime("libcudart.so.13")
        found = [
            old.get("cudaGetDriverEntryPoint", b"cuCtxCreate", OUT, 0),
            new.get("cudaGetDriverEntryPoint_ptsz", b"cuMemFreeAsync", OUT, 0, None),
            new.get("cudaGetDriverEntryPointByVersion", b"cuCtxCreate", OUT, 11000, 0, None),
        ]
        exports = ("cuCtxCreate_v3", "cuMemFreeAsync_ptsz", "cuCtxCreate_v2")
        self.assertEqual(found, [self.cu.address_of(export) for export in exports])

    @isolated
    def test_needs_a_driver_of_its_own_major_version(self):
        os.environ["SIM_DRIVER_VERSION"] = "12020"
        self.assertEqual(
            [self.runtime(r).cudaFree(None) for r in RUNTIMES], [0, 0, INSUFFICIENT_DRIVER]
        )

    def test_exports_carry_the_soname_as_their_version_and_none_links_the_driver(self):
        for name in RUNTIMES:
            listing = subprocess.check_output(
                ["readelf", "-Wd", "--dyn-syms", SIM / name], text=True
            )
            self.assertIn(f"soname: [{name}]", listing)
            self.assertIn(f" cudaMalloc@@{name}", listing)
            self.assertNotRegex(listing, r"libcuda\.so| cu[A-Z]")

    def test_the_static_runtime_is_hidden(self):
        listing = subprocess.check_output(["readelf", "-Ws", SIM / "libcudart_static.a"], text=True)
        self.assertEqual(set(re.findall(r"FUNC +GLOBAL +(\w+) +\d+ cuda", listing)), {"HIDDEN"})
