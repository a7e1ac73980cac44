"""The rest of the machine: other processes, unused GPUs, the host, and lists of launches."""

import json
import re
from pathlib import Path

from tests.report.case import ReportTestCase
from tests.support import MIB, analyze


class Neighbours(ReportTestCase):
    def beside_a_neighbour(self, script, status=1, **env):
        books = {"SIM_BOOKS": self.scratch() / "books"}
        self.neighbour = self.launch("before = free_mib(); take(6000); ready()", env=books)
        self.neighbour.wait_until_ready()
        self.report = self.play(script, status, env={**books, **env}).report()
        return self.report["devices"][0]

    def context_bytes(self):
        return self.play("take(1 << 20)").report()["devices"][0]["untracked_bytes"]

    def test_another_process_is_named_and_sized(self):
        context = self.context_bytes()
        for script, status in (("take(30000)", 1), ("take(2)", 0)):
            device = self.beside_a_neighbour(script, status)
            self.assertEqual(device["other_processes_bytes"], 6000 * MIB + context)
            self.assertEqual(device["untracked_bytes"], context)
            (other,) = device["other_processes"]
            self.assertEqual(other["pid"], self.neighbour.pid)
            self.assertIn("python", other["name"])

    def test_the_launchs_own_workers_are_not_others(self):
        script = 'other = worker("take(6000)"); take(30000)'
        (device,) = self.play(script).report()["devices"]
        self.assertEqual((device["other_processes_bytes"], device["other_processes"]), (0, []))
        self.assertEqual(device["phases"]["unknown"], 6000 * MIB)

    def assert_fallen_back(self, reason, **env):
        device = self.beside_a_neighbour("take(30000)", **env)
        self.assertIsNone(device["other_processes_bytes"])
        self.assertEqual(device["untracked_bytes"], 6000 * MIB + 2 * self.context_bytes())
        self.assertRegex(" ".join(self.report["notes"]), reason)

    def test_without_nvml_they_are_untracked_and_the_report_says_so(self):
        self.assert_fallen_back("NVML did not say", VLMTRACE_NVML="0")

    def test_likewise_with_the_pids_of_another_namespace(self):
        self.assert_fallen_back("as in a container", SIM_NVML_PID_OFFSET="5000000")


class Machine(ReportTestCase):
    def test_visible_gpus_that_hold_nothing_are_listed(self):
        options = {"gpus": "8GiB,16GiB,24GiB", "env": {"CUDA_VISIBLE_DEVICES": "0,2"}}
        report = self.play("take(30000)", **options).report()
        (unused,) = report["unused_gpus"]
        self.assertEqual((unused["ordinal"], unused["total_bytes"]), (1, 24 << 30))
        self.assertEqual(unused["free_bytes"], 24 << 30)
        self.assertEqual(len(report["devices"]), 1)

    def test_the_hosts_memory_is_sampled(self):
        (host,) = self.play("take(30000)").report()["hosts"]
        total_kib = re.search(r"MemTotal: +(\d+)", Path("/proc/meminfo").read_text())[1]
        self.assertEqual(host["total_bytes"], int(total_kib) * 1024)
        self.assertIn(host["available_bytes"], range(1, host["total_bytes"]))

    def test_memory_shared_by_ipc_counts_once(self):
        script = """
            class Handle(ctypes.Structure):
                _fields_ = [("bytes", ctypes.c_ubyte * 64)]
            handle = Handle()
            if sys.argv[1:]:
                address, handle = u64(), Handle.from_buffer_copy(bytes.fromhex(sys.argv[1]))
                assert cuda.cuIpcOpenMemHandle_v2(ctypes.byref(address), handle, 1) == 0
                take(30000)
            assert cuda.cuIpcGetMemHandle(ctypes.byref(handle), u64(take(4000, "kv_cache"))) == 0
            own = open("/proc/self/cmdline").read().split("\\0")[:-1]
            sys.exit(subprocess.run([*own, bytes(handle).hex()]).returncode)
        """
        (device,) = self.play(script).report()["devices"]
        self.assertEqual(sum(device["phases"].values()), 4000 * MIB)
        self.assertEqual(device["phases"]["kv_cache"], 4000 * MIB)


class Lists(ReportTestCase):
    def test_each_launch_has_a_line_newest_first(self):
        folder = self.scratch()
        self.play("take(1000)", status=0, folder=folder, env={"VLMTRACE_LAUNCH": "good"})
        script = 'take(8000, "weights"); serve(15000, "vision_activations")'
        self.play(script, folder=folder, env={"VLMTRACE_LAUNCH": "bad"})
        rows = json.loads(analyze("list", folder, "--format", "json").stdout)
        self.assertEqual(
            [(row["launch"], row["outcome"], row["peak_bytes"], row["finding"]) for row in rows],
            [("bad", "oom", 8000 * MIB, "vision-spike"), ("good", "ok", 1000 * MIB, None)],
        )
        self.assertRegex(analyze("list", folder).stdout, r"(?s)\nbad .* oom .*\ngood .* ok ")

    def test_a_folder_with_no_traces(self):
        self.assert_refused(["list", self.scratch()], 1, "has no traces")


class Engines(ReportTestCase):
    def test_the_flags_that_matter_are_read_as_the_engine_would(self):
        command = "vllm serve m --max_model_len=99 -tp 4 --port 1 --enforce-eager -tp 2"
        run = self.play("take(30000)", env={"VLMTRACE_LAUNCH": f"id|1|{command}"})
        report = run.report()
        self.assertEqual(report["engine"], {"name": "vLLM", "version": None})
        self.assertEqual(
            {row["name"]: row["value"] for row in report["settings"]},
            {"--max-model-len": "99", "--tensor-parallel-size": "2", "--enforce-eager": ""},
        )

    def test_a_script_has_no_engine(self):
        self.assertIsNone(self.play("take(30000)").report()["engine"])
