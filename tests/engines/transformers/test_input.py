"""The shapes of real tensors, and a real optimiser, reach the trace and the report."""

from tests.engines import harness
from tests.engines.serving import batch
from tests.engines.transformers.environment import ENGINE, HERE, prepare
from tests.engines.transformers.test_transformers import TIGHT_GPU
from tests.format import reader
from tests.python.test_facts import Scenes
from tests.support import TracedTestCase

INPUTS = (
    {"kind": "image", "items": 48, "height": 224, "width": 320},
    {"kind": "text", "items": 48, "tokens": 48 * 512},
    {"kind": "audio", "items": 48},
)


class Input(TracedTestCase):
    def test_each_failure_has_what_its_pass_was_given(self):
        python, env = prepare()
        run = self.start(python, HERE / "given.py", gpus="4GiB", env=env)
        for expected in INPUTS:
            given = run.wait_until_ready().report()["failure"]["input"]
            self.assertEqual({name: value for name, value in given.items() if value}, expected)
            print(file=run.child.stdin, flush=True)
        scenes = Scenes(self.expect_status(run, 0))
        self.assertEqual(
            [argument for argument in scenes.arguments(None) if argument[1]],
            [
                ("pixel_values", "Model", 1, 48, 3, 224, 320),
                ("input_ids", "Model", 0, 48, 512),
                ("input_features", "Model", 0, 48, 80, 3000),
            ],
        )
        self.assertEqual(scenes.names(None, reader.OPTIMIZER, 0), ["SGD"])
        failures = scenes.records[None, reader.FAILURE]
        modes = [scenes.grad_mode(fields[2]) for fields in failures]
        self.assertEqual([mode for mode in modes if mode is not None], [1, 0, 0])


class Batch(batch.BatchTestCase):
    def test_of_images(self):
        python, env = prepare()
        command = [python, HERE / "generate.py", *batch.REQUESTS]
        report = harness.run_engine(ENGINE, "batch", command, gpus=TIGHT_GPU, env=env).report()
        self.assertIsNone(self.check_batch(report))
        settings = {"dtype": "bfloat16", "attn_implementation": "sdpa"}
        self.assertEqual(harness.observed(report), settings)
