"""Holds traces of real transformers runs to the same checks as the live ones; see ../record.py."""

from pathlib import Path

from tests.engines import harness
from tests.engines.recording import Recording
from tests.engines.transformers.account import TextModel, VisionModel


class Recorded(harness.EngineTestCase):
    @classmethod
    def setUpClass(cls):
        engine = Recording(Path(__file__).with_name(cls.__name__), cls)
        cls.own, cls.report = engine.facts, engine.report()


class QwenOnTwoGpus5(VisionModel, Recorded):
    pass


class LlavaConverted5(VisionModel, Recorded):
    pass


class UnknownTower5(VisionModel, Recorded):
    padded = ("kv_cache",)


class TextOnly5(TextModel, Recorded):
    padded = ("kv_cache",)


class InternVl4(VisionModel, Recorded):
    pass


class GemmaMoved4(VisionModel, Recorded):
    pass
