"""What is read in real SGLang's own objects: its settings, and the images that did not fit."""

import dataclasses

from tests.engines.serving import batch
from tests.engines.serving.scenario import logged
from tests.engines.sglang.scenarios import SCENARIOS
from tests.support import json_report

FLAGS = ("--mem-fraction", 0.95, "--chunked-prefill", 16384, "--cuda-graph-max-bs-decode", 2)
FLAGS += ("--cuda-graph-backend-prefill", "disabled")


class Batch(batch.BatchTestCase):
    def check(self, name, **changes):
        changes |= {"name": name, "flags": FLAGS, "images": batch.REQUESTS}
        folder = dataclasses.replace(SCENARIOS["qwen"], **changes).run()
        report, log = json_report(folder / "traces"), (folder / "stderr").read_text()
        (request,) = self.check_batch(report)
        self.assertRegex(request, "^[0-9a-f]{32}$")
        settings = {
            "--mem-fraction-static": "0.95",
            "--chunked-prefill-size": "16384",
            "--cuda-graph-max-bs": "2",
            "--context-length": f"{logged(log, 'context_len=#'):.0f}",
            "--max-running-requests": f"{logged(log, ', max_running_requests=#'):.0f}",
            "--dtype": "bfloat16",
        }
        self.check_settings(report, settings)

    def test_of_images(self):
        self.check("batch")
