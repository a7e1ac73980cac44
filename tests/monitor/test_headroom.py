"""The headroom in reports and in `top`. tests/accuracy/headroom tries its input on real engines."""

import json
import time

from tests.monitor.case import MonitorTestCase
from tests.support import MIB, analyze

# A pass takes 1 MiB for each 16 patches, of 16 x 16 pixels.
IMAGES = """
    from toy_vllm import *
    worker = Worker()
    worker.vllm_config.model_config.multimodal_config.mm_processor_kwargs = dict(max_pixels={cap})
    worker.vllm_config.model_config.max_model_len = 100000
    worker.load_model(lambda: tensor(take(1000), 1000, "llm_weights"))
    take(free_mib() // 2 * 2 - 1000, "kv_cache")
    def encode(side):
        tensor(segment, side * side // 16, "vision_activations")
        tensor(segment, -side * side // 16)
    class Decoder(Module):
        def forward(self, input_ids):
            tensor(segment, 2, "llm_activations")
            tensor(segment, -2)
    for side in {sides}:
        worker.step(["b"], then=lambda: Decoder()(shaped(100)))
        worker.step(["a"], ("image", [[1, side, side]]), then=lambda: encode(side))
    ready()
"""


class Headroom(MonitorTestCase):
    def both(self, run):
        """The report's, which must be that of `top` too."""
        time.sleep(0.5)  # until a pause, `top` takes a pass to be under way
        headroom = run.report()["headroom"]
        live = json.loads(analyze("top", run.folder, "--format", "json").stdout)["headroom"]
        self.assertEqual((live["bytes"], live["largest"]), (headroom["bytes"], headroom["largest"]))
        return headroom

    def left_after(self, line, **options):
        """Beyond what the driver says is free, in MiB."""
        run = self.server(f"{line}; print('free', free_mib())", **options)
        return self.both(run)["bytes"] / MIB - run.facts["free"]

    def test_an_empty_segment_counts(self):
        self.assertEqual(self.left_after("a = take(500); tensor(a, 500); tensor(a, -500)"), 500)

    def test_cache_that_a_live_block_pins_does_not(self):
        line = (
            "a = take(500); tensor(a, 500); tensor(a, -500); tensor(a + 250 * MIB, 2, 'kv_cache')"
        )
        self.assertEqual(self.left_after(line), 0)

    def test_pytorchs_own_cap_counts(self):
        env = {"PYTORCH_CUDA_ALLOC_CONF": "per_process_memory_fraction:0.5"}
        run = self.server("tensor(take(4000), 4000, 'llm_weights')", env=env)
        self.assertEqual(self.both(run)["bytes"], 6000 * MIB)

    def test_with_no_pass_no_input_is_named(self):
        run = self.server("take(4000, 'llm_weights')")
        self.assertIsNone(self.both(run)["largest"])
        self.assertRegex(self.text(run.folder), r"It has \d+\.\d GiB to spare\.")

    def images(self, cap):
        model = self.model(model_type="qwen3_vl", vision_config={"spatial_merge_size": 2})
        env = {"VLMTRACE_LAUNCH": f"toy|1|vllm serve {model}"}
        return self.launch(IMAGES.format(cap=cap, sides=(28, 44, 60)), env=env).wait_until_ready()

    def test_an_image_that_fits_is_named_with_the_cap_that_keeps_larger_ones_out(self):
        run = self.images(16_000_000)
        headroom = self.both(run)
        largest, most_pixels = headroom["largest"], headroom["bytes"] / MIB * 16 * 256
        pixels = largest["width"] * largest["height"]
        self.assertTrue(most_pixels / 2 <= pixels <= most_pixels, headroom)
        self.assertEqual((headroom["limit"], headroom["admitted_pixels"]), ("memory", 16_000_000))
        self.assertLessEqual(json.loads(headroom["cap"]["args"][-1])["max_pixels"], pixels)
        for command in "report", "top":
            words = " ".join(analyze(command, run.folder).stdout.split())
            self.assertRegex(words, "enough for one image of about .*admit images of 16 megapixels")

    def test_the_engines_cap_is_the_limit_if_it_is_lower(self):
        headroom = self.both(self.images(2_000_000))
        self.assertEqual((headroom["limit"], headroom["cap"]), ("engine", None))
        self.assertLessEqual(headroom["largest"]["width"] ** 2, 2_000_000)
