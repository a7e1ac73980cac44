"""vlmtrace diff, against the sizes that the scripts ask for."""

import json
import re
import shutil

from tests.report.case import FindingsTestCase
from tests.support import MIB, ROOT, analyze

RECORDED = ROOT / "tests/engines/vllm/recorded"


class Diff(FindingsTestCase):
    def engine(self, cache, image=100, flags="", status=0, env=None, **options):
        script = f"""
            take(8000, "llm_weights"); free_mib(); take({cache}, "kv_cache")
            serve({image}, "vision_activations")"""
        env = {"VLMTRACE_LAUNCH": f"run-{cache}-{image}|1|vllm serve m {flags}", **(env or {})}
        return self.play(script, status, env=env, **options).folder

    def diff(self, *arguments):
        result = analyze("diff", "--format", "json", *arguments)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return json.loads(result.stdout)

    def changes(self, diff):
        return {
            row["name"]: row["change_bytes"] // MIB for row in diff["terms"] if row["change_bytes"]
        }

    def test_graphs_take_from_the_cache_by_the_start_up_peak(self):
        for version in ("0.10.2", "0.35.0"):
            folders, logged_gib = [self.scratch(), self.scratch()], []
            for folder, name in zip(folders, ("eager", "graphs")):
                shutil.unpack_archive(RECORDED / f"{version}-{name}/traces.tar.xz", folder)
                log = (RECORDED / f"{version}-{name}/vllm.log").read_text()
                logged_gib.append(float(re.search(r"peak memory increase: ([\d.]+)", log)[1]))
            diff = self.diff(*folders)
            self.assertEqual([row["name"] for row in diff["settings"]], ["--enforce-eager"])
            peak, setting = diff["evidence"]
            size, unit = re.match(r"B's start-up peak is ([\d.]+) (.)iB higher", peak).groups()
            gib = float(size) / (1024 if unit == "M" else 1)
            self.assertAlmostEqual(gib, logged_gib[1] - logged_gib[0], delta=0.06)
            self.assertEqual(setting, "--enforce-eager is on in A, and not seen in B.")

    def test_the_cache_and_its_flag_lead(self):
        a = self.engine(2000, flags="--gpu-memory-utilization 0.5 --max-num-seqs 8")
        b = self.engine(10000, flags="--gpu-memory-utilization=0.9 --max-num-seqs 16")
        diff = self.diff(a, b)
        self.assertEqual(diff["lead"], "kv_cache")
        self.assertEqual(self.changes(diff), {"kv_cache": 8000, "free": -8000})
        self.assertEqual(diff["evidence"], ["--gpu-memory-utilization is 0.5 in A, and 0.9 in B."])
        self.assertEqual(
            [row["name"] for row in diff["settings"]],
            ["--gpu-memory-utilization", "--max-num-seqs"],
        )
        self.assertEqual(
            [(row["phase"], row["change_bytes"]) for row in diff["holders"]],
            [("kv_cache", 8000 * MIB)],
        )
        self.assertRegex(
            analyze("diff", b, a).stdout, r"\AThe difference is in KV cache: A has 7.8 GiB more"
        )

    def test_a_refused_request_counts_for_its_phase(self):
        diff = self.diff(self.engine(2000), self.engine(3000, image=12000, status=1))
        self.assertEqual((diff["lead"], diff["b"]["at"]), ("vision_activations", "failure"))
        self.assertRegex(diff["summary"], "Only B ran short.*needed at least 11.6 GiB more")

    def test_what_a_failed_launch_never_reached_does_not_lead(self):
        crowded = self.play(
            'take(8000, "llm_weights"); take(10000, "kv_cache")', env=self.neighbour(4000)
        )
        self.assertEqual(self.diff(self.engine(10000), crowded.folder)["lead"], "other_processes")

    def test_the_cache_that_a_spike_left_does_not_lead(self):
        folders = [self.scratch(), self.scratch()]
        for name, folder in zip(("0.10.2-eager", "0.10.2-large-image"), folders, strict=True):
            shutil.unpack_archive(RECORDED / name / "traces.tar.xz", folder)
        diff = self.diff(*folders)
        self.assertEqual(diff["lead"], "kv_cache")

    def test_a_smaller_gpu_leads(self):
        diff = self.diff(self.engine(10000), self.engine(10000, status=1, gpus="16000MiB"))
        self.assertEqual((diff["lead"], self.changes(diff)["total"]), ("total", -4000))

    def test_equal_launches_have_no_lead(self):
        a = self.engine(2000, flags="--gpu-memory-utilization 0.5")
        diff = self.diff(a, self.engine(2010, flags="--gpu_memory_utilization .50"))
        self.assertEqual((diff["lead"], diff["settings"]), (None, []))

    def test_weights_that_only_one_side_could_split_do_not_differ(self):
        a = self.play('take(8000, "llm_weights"); take(1000, "vision_weights")', 0)
        b = self.play('take(9000, "weights")', 0)
        self.assertEqual(self.changes(self.diff(a.folder, b.folder)), {})

    def test_launches_are_taken_from_one_folder(self):
        folder = self.scratch()
        for cache in (1000, 2000, 4000):
            self.engine(cache, env={"VLMTRACE_DIR": folder})
        self.assertEqual(self.changes(self.diff(folder))["kv_cache"], 2000)
        picked = self.diff(folder, "--launch", "run-4000", "--launch", "run-1000")
        self.assertEqual(self.changes(picked)["kv_cache"], -3000)
        by_id = analyze("diff", "run-1000", "run-4000", env={"VLMTRACE_DIR": folder})
        self.assertIn("B has 2.9 GiB more", by_id.stdout)

    def test_wrong_calls_are_refused(self):
        a = self.engine(1000)
        self.assert_refused(["diff", a], 2, "only one launch")
        self.assert_refused(["diff", a, a, a], 2, "two launches")
        self.assert_refused(["diff", a, a, "--launch", "x"], 2, "twice")
        self.assert_refused(["diff", a, a, "--at", "5s"], 2, "--at takes")
        self.assert_refused(["diff", a, "missing"], 1, "missing")

    def test_what_the_failed_launch_blames_leads_though_more_differs_elsewhere(self):
        script = """
            take({weights}, "llm_weights")
            for _ in range(3):
                give_back(serve(100, "vision_activations"))
            serve({image}, "vision_activations")"""
        good = self.play(script.format(weights=8000, image=100), status=0).folder
        bad = self.play(script.format(weights=16000, image=5000)).folder
        self.assertEqual(self.diff(good, bad)["b"]["finding"], "vision-spike")
        self.assertEqual(self.diff(good, bad)["lead"], "vision_activations")
        self.assertEqual(self.diff(good, bad)["settings"], [])
