"""A small image and then a batch of large ones, for any engine that has a Qwen2 tower.

Its patches are 14 pixels a side, and four of them make a token. No two images have as many
patches, or SGLang would take them for one.
"""

from tests.engines import harness

REQUESTS = ("1120x840", "2240x1680+1680x2128+1960x1960")
PATCHES = 160 * 120 + 120 * 152 + 140 * 140


class BatchTestCase(harness.EngineTestCase):
    def check_batch(self, report):
        """Returns the ids of the requests. Only a tensor's contents have the images' sizes."""
        failure = report["failure"]
        given = harness.known(failure["input"])
        ids = given.pop("request_ids", None)
        self.assertEqual(
            given, {"kind": "image", "items": 3, "patches": PATCHES, "tokens": PATCHES // 4}
        )
        self.assertEqual(
            harness.known(failure["largest_input"]),
            {"kind": "image", "items": 1, "patches": 80 * 60, "tokens": 40 * 30},
        )
        return ids

    def check_settings(self, report, expected):
        observed = harness.observed(report)
        self.assertEqual({name: observed.get(name) for name in expected}, expected)
