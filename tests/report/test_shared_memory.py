"""An integrated GPU, as in a DGX Spark or a Jetson, has only the host's memory."""

import signal

from tests.report.case import FindingsTestCase
from tests.support import MIB

TOTAL_MIB, HOST_MIB, CONTEXT_MIB = 20_000, 3_000, 300
SERVER = "vllm serve m --gpu-memory-utilization 0.82"
KILL = "os.kill(os.getpid(), 9)"
# The first sample is taken at once, and the next only after a second.
SAMPLED, UNSAMPLED = "import time; time.sleep(1.2)", "pass"
FILLS = """
    import time; time.sleep(0.5); take(6000, "llm_weights")
    take({cache_mib}, "kv_cache"); {wait}; {end}"""


class SharedCase(FindingsTestCase):
    def on_spark(self, script, command=SERVER, group=None, status=-signal.SIGKILL, **settings):
        meminfo = self.scratch() / "meminfo"
        meminfo.touch()
        mount = ["sh", "-c", 'mount --bind "$0" /proc/meminfo && exec "$@"', meminfo]
        env = {"SIM_INTEGRATED": 1, "SIM_HOST_MIB": HOST_MIB, "SIM_MEMINFO": meminfo, **settings}
        wrapper = self.in_group(*group or (10 * TOTAL_MIB, 0)) + mount
        return self.ids(script, command, env, status=status, wrapper=wrapper)

    def fixes(self):
        return [fix for finding in self.report["findings"] for fix in finding["fixes"]]

    def futile(self):
        return " ".join(self.report["findings"][0]["will_not_help"])


class HostRanOut(SharedCase):
    def killed(self, cache_mib=10_400, wait=SAMPLED, **options):
        return self.on_spark(FILLS.format(cache_mib=cache_mib, wait=wait, end=KILL), **options)

    def assert_lowers_the_fraction(self):
        flag, value = self.fix()["args"]
        self.assertEqual(flag, "--gpu-memory-utilization")
        left_mib = TOTAL_MIB * (1 - float(value)) - HOST_MIB - CONTEXT_MIB
        self.assertTrue(0.1 * TOTAL_MIB < left_mib < 0.3 * TOTAL_MIB, value)
        self.assertIn("the GPU shares with the host", self.report["findings"][0]["summary"])
        self.assertIn("offloading", self.futile())
        self.assertNotIn("any flag", self.futile())

    def test_the_gpus_flag_is_the_cure(self):
        self.assertEqual(self.killed(), ["host-oom"])
        self.assert_lowers_the_fraction()

    def test_a_kill_before_the_next_sample(self):
        self.assertEqual(self.killed(wait=UNSAMPLED), ["host-oom"])
        self.assert_lowers_the_fraction()
        self.assertRegex(self.evidence(), "held 16.0 GiB on the GPU.*host took about 3.2 GiB")

    def test_no_byte_counts_twice(self):
        self.killed()
        self.assertRegex(self.evidence(), "held 16.0 GiB on the GPU.*host took about 3.2 GiB")
        (device,), (host,) = self.report["devices"], self.report["hosts"]
        self.assertTrue(device["is_integrated"])
        self.assertEqual(device["untracked_bytes"], (HOST_MIB + CONTEXT_MIB) * MIB)
        self.assertEqual(device["free_bytes"], host["available_bytes"])
        text = self.text(self.traced.folder)
        self.assertRegex(text, r"GiB shared with the host\)(?s:.*)Host, CUDA context")
        self.assertNotIn("may have been missed", text)

    def test_a_kill_inside_a_long_allocation(self):
        script = f"""
            import time; take(6000, "llm_weights"); time.sleep(1.2)
            with open(os.environ["SIM_MEMINFO"], "r+") as meminfo:
                meminfo.write("MemTotal: {TOTAL_MIB << 10} kB\\nMemAvailable: {3000 << 10} kB\\n")
            time.sleep(1.2); {KILL}"""
        self.assertEqual(self.on_spark(script), ["host-oom"])

    def test_not_a_kill_with_room(self):
        self.assertNotIn("host-oom", self.killed(cache_mib=5000))

    def test_not_a_kill_beside_a_file_cache(self):
        self.assertNotIn("host-oom", self.killed(cache_mib=5000, SIM_FILE_CACHE_MIB=9000))

    def test_weights_with_no_cache(self):
        self.assertEqual(
            self.on_spark(f'take(16400, "llm_weights"); {SAMPLED}; {KILL}'), ["host-oom"]
        )
        self.assertEqual(self.fix()["change"]["kind"], "scale-weights")

    def test_a_gpu_that_held_little_is_not_blamed(self):
        script = f'take(900, "llm_weights"); {SAMPLED}; {KILL}'
        self.assertEqual(self.on_spark(script, SIM_HOST_MIB=18_500), ["host-oom"])
        self.assertEqual([fix["change"]["kind"] for fix in self.fixes()], ["more-host-memory"])

    def test_a_group_that_counts_the_gpus_bytes(self):
        self.assertEqual(self.killed(cache_mib=5000, group=(12_000, 11_900)), ["host-oom"])
        self.assertEqual(self.fix()["args"][0], "--gpu-memory-utilization")

    def test_a_group_that_does_not(self):
        self.assertEqual(self.killed(cache_mib=5000, group=(2000, 1990)), ["host-oom"])
        self.assertIn("did not count towards that limit", self.evidence())
        self.assertEqual([fix["change"]["kind"] for fix in self.fixes()], ["more-host-memory"])

    def test_pinned_memory(self):
        script = FILLS.format(
            cache_mib=10_400, wait="pass", end="take(500, None, cuda.cuMemHostAlloc)"
        )
        self.assertEqual(self.on_spark(script, status=1), ["pinned-host"])
        self.assert_lowers_the_fraction()


