"""The driver and the runtimes behave as docs/development/hardware.md says, with no tracer.

Free memory is measured to the byte, so nothing else may be using the GPU.
"""

import functools
import subprocess
import unittest

from tests.gpu.case import GPU_BUILD, LIBRARY_PATH, MAJORS, require_toolkit
from tests.support import MIB, PATIENCE_S, clean_environment, parse_facts

PROBES = GPU_BUILD / "probes"
BLOCK = 64 * MIB  # what the probes allocate
OUT_OF_MEMORY, NO_CONTEXT, CAPTURE_INVALIDATED = 2, 201, 901

DRIVER_CALL_OF = {
    "cudaMalloc": "cuMemAlloc",
    "cudaMalloc(too-much)": "cuMemAlloc",
    "cudaMallocPitch": "cuMemAllocPitch",
    "cudaMalloc3D": "cuMemAllocPitch",
    "cudaMallocManaged": "cuMemAllocManaged",
    "cudaFree": "cuMemFree",
    "cudaFree(managed)": "cuMemFree",
    "cudaFree(pool)": "cuMemFree",
    "cudaMemGetInfo": "cuMemGetInfo",
    "cudaMallocArray": "cuArray3DCreate",
    "cudaMalloc3DArray": "cuArray3DCreate",
    "cudaFreeArray": "cuArrayDestroy",
    "cudaMallocMipmappedArray": "cuMipmappedArrayCreate",
    "cudaFreeMipmappedArray": "cuMipmappedArrayDestroy",
    "cudaMallocHost": "cuMemHostAlloc",
    "cudaHostAlloc": "cuMemHostAlloc",
    "cudaFreeHost": "cuMemFreeHost",
    "cudaHostRegister": "cuMemHostRegister",
    "cudaHostUnregister": "cuMemHostUnregister",
    "cudaMallocAsync": "cuMemAllocAsync",
    "cudaMallocAsync(captured)": "cuMemAllocAsync",
    "cudaMallocFromPoolAsync": "cuMemAllocFromPoolAsync",
    "cudaFreeAsync": "cuMemFreeAsync",
    "cudaMemPoolCreate": "cuMemPoolCreate",
    "cudaMemPoolTrimTo": "cuMemPoolTrimTo",
    "cudaMemPoolDestroy": "cuMemPoolDestroy",
    "cudaStreamBeginCapture": "cuStreamBeginCapture",
    "cudaStreamEndCapture": "cuStreamEndCapture",
    "cudaGraphAddMemAllocNode": "cuGraphAddMemAllocNode",
    "cudaGraphAddMemFreeNode": "cuGraphAddMemFreeNode",
    "cudaGraphUpload": "cuGraphUpload",
    "cudaGraphLaunch": "cuGraphLaunch",
    "cudaDeviceGraphMemTrim": "cuDeviceGraphMemTrim",
}
SAFE_IN_A_CAPTURE = (
    *("cuMemGetInfo", "cuCtxGetCurrent", "cuCtxGetDevice", "cuDeviceGetUuid", "cuDeviceTotalMem"),
    *("cuDevicePrimaryCtxGetState", "cuStreamIsCapturing", "cuStreamGetCtx", "cuDeviceGetMemPool"),
    *("cuPointerGetAttribute", "cuDeviceGetGraphMemAttribute", "cuThreadExchangeStreamCaptureMode"),
)


@functools.cache
def output_of(probe, preload=""):
    """Runs a probe once, and leaves its output beside it."""
    env = {**clean_environment(), "LD_LIBRARY_PATH": LIBRARY_PATH, "LD_PRELOAD": str(preload)}
    result = subprocess.run(
        [PROBES / probe], env=env, capture_output=True, text=True, timeout=PATIENCE_S
    )
    (PROBES / f"{probe}.txt").write_text(result.stdout + result.stderr)
    if result.returncode != 0:
        raise AssertionError(f"{probe} exited with {result.returncode}: {result.stderr}")
    return result.stdout


