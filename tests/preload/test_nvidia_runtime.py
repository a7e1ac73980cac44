"""NVIDIA's own runtime is handed the tracer's wrappers when it looks up the driver's functions."""

from tests.preload.case import PreloadTestCase
from tests.support import TRACER

MUST_BE_WRAPPED = {
    *("cuMemAlloc_v2", "cuMemAllocPitch_v2", "cuMemAllocManaged", "cuMemFree_v2"),
    *("cuMemAllocAsync", "cuMemAllocFromPoolAsync", "cuMemFreeAsync"),
    *("cuMemAllocAsync_ptsz", "cuMemAllocFromPoolAsync_ptsz", "cuMemFreeAsync_ptsz"),
    *("cuArray3DCreate_v2", "cuArrayDestroy", "cuMipmappedArrayCreate", "cuMipmappedArrayDestroy"),
    *("cuMemHostAlloc", "cuMemFreeHost", "cuMemHostRegister_v2", "cuMemHostUnregister"),
    *("cuMemGetInfo_v2", "cuMemPoolTrimTo", "cuMemPoolDestroy", "cuDeviceGraphMemTrim"),
    *("cuGraphLaunch", "cuGraphLaunch_ptsz", "cuStreamBeginCapture_v2", "cuStreamEndCapture"),
    *("cuDevicePrimaryCtxRetain", "cuDevicePrimaryCtxRelease", "cuDevicePrimaryCtxReset"),
}
# The runtime checks the driver's identity with these.
MUST_BE_LEFT_ALONE = {"cuGetExportTable", "cuDriverGetVersion", "cuDeviceGetCount"}


def stored_pointers(run):
    rows = map(str.split, run.stdout.splitlines())
    return {offset: (file, symbol) for offset, file, symbol in rows}


class NvidiaRuntime(PreloadTestCase):
    def check(self, build):
        program = self.programs / f"runtime_table.{build}"
        if not program.exists():
            self.skipTest("there is no CUDA toolkit; set CUDA_HOME")
        untraced = stored_pointers(self.run_untraced(program))
        traced = stored_pointers(self.trace(program))

        owners = {}
        for offset, (file, symbol) in untraced.items():
            if file == "libcuda.so.1":
                owners.setdefault(symbol, set()).add(traced[offset][0])
        expected = dict.fromkeys(MUST_BE_WRAPPED, {TRACER.name})
        expected.update(dict.fromkeys(MUST_BE_LEFT_ALONE, {"libcuda.so.1"}))
        self.assertEqual({symbol: owners.get(symbol) for symbol in expected}, expected)

    def test_shared(self):
        self.check("shared")

    def test_static(self):
        self.check("static")
