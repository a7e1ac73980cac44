"""Traces from a real H200 (driver 580.178.04, PyTorch 2.11), against the programs' own figures."""

import unittest
from pathlib import Path

from tests.support import MIB, analyze, json_report, parse_facts

HERE = Path(__file__).parent
CAUSES = {
    "attention": ["vision-spike", "quadratic-attention"],
    "autograd": ["autograd-enabled"],
    "expandable": ["recovered"],  # the fragmentation run, with its fix
    "fragmentation": ["fragmentation"],
    "graphs": ["graph-capture"],
    "healthy": [],
    "leak": ["leak"],
    "limit": ["memory-limit"],
    "neighbour": ["other-process"],
    "pinned": ["pinned-host"],
    "stack_limit": ["untracked-growth"],
    "unexplained": ["undetermined"],
}


def figures(name):
    return parse_facts((HERE / name / "figures.txt").read_text())


class RealHardware(unittest.TestCase):
    def test_each_trouble_is_named(self):
        for name, ids in CAUSES.items():
            report = json_report(HERE / name)
            self.assertEqual([finding["id"] for finding in report["findings"]], ids, name)
            self.assertEqual(
                report["outcome"], "ok" if name in ("expandable", "healthy") else "oom"
            )
            self.assertTrue(report["complete"], name)

    def test_tensors_equal_pytorchs_counters(self):
        for name in CAUSES.keys() - {"neighbour"}:
            (process,), own = json_report(HERE / name)["processes"], figures(name)
            self.assertEqual(process["tensor_peak_bytes"], own["max_memory_allocated"], name)
            self.assertEqual(process["tensors"], own["tensors"], name)

    def test_phases_equal_the_models_tensors(self):
        (device,), own = json_report(HERE / "limit")["devices"], figures("limit")
        phases = device["phases"]
        self.assertEqual(phases["vision_weights"], own["vision_weights_bytes"])
        self.assertEqual(phases["vision_weights"] + phases["llm_weights"], own["weights_bytes"])
        self.assertEqual(phases["kv_cache"], own["kv_cache_bytes"])

    def test_the_neighbour_is_as_nvidia_smi_says(self):
        (device,) = json_report(HERE / "neighbour")["devices"]
        self.assertEqual(
            device["other_processes_bytes"] // MIB, figures("neighbour")["neighbour_mib"]
        )

    def test_the_allocators_setting_is_observed(self):
        for name, value in (("fragmentation", "False"), ("expandable", "True")):
            rows = json_report(HERE / name)["settings"]
            self.assertEqual([row["value"] for row in rows if row["source"] == "observed"], [value])

    def test_the_diff_of_a_fixed_run_blames_the_setting_and_no_phase(self):
        head = analyze("diff", HERE / "fragmentation", HERE / "expandable").stdout.split("\n\n")[0]
        self.assertIn("needed no more of anything", head)
        self.assertIn("expandable_segments is False in A, and True in B", head)
