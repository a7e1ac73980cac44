"""Holds traces from real torchrun and Ray to the same checks as the live ones; see ../record.py."""

from pathlib import Path

from tests.engines import harness
from tests.engines.launchers import checks
from tests.engines.recording import Recording


class Recorded(harness.EngineTestCase):
    @classmethod
    def setUpClass(cls):
        cls.engine = Recording(Path(__file__).with_name(cls.__name__), cls)


class OneHost(checks.OneHost, Recorded):
    pass


class TwoHosts(checks.TwoHosts, Recorded):
    pass


class Ray(checks.RayJob, Recorded):
    job = "cluster"
