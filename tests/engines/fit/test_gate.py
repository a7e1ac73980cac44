"""`vlmtrace check` on what `fit` makes of real transformers, with a whole Qwen2-VL-7B."""

import json
import shutil

from tests.engines import harness
from tests.engines.transformers import environment
from tests.fit import asking
from tests.support import analyze

# generate.py, with a chosen number of layers in each tower.
SCRIPT = """
import sys, generate, qwen2_vl as q
q.CONFIG["vision_config"]["depth"] = q.VISION_LAYERS = int(sys.argv.pop())
q.CONFIG["num_hidden_layers"] = q.LAYERS = int(sys.argv.pop())
generate.main()
"""
USUAL = {"image": "1120x560", "tokens": 2000, "layers": 28, "vision_layers": 32}


class Gate(harness.EngineTestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = harness.folder_of("fit") / "gate"
        shutil.rmtree(cls.folder, ignore_errors=True)
        cls.folder.mkdir()
        analyze("check", cls.make_run(), "--save", cls.folder / "memory.json").check_returncode()

    @classmethod
    def make_run(cls, **changes):
        command = [environment.prepare()[0], "-c", SCRIPT, *(USUAL | changes).values()]
        options = ["--gpu", "L40S", "--any-command", "-o", "run.json"]
        env = {"PYTHONPATH": environment.HERE, "TMPDIR": cls.folder}
        asking.fit(*options, "--", *command, folder=cls.folder, env=env).check_returncode()
        return cls.folder / "run.json"

    def grown(self, **changes):
        options = ["--baseline", self.folder / "memory.json", "--format", "json"]
        problems = json.loads(analyze("check", self.make_run(**changes), *options).stdout)[
            "problems"
        ]
        print(*(f"\n  {problem['text']}" for problem in problems), end=" ")
        self.assertTrue(all(problem["holder"] for problem in problems))
        return {problem["phase"] for problem in problems}

    def test_twenty_reruns_pass(self):
        for _ in range(20):
            self.assertEqual(self.grown(), set())

    def test_a_larger_image(self):
        self.assertIn("vision_activations", self.grown(image="1176x560"))

    def test_a_longer_prompt(self):
        """The cache also holds the image's 820 tokens, so this is 5% of it."""
        self.assertEqual(self.grown(tokens=2141), {"kv_cache", "llm_activations"})

    def test_a_deeper_language_model(self):
        """`weights` is the one block that transformers warms its allocator with."""
        self.assertEqual(self.grown(layers=29), {"llm_weights", "weights", "kv_cache"})

    def test_a_deeper_tower(self):
        self.assertEqual(self.grown(vision_layers=33), {"vision_weights"})
