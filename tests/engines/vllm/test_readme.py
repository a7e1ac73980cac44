"""The first commands of the manual, as they are written, on real vLLM and a checkpoint of holes."""

import os
import time

from tests.engines import harness
from tests.engines.transformers import qwen2_vl
from tests.engines.vllm import models
from tests.engines.vllm.server import NEW, prepare
from tests.support import BUILD, ROOT, TracedTestCase
from tests.tooling.pages import commands_in

MODEL = "Qwen/Qwen2-VL-7B-Instruct"


class Readme(TracedTestCase):
    def setUp(self):
        self.home, self.traces = self.scratch(), self.scratch()
        folder = self.home / MODEL
        folder.parent.mkdir()
        qwen2_vl.write_checkpoint(weights := self.scratch())
        models.qwen2_vl(qwen2_vl.LAYERS).write(folder)
        (weights / "model.safetensors").rename(folder / "model.safetensors")
        self.commands = commands_in(ROOT / "docs" / "get-started.md")

    def type_in(self, start, gpus="40GiB"):
        command = self.commands.pop(0)
        self.assertTrue(command.startswith(start), command)
        commands, env = prepare(NEW)
        env = env | {"PATH": f"{BUILD}:{commands}:{os.environ['PATH']}", "LD_PRELOAD": None}
        shell = ["sh", "-c", f"cd {self.home} && {command}"]
        return self.start(*shell, env=env, gpus=gpus, folder=self.traces)

    def output_of(self, start):
        return self.expect_status(self.type_in(start), 0).stdout

    def test_each_command(self):
        self.assertRegex(self.output_of("vlmtrace doctor"), r"(?s)ok +PyTorch.*Tracing works")
        failed = self.type_in("vlmtrace run", gpus="12GiB").finish(harness.PATIENCE_S)
        self.assertRegex(failed.stderr[-10000:], r"(?s)\nOut of memory on GPU 0.*Cause: ")
        self.assertEqual(harness.causes(failed.report())[0], "weights-too-large")

        server, deadline = self.type_in("LD_PRELOAD="), time.monotonic() + harness.PATIENCE_S
        while "Application startup complete" not in server.stderr:
            self.assertIsNone(server.child.poll(), server.stderr[-4000:])
            self.assertLess(time.monotonic(), deadline, server.stderr[-4000:])
            time.sleep(0.5)
        self.assertRegex(self.output_of("vlmtrace top"), r"(?s)running.*KV cache")
        self.assertIn("Out of memory on GPU 0", self.output_of("vlmtrace report"))
        self.assertIn("oom.zip", self.output_of("vlmtrace pack"))
        self.output_of("vlmtrace report -o")
        self.assertIn("<html", (self.home / "report.html").read_text())
        self.assertEqual(self.commands, [])
