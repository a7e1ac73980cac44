"""Real PyTorch runs a real GPU out of memory, and the report agrees with PyTorch's counters."""

import importlib.util
import sys
from pathlib import Path

from tests.gpu.case import OnRealGpu
from tests.support import MIB, TracedTestCase

# What cuBLAS takes for itself, or a failing expandable segment cannot fill.
SLACK_BYTES = 128 * MIB


class PyTorch(OnRealGpu, TracedTestCase):
    def setUp(self):
        super().setUp()
        if not importlib.util.find_spec("torch"):
            self.skipTest(f"{sys.executable} has no PyTorch; set PYTHON")

    def fill(self, mode, allocator=None):
        env = {"PYTORCH_CUDA_ALLOC_CONF": allocator, "PYTORCH_ALLOC_CONF": None}
        script = Path(__file__).with_name("fill_gpu.py")
        run = self.trace(sys.executable, script, mode, env=env, status=1)
        self.assertIn("peak", run.facts, run.stderr)
        report, pytorch, process = run.report(), run.facts, run.process()

        self.assertEqual((report["outcome"], report["complete"]), ("oom", True))
        self.assertEqual(report["failure"]["requested_bytes"], pytorch["request"])
        self.assertIn("fill", [frame["function"] for frame in report["failure"]["stack"]])
        self.assertEqual(process["tensor_peak_bytes"], pytorch["peak"])
        self.assertEqual(process["tensors"], pytorch["tensors"])
        self.assertIn("vlmtrace report", "\n".join(run.tracer_lines))

        (device,) = report["devices"]
        held = sum(device["phases"].values()) + device["cached_bytes"]
        self.assertEqual(device["total_bytes"], pytorch["total"])
        self.assertAlmostEqual(held, pytorch["reserved"], delta=SLACK_BYTES)
        self.assertAlmostEqual(device["free_bytes"], pytorch["free"], delta=SLACK_BYTES)
        return run

    def test_native_allocator(self):
        run = self.fill("eager")
        self.assertEqual(run.report()["devices"][0]["phases"]["cuda_graphs"], 0)

    def test_expandable_segments(self):
        run = self.fill("eager", "expandable_segments:True")
        self.assertGreater(run.counts().allocations, run.facts["filled"] // (20 * MIB))

    def test_graph_capture(self):
        run = self.fill("capture")
        self.assertEqual(run.facts["replayed"], 42)
        graph_bytes = run.report()["devices"][0]["phases"]["cuda_graphs"]
        self.assertAlmostEqual(graph_bytes, run.facts["filled"], delta=SLACK_BYTES)
