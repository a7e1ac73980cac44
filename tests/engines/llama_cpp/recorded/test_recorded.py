"""Holds traces of a real llama-server to the same checks as the live ones; see ../record.py."""

from pathlib import Path

from tests.engines import faults, harness
from tests.engines.llama_cpp import case
from tests.engines.llama_cpp.test_faults import FAULTS
from tests.engines.recording import Recording


class Recorded(harness.EngineTestCase):
    @classmethod
    def setUpClass(cls):
        cls.engine = Recording(Path(__file__).with_name(cls.__name__), cls)


class LargeImage(case.VisionBufferFails, Recorded):
    pass


class TwoGpus(case.TwoGpus, Recorded):
    pass


class RecordedFaults(faults.FaultTestCase):
    def check_recording(self, fault):
        self.check_report(fault, Recording(Path(__file__).parent / fault.name, type(self)).report())

    def test_a_projector_that_comes_after_large_buffers(self):
        report = Recording(Path(__file__).with_name("projector-after-buffers"), type(self)).report()
        self.assertEqual(harness.causes(report), ["vision-unbudgeted"])
        self.assertEqual(harness.first_fix(report)["args"], ["--no-mmproj-offload"])


harness.add_tests(RecordedFaults, FAULTS, RecordedFaults.check_recording)
