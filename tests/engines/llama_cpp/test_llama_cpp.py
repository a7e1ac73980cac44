"""Real llama-mtmd-cli, against the sizes in its own log."""

from tests.engines import harness
from tests.engines.llama_cpp import case


def describe_image(scenario, width, height, gpus):
    programs, options, env = case.prepare()
    image = harness.folder_of(case.ENGINE) / f"{scenario}.ppm"
    image.write_bytes(case.black_image(width, height))
    command = [programs / "llama-mtmd-cli", *options, "--image", image]
    command += ["--prompt", "Describe it.", "--predict", 4]
    return harness.run_engine(case.ENGINE, scenario, command, gpus=gpus, env=env)


class LargeImage(case.Books, case.VisionBufferFails, harness.EngineTestCase):
    @classmethod
    def setUpClass(cls):
        cls.engine = describe_image("large-image", 3840, 2160, gpus="3750MiB")

    def test_the_debugger_started_by_the_abort_leaves_no_trace(self):
        self.assertNotEqual(self.engine.status, 0)
        self.assertEqual(len(self.engine.traces), 1)


class SmallImage(case.Books, case.LoggedSizes, harness.EngineTestCase):
    @classmethod
    def setUpClass(cls):
        cls.engine = describe_image("small-image", 640, 480, gpus="8GiB")

    def test_outcome_is_ok_and_nothing_is_blamed(self):
        self.assertEqual(self.engine.status, 0, self.engine.stderr)
        report = self.engine.report()
        self.assertEqual((report["outcome"], report["failure"]), ("ok", None))
        self.assertEqual(harness.finding_ids(report), [])
