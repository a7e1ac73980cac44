"""Real vLLM answers a small input, a neighbour takes most of what is free, and a large one fails.

Qwen3-VL's patches are 16 pixels a side and two frames deep, and four of them make a token.
"""

import json

from tests.engines import harness
from tests.engines.vllm import launch
from tests.engines.vllm.server import NEW, NEWEST
from tests.engines.vllm.whole_models import MODELS
from tests.support import json_report

FLAGS = ("--enforce-eager", "--max-model-len", 17000, "--max-num-batched-tokens", 17000)


def pictures(kind, items, patches, width, height, **more):
    figures = {"items": items, "patches": patches, "tokens": patches // 4}
    return {"kind": kind, **figures, "width": width, "height": height, **more}


class Input(harness.EngineTestCase):
    def fail_on(self, name, steps, model="qwen3-vl-8b", version=NEW):
        """Returns the input that failed, the largest before it, and the first reply."""
        self.folder = harness.folder_of("vllm") / f"input-{name}"
        replies = launch.serve(
            MODELS[model], self.folder, FLAGS, gpus="40GiB", steps=steps, version=version
        )["replies"]
        self.assertEqual([status for status, _ in replies[:-1]], [200] * (len(replies) - 1))
        failure = json_report(self.folder / "traces")["failure"]
        given = harness.known(failure["input"])
        (self.request,) = given.pop("request_ids")
        # It logs the step that it died in.
        self.assertIn(f"req_id={self.request},", (self.folder / "stderr").read_text())
        return given, harness.known(failure["largest_input"]), json.loads(replies[0][1])

    def check_image(self, version):
        steps = ("image:1280x704", "image:640x480", "neighbour:-900", "image:4096x4096")
        given, largest, _ = self.fail_on(f"image-{version}", steps, version=version)
        self.assertEqual(given, pictures("image", 1, 256 * 256, 4096, 4096))
        self.assertEqual(largest, pictures("image", 1, 80 * 44, 1280, 704))
        self.assertIn(
            f"The input was one image of 4096 x 4096, in request {self.request}. "
            "The largest that had succeeded was one image of 1280 x 704.",
            " ".join((self.folder / "report.txt").read_text().split()),
        )

    def test_an_image(self):
        self.check_image(NEW)

    def test_an_image_on_the_newest_release(self):
        self.check_image(NEWEST)

    def test_several_images(self):
        steps = ("image:640x480x2", "neighbour:-900", "image:2048x1536x3+image:2560x2048")
        given, largest, _ = self.fail_on("images", steps)
        self.assertEqual(given, pictures("image", 4, 3 * 128 * 96 + 160 * 128, 2560, 2048))
        self.assertEqual(largest, pictures("image", 2, 2 * 40 * 30, 640, 480))

    def test_a_video(self):
        steps = ("video:448x448x8", "image:2048x2048", "neighbour:-500", "video:896x896x24")
        given, largest, _ = self.fail_on("video", steps)
        self.assertEqual(given, pictures("video", 1, 12 * 56 * 56, 896, 896, frames=24))
        self.assertEqual(largest, pictures("video", 1, 4 * 28 * 28, 448, 448, frames=8))

    def test_an_audio_clip(self):
        """Qwen2.5-Omni makes 25 tokens of a second."""
        steps = ("audio:4", "neighbour:-64", "audio:280")
        given, largest, _ = self.fail_on("audio", steps, "qwen2.5-omni-7b")
        self.assertEqual(given, {"kind": "audio", "items": 1, "tokens": 25 * 280})
        self.assertEqual(largest, {"kind": "audio", "items": 1, "tokens": 25 * 4})

    def test_a_long_prompt(self):
        given, largest, reply = self.fail_on("text", ("text:10", "neighbour:-400", "text:16000"))
        short = reply["usage"]["prompt_tokens"]
        self.assertEqual(given, {"kind": "text", "items": 1, "tokens": short - 10 + 16000})
        self.assertEqual(largest, {"kind": "text", "tokens": short})
