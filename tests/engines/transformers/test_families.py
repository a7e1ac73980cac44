"""Five vision families and a text model under transformers 4 and 5, loaded in every usual way."""

from tests.engines import harness
from tests.engines.transformers import environment
from tests.engines.transformers.account import TextModel, VisionModel


class Live:
    """Runs answer.py with `arguments`, under the transformers that the class's name ends with."""

    gpus = "4GiB"

    @classmethod
    def setUpClass(cls):
        major = int(cls.__name__[-1])
        python, env = environment.prepare_version(major)
        command = [python, environment.HERE / "answer.py", *cls.arguments.split()]
        cls.engine = harness.run_engine(
            environment.ENGINE, cls.__name__, command, gpus=cls.gpus, env=env
        )
        cls.own = cls.engine.facts
        if "request_holds" not in cls.own or cls.own["major_version"] != major:
            raise AssertionError(f"it did not go as planned:\n{cls.own}\n{cls.engine.stderr}")
        cls.report = cls.engine.report()

    def test_counts_equal_the_books(self):
        self.assertEqual(self.engine.counts(), self.engine.booked_counts())


class QwenOnTwoGpus5(Live, VisionModel, harness.EngineTestCase):
    arguments = "qwen2.5-vl --device-map balanced --shards 3"
    gpus = "4GiB,4GiB"

    def test_the_first_gpu_has_some_of_each_part(self):
        for name in ("gpu0_vision_weights", "gpu0_llm_weights", "gpu1_llm_weights"):
            self.assertGreater(self.own[name], 0)


class InternVlTied5(Live, VisionModel, harness.EngineTestCase):
    arguments = "internvl --device-map cuda"


class LlavaConverted5(Live, VisionModel, harness.EngineTestCase):
    arguments = "llava --device-map cuda --dtype float32 --shards 4"


class GemmaTied5(Live, VisionModel, harness.EngineTestCase):
    arguments = "gemma3 --device-map auto --shards 2 --cache static"


class UnknownTower5(Live, VisionModel, harness.EngineTestCase):
    """Some of the tower's matrices are also the size of the LLM's."""

    arguments = "llava-dinov2 --device-map cuda"
    padded = ("kv_cache",)


class UnknownTowerMoved5(Live, VisionModel, harness.EngineTestCase):
    arguments = "llava-dinov2"
    padded = ("kv_cache",)


class TextOnly5(Live, TextModel, harness.EngineTestCase):
    arguments = "llama --device-map cuda"
    padded = ("kv_cache",)


class QwenMoved4(Live, VisionModel, harness.EngineTestCase):
    arguments = "qwen2.5-vl"
    padded = ("llm_weights",)


class InternVl4(Live, VisionModel, harness.EngineTestCase):
    arguments = "internvl --device-map cuda --shards 3"


class LlavaOnTwoGpus4(Live, VisionModel, harness.EngineTestCase):
    arguments = "llava --device-map balanced"
    gpus = "4GiB,4GiB"


class GemmaMoved4(Live, VisionModel, harness.EngineTestCase):
    arguments = "gemma3"


class TextOnlyMoved4(Live, TextModel, harness.EngineTestCase):
    arguments = "llama --cache static"