class GpuRanOut(SharedCase):
    TOO_LARGE = 'for index in range(99): take(500 + index, "llm_weights")'

    def test_nothing_is_offloaded(self):
        for command in (f"vllm serve {self.model(21_000)}", "llama-server -m m -ngl 99", None):
            self.assertEqual(
                self.on_spark(self.TOO_LARGE, command, status=1), ["weights-too-large"]
            )
            self.assertTrue(self.fixes())
            for fix in self.fixes():
                self.assertNotRegex(fix["text"], "offload|CPU|on the host")

    def test_a_gpu_of_that_size_with_its_own_memory_does_offload(self):
        self.ids(self.TOO_LARGE, f"vllm serve {self.model(21_000)}")
        self.assertFalse(self.report["devices"][0]["is_integrated"])
        self.assertIn("offload-weights", [fix["change"]["kind"] for fix in self.fixes()])

    def test_the_system_is_no_neighbour(self):
        script = FILLS.format(cache_mib=10_400, wait="pass", end='serve(400, "llm_activations")')
        self.assertEqual(self.on_spark(script, status=1), ["no-headroom"])
        self.assertEqual(self.report["account"]["host_use"], HOST_MIB * MIB)

    def test_a_large_program_on_the_host_is(self):
        script = 'take(6000, "llm_weights"); serve(1000, "llm_activations")'
        self.assertEqual(self.on_spark(script, status=1, SIM_HOST_MIB=13_000)[0], "other-process")
        self.assertIn("End other programs on the host", self.fix()["text"])

    def test_an_engine_that_refuses_over_the_file_cache(self):
        script = "import time; free_mib(); time.sleep(0.3); sys.exit(1)"
        ids = self.on_spark(script, status=1, SIM_FILE_CACHE_MIB=9000)
        self.assertEqual(ids[0], "other-process")
        self.assertIn("Empty the file cache, whose 8.8 GiB", self.fix()["text"])
