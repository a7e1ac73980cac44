"""What is read in real LMDeploy's own objects: its settings, and the images that did not fit."""

import dataclasses

from tests.engines.lmdeploy.scenarios import SCENARIOS
from tests.engines.serving import batch
from tests.support import json_report


class Observed(batch.BatchTestCase):
    def report(self, like, name, **changes):
        folder = dataclasses.replace(SCENARIOS[like], name=name, **changes).run()
        return json_report(folder / "traces")

    def test_a_batch_of_images_in_the_pytorch_engine(self):
        """One step holds them only with a prefill so long that it leaves 5 GiB, hence the limit."""
        flags = ("--max-batch", 2, "--cache-max", 0.95, "--max-prefill-token-num", 16384)
        limit = {"PYTORCH_CUDA_ALLOC_CONF": "per_process_memory_fraction:0.82"}
        report = self.report(
            "pytorch-qwen", "batch", flags=(*flags, "--eager"), images=batch.REQUESTS, env=limit
        )
        self.assertIsNone(self.check_batch(report))
        settings = {
            "--backend": "pytorch",
            "--max-batch-size": "2",
            "--cache-max-entry-count": "0.95",
            "--max-prefill-token-num": "16384",
            "--eager-mode": "",
            "--dtype": "bfloat16",
        }
        self.check_settings(report, settings)

    def test_turbomind_has_settings_from_python_and_names_no_input(self):
        report = self.report("notebook-large-image", "observed")
        self.assertIsNone(report["failure"]["input"])
        settings = {
            "--backend": "turbomind",
            "--cache-max-entry-count": "0.95",
            "--max-prefill-token-num": "8192",
            "--dtype": "bfloat16",
        }
        self.check_settings(report, settings)
