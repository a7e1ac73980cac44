"""What must hold of a scenario's traces, whether they are fresh or recorded."""

import json
import shutil
import tempfile
from pathlib import Path

from tests.engines import harness
from tests.support import json_report

WEIGHTS = ("vision_weights", "llm_weights", "weights")


class ScenarioTestCase(harness.EngineTestCase):
    def check_recording(self, scenario, recorded):
        with tempfile.TemporaryDirectory() as scratch:
            shutil.copy(recorded / scenario.name / "figures.json", scratch)
            shutil.unpack_archive(recorded / scenario.name / "traces.tar.xz", scratch)
            self.check(scenario, Path(scratch))

    def check_run(self, scenario):
        """Where the report gives a setting, the same requests must all be answered with it."""
        report = self.check(scenario, scenario.run())
        if scenario.fault and scenario.fault.setting:
            self.check_run(scenario.fixed(harness.first_fix(report)))

    def check(self, scenario, folder):
        """Returns the report."""
        report = json_report(folder / "traces")
        own = json.loads((folder / "figures.json").read_text())
        self.assertTrue(report["complete"], report["notes"])
        self.assertEqual(report["engine"]["name"].lower(), scenario.ENGINE)
        peaks = {str(entry["pid"]): entry["peak_bytes"] for entry in report["processes"]}
        # The books keep a peak for each GPU, and a rank may be killed in the middle of a call.
        if "," not in scenario.gpus:
            self.assertEqual({pid: n for pid, n in peaks.items() if n}, own["peak_bytes_in_books"])
        if own["bytes"]:
            self.assertEqual(len(report["devices"]), scenario.gpus.count(",") + 1)
            ends = json_report(folder / "traces", "--at", "end")["devices"]
            for device, end in zip(report["devices"], ends, strict=True):
                self.check_phases(device, end["stages"], own["bytes"])
        if scenario.fault:
            self.check_fault(report, scenario.fault, own["refused_bytes"])
        else:
            self.assertIsNone(report["failure"])
            self.assertNotIn(report["outcome"], ("oom", "refused"))
            self.assertIn(harness.causes(report), ([], ["kv-preallocation"]))
        return report

    def check_phases(self, device, stages, own):
        phases = device["phases"]
        for name, own_bytes in own.items():
            if own_bytes:
                print(name, end=" ")
                parts = WEIGHTS if name == "weights" else [name]
                self.assert_within_one_percent(sum(phases[part] for part in parts), own_bytes)
        self.assertLess(phases["weights"], sum(phases[part] for part in WEIGHTS) / 100)
        self.assertLess(phases["unknown"], sum(phases.values()) / 100)

        def peak(phase):
            return max(stage["peak_phases"].get(phase, 0) for stage in stages)

        self.assertGreater(peak("llm_activations"), 0)
        for phase in ("vision_weights", "vision_activations"):
            self.assertEqual(peak(phase) > 0, own["vision_weights"] > 0, phase)

    def check_fault(self, report, fault, refused_bytes):
        failure = report["failure"]
        self.assertEqual(report["outcome"], "oom" if fault.phase else "refused")
        if fault.phase:
            self.assertEqual((failure["phase"], failure["stage"]), (fault.phase, fault.stage))
        if refused_bytes:
            print("request", end=" ")
            self.assert_within_one_percent(failure["requested_bytes"], refused_bytes)
        self.assertEqual(harness.causes(report), list(fault.findings))
        fix = harness.first_fix(report)
        if fault.setting:
            self.assertIn(fault.setting, " ".join(fix["args"]) or fix["text"])
        else:
            self.assertEqual((fix["args"], fix["env"]), ([], {}))