class RuntimeLog:
    """What driver_log.c saw of runtime_calls.c, for one build of the runtime."""

    def __init__(self, build):
        self.build = build
        self.calls, self.statuses, self.owners, self.answers = {}, {}, {}, []
        step = None
        output = output_of(f"runtime_calls.{build}", PROBES / "driver_log.so")
        for kind, *words in map(str.split, output.splitlines()):
            if kind == "begin":
                step = words[0]
                self.calls[step] = []
            elif kind == "call" and step:
                self.calls[step].append(words[0])
            elif kind == "end":
                self.statuses[step], step = int(words[0]), None
            elif kind == "owner":
                self.owners[words[0]] = words[1]
            elif kind == "lookup":
                self.answers.append(words[3])


class Runtimes(unittest.TestCase):
    def setUp(self):
        require_toolkit()
        self.logs = [RuntimeLog(build) for build in (*MAJORS, "static")]

    def test_a_runtime_works_with_wrapped_driver_functions(self):
        too_much = ["cudaMalloc(too-much)", "cudaMallocAsync(too-much)"]
        for log in self.logs:
            errors = {step: status for step, status in log.statuses.items() if status}
            self.assertEqual(errors, dict.fromkeys(too_much, OUT_OF_MEMORY), log.build)

    def test_each_memory_call_makes_exactly_one_public_driver_call(self):
        expected = {step: [call] for step, call in DRIVER_CALL_OF.items()}
        for log in self.logs:
            self.assertEqual({step: log.calls[step] for step in expected}, expected, log.build)

    def test_a_context_is_retained_at_first_use_and_again_after_a_reset(self):
        for log in self.logs:
            first = "cudaMalloc(first)" if log.build == "11" else "cudaSetDevice"
            self.assertIn("cuDevicePrimaryCtxRetain", log.calls[first])
            self.assertIn("cuDevicePrimaryCtxReset", log.calls["cudaDeviceReset"])
            self.assertNotIn("cuDevicePrimaryCtxRelease", log.calls["cudaDeviceReset"])
            self.assertIn("cuDevicePrimaryCtxRetain", log.calls["cudaMalloc(after-reset)"])

    def test_the_resolver_answers_with_the_drivers_exports(self):
        for log in self.logs:
            self.assertIn("cuMemAllocAsync_ptsz", log.answers)
            self.assertNotIn("(private)", log.answers)

    def test_driver_entry_points_come_from_the_hooked_resolver(self):
        for log in self.logs:
            self.assertEqual(set(log.owners.values()), {"driver_log.so"}, log.build)


class ProbeTestCase(unittest.TestCase):
    probe = None

    def setUp(self):
        require_toolkit()
        self.facts = parse_facts(output_of(self.probe))

    def assert_facts(self, prefix, **expected):
        self.assertEqual({name: self.facts[f"{prefix}.{name}"] for name in expected}, expected)


class Queries(ProbeTestCase):
    probe = "queries"

    def assert_in_capture(self, query, mode, **expected):
        for thread in ("same", "other"):
            with self.subTest(query=query, thread=thread):
                self.assert_facts(f"{query}.{thread}.{mode}", **expected)

    def test_the_probe_notices_a_spoilt_capture_and_a_wait(self):
        self.assert_in_capture("cuMemAlloc", "global", capture=CAPTURE_INVALIDATED)
        self.assert_facts("cuMemAlloc", waited_for_gpu=1)

    def test_most_queries_are_safe_in_a_capture(self):
        for query in SAFE_IN_A_CAPTURE:
            self.assert_in_capture(query, "global", status=0, capture=0)
            self.assert_in_capture(query, "relaxed", status=0, capture=0)

    def test_asking_about_the_legacy_stream_fails_harmlessly(self):
        self.assert_in_capture("cuStreamIsCapturing_legacy", "global", status=906, capture=0)

    def test_a_pools_size_can_be_read_only_in_relaxed_mode(self):
        self.assert_in_capture("cuMemPoolGetAttribute", "global", capture=CAPTURE_INVALIDATED)
        self.assert_in_capture("cuMemPoolGetAttribute", "relaxed", status=0, capture=0)

    def test_asking_for_a_streams_device_spoils_its_capture_even_in_relaxed_mode(self):
        self.assert_in_capture("cuStreamGetDevice", "relaxed", capture=CAPTURE_INVALIDATED)

    def test_only_queries_about_the_current_context_need_one(self):
        for query in (*SAFE_IN_A_CAPTURE, "cuMemPoolGetAttribute"):
            needs_one = query in ("cuMemGetInfo", "cuCtxGetDevice")
            self.assert_facts(query, no_context=NO_CONTEXT if needs_one else 0)


