"""vLLM, started by a script under `run`, outlives its trace, with as good a post-mortem."""

import os
import re

from tests.engines import harness
from tests.engines.vllm import models
from tests.engines.vllm.scenarios import EAGER, FRACTION, LARGE_IMAGE, SMALL_IMAGE
from tests.engines.vllm.server import NEW, Server, image
from tests.hazards.server import wait_for
from tests.support import ANALYZER, TracedTestCase

MODEL = models.qwen2_vl(layers=28)
FLAGS = [*MODEL.flags, *EAGER, "--skip-mm-profiling", FRACTION, 0.95]


class Housekeeping(TracedTestCase):
    def serve_until_it_fails(self, chores=(), script=None):
        folder, options = self.scratch(), {"env": {}}
        MODEL.write(folder / "model")
        if script:
            (folder / "start.sh").write_text(script)
            wrapper = [ANALYZER, "run", "--", "sh", "start.sh"]
            options = {"env": {"LD_PRELOAD": None}, "wrapper": wrapper}
        with Server(NEW, folder, FLAGS, gpus="24GiB", **options) as server:
            self.assertTrue(server.starts(), server.run.stderr[-4000:])
            for chore in (*chores, *[None] * (2 - len(chores))):
                before = server.run.stderr.count("written anew")
                traces = server.run.traces if chore else []
                for trace in traces:
                    chore(trace)
                self.assertEqual(server.ask(image(*SMALL_IMAGE))[0], 200)
                wanted = before + len(traces)
                wait_for(lambda wanted=wanted: server.run.stderr.count("written anew") == wanted)
            self.assertNotEqual(server.ask(image(*LARGE_IMAGE))[0], 200)
            server.run.child.wait(harness.PATIENCE_S)
        report = server.run.report()
        self.assertEqual(report["outcome"], "oom")
        return {
            "command": re.sub(r".*vllm serve", "", report["command"]),
            "phases": harness.phases(report),
            "causes": harness.causes(report),
            "fix": harness.first_fix(report),
        }

    def test_a_trace_that_is_truncated_and_then_deleted(self):
        chores = [lambda trace: os.truncate(trace, 0), os.unlink]
        disturbed = self.serve_until_it_fails(chores, 'echo starting\n"$@"\nexit $?\n')
        self.assertEqual(disturbed, self.serve_until_it_fails())
        self.assertIn(FRACTION, disturbed["command"])
