"""What a report says of the input that failed, and of the largest that had succeeded."""

from tests.engines.harness import known
from tests.report.case import ReportTestCase

ENGINE = """
    from toy_vllm import Worker, fail
    worker = Worker()
    {}
    sys.exit(1)
"""
PLAIN = """
    from toy_torch import Module, shaped
    class Tower(Module):
        def forward(self, mib, pixel_values, image_grid_thw):
            release(*tensor_or_die(10, "vision_activations"))
            release(*tensor_or_die(mib, "vision_activations"))
    tower = Tower()
    for items, patches in ((1, 500), (2, 4000), (3, 900), (5, 90000)):
        tower(patches // 2, shaped(patches, 1176), shaped(items, 3))
"""


class Input(ReportTestCase):
    def told(self, steps):
        self.traced = self.play(ENGINE.format(steps))
        return " ".join(self.text(self.traced.folder).split())

    def test_an_image_is_named_with_its_request(self):
        told = self.told(
            'worker.step(["a"], ("image", [[1, 44, 80]])); '
            'worker.step(["chatcmpl-7f3a"], ("image", [[1, 256, 256]]), then=fail)'
        )
        self.assertIn(
            "The input was one image of 4096 x 4096, in request chatcmpl-7f3a. "
            "The largest that had succeeded was one image of 1280 x 704.",
            told,
        )
        self.assertEqual(told.count("The input was"), 1)
        failure = self.traced.report()["failure"]
        size = {"width": 4096, "height": 4096, "frames": None}
        self.assertEqual(
            failure["input"],
            {"kind": "image", "items": 1, "patches": 65536, "tokens": 16384, **size}
            | {"request_ids": ["chatcmpl-7f3a"]},
        )
        self.assertEqual(
            known(failure["largest_input"]),
            {"kind": "image", "items": 1, "patches": 3520, "tokens": 880}
            | {"width": 1280, "height": 704},
        )

    def test_each_kind_has_its_words(self):
        for step, words in (
            (
                '["a", "b"], ("image", [[1, 20, 30], [1, 96, 128]])',
                "2 images of up to 2048 x 1536, in a step with requests a and b. ",
            ),
            (
                '["a"], ("video", [[12, 56, 28]])',
                "one video, with 24 frames of 448 x 896, in request a. ",
            ),
            ('["a"], tokens=9000', "9000 tokens, in request a. "),
            (
                '"abcdef"',
                "6 sequences, 600 tokens in all, in a step with requests a, b, c and 3 more. ",
            ),
        ):
            with self.subTest(words):
                told = self.told(f"worker.step({step}, then=fail)")
                self.assertIn(f"The input was {words}", told)
                self.assertNotIn("had succeeded", told)

    def test_a_later_failure_does_not_take_an_earlier_ones_input(self):
        first = 'worker.step(["a"], ("image", [[1, 8, 8]]), then=fail)'
        self.told(f"{first}; take(500); worker.step(['b']); torch_fails(40000)")
        failure = self.traced.report()["failure"]
        self.assertEqual((failure["requested_bytes"], failure["input"]), (40000 << 20, None))

    def test_an_id_stays_text(self):
        told = self.told(r'worker.step(["\x1b[2J\u202e\ud800"], then=fail)')
        self.assertRegex(told, r"in request \?\[2J\?+\. ")
        self.assertRegex(self.traced.report()["failure"]["input"]["request_ids"][0], r"^\?\[2J\?+$")

    def test_with_no_engine_the_arguments_tell(self):
        report = self.play(PLAIN).report()
        self.assertEqual(
            [known(report["failure"][name]) for name in ("input", "largest_input")],
            [
                {"kind": "image", "items": 5, "patches": 90000},
                {"kind": "image", "items": 2, "patches": 4000},
            ],
        )
        self.assertIn(
            "The input was 5 images, 90000 patches in all. "
            "The largest that had succeeded was 2 images, 4000 patches in all.",
            report["findings"][0]["evidence"],
        )
