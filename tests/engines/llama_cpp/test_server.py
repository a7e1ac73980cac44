"""Real llama-server, asked about images over HTTP, against the sizes in its own log."""

import shutil

from tests.engines import harness
from tests.engines.llama_cpp import case, server

SMALL_IMAGE, LARGE_IMAGE = (644, 476), (3840, 2160)
PIXELS_A_TOKEN = 28 * 28


def serve(scenario, sizes, gpus):
    programs, options, env = case.prepare()
    folder = harness.folder_of(case.ENGINE) / scenario
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return server.serve(programs / "llama-server", options, folder, sizes, gpus=gpus, env=env)


class Answers:
    def test_the_small_image_is_answered(self):
        usage = self.answers[0]["usage"]
        self.assertEqual(usage["completion_tokens"], server.NEW_TOKENS)
        self.assertGreater(usage["prompt_tokens"], SMALL_IMAGE[0] * SMALL_IMAGE[1] / PIXELS_A_TOKEN)


class Healthy(Answers, case.Books, case.LoggedSizes, harness.EngineTestCase):
    @classmethod
    def setUpClass(cls):
        cls.engine, cls.answers = serve("server", [SMALL_IMAGE], "8GiB")

    def test_outcome_is_ok_and_nothing_is_blamed(self):
        report = self.engine.report()
        self.assertEqual((report["outcome"], report["failure"]), ("ok", None))
        self.assertEqual(harness.finding_ids(report), [])

    def test_the_api_key_is_not_recorded(self):
        command = self.engine.report()["command"]
        self.assertIn("--api-key", command)
        self.assertNotIn(server.API_KEY, command)


class LargeImage(Answers, case.Books, case.VisionBufferFails, harness.EngineTestCase):
    @classmethod
    def setUpClass(cls):
        cls.engine, cls.answers = serve("server-oom", [SMALL_IMAGE, LARGE_IMAGE], "3750MiB")

    def test_it_fails_while_serving(self):
        self.assertNotEqual(self.engine.status, 0)
        self.assertEqual(self.engine.report()["failure"]["stage"], "serve")


class TwoGpus(Answers, case.TwoGpus, harness.EngineTestCase):
    @classmethod
    def setUpClass(cls):
        cls.engine, cls.answers = serve("server-two-gpus", [SMALL_IMAGE], "8GiB,8GiB")