class Lifetimes(ProbeTestCase):
    probe = "lifetimes"

    def test_plain_memory_comes_in_shared_pages(self):
        self.assert_facts("small", first=2 * MIB, second=2 * MIB, freed=0)
        self.assert_facts("plain", over_one_page=4 * MIB, too_much_status=OUT_OF_MEMORY)

    def test_an_array_takes_what_its_descriptor_suggests(self):
        self.assert_facts("array", created=4096 * 4096 * 4)

    def test_managed_memory_is_not_taken_until_touched(self):
        self.assert_facts("managed", untouched=0)

    def test_virtual_memory_lives_until_its_last_handle_and_mapping_are_gone(self):
        self.assert_facts("vmm", reserved=0, created=BLOCK, released_while_mapped=3 * BLOCK)
        self.assert_facts("vmm", one_unmap_status=0, unmapped_with_one_retained=BLOCK)
        self.assert_facts("vmm", retained_handle_is_the_original=1, all_released=0)

    def test_a_pool_gives_memory_back_at_a_synchronise_or_a_trim(self):
        self.assert_facts("pool", allocated=BLOCK, freed=BLOCK, synchronised=0)
        self.assert_facts("pool", kept=BLOCK, trimmed=0)

    def test_graph_memory_lasts_from_launch_to_trim(self):
        self.assert_facts("graph", captured=0, instantiated=0, launched=BLOCK)
        self.assert_facts("graph", destroyed=BLOCK, trimmed=0)

    def test_the_reserved_size_of_a_pool_or_of_graphs_is_what_they_take(self):
        for scene in ("pool.one_byte", "pool.freed", "graph.launched", "graph.trimmed"):
            self.assert_facts(scene, reserved=self.facts[scene])

    def test_a_reset_spares_virtual_and_pool_memory(self):
        self.assert_facts("reset", before=7 * BLOCK, after=6 * BLOCK)
        self.assert_facts("reset", release_status=0, pool_free_status=0)


class Accounting(ProbeTestCase):
    probe = "accounting"

    def growth(self, before, after, account):
        return self.facts[f"{after}.{account}"] - self.facts[f"{before}.{account}"]

    def test_cudas_total_leaves_out_the_drivers_reserve(self):
        total = self.facts["nvml.total"] - self.facts["nvml.reserved"]
        self.assert_facts("cuda", total=total, free=self.facts["nvml.free"])

    def test_an_exported_descriptor_keeps_released_memory(self):
        for after, change in (("released_while_exported", 0), ("descriptor_closed", -BLOCK)):
            self.assertAlmostEqual(self.growth("vmm", after, "device"), change, delta=MIB)

    def test_a_process_is_charged_for_what_it_makes_but_not_for_imported_or_managed_memory(self):
        if self.facts["context.process"] < 0:
            self.skipTest("NVML lists this process under another id, as in some containers")
        self.assertGreater(self.facts["context.process"], 0)
        self.assertEqual(self.growth("context", "plain", "process"), BLOCK)
        self.assertEqual(self.growth("plain", "vmm", "process"), BLOCK)
        self.assertEqual(self.growth("importer.before", "importer.after", "process"), 0)
        self.assertEqual(self.growth("descriptor_closed", "managed", "process"), 0)
