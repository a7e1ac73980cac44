"""Two ranks of a real server are watched with `top`, run out of memory, and are packed."""

import json
import re
import shutil
import subprocess

from tests.engines import harness
from tests.engines.vllm import scenarios
from tests.engines.vllm.server import NEW, Server, image
from tests.share.case import ShareTestCase, readable_contents, verdict
from tests.support import ANALYZER, json_report
from tests.viewers.terminal import Terminal

USER, HOST, SECRET = "marguerite", "rack7-bluebell", "correct-horse-battery"


class TwoRanks(ShareTestCase):
    def fail_under_top(self):
        scenario, home = scenarios.SCENARIOS["large-image"], self.scratch() / USER
        home.mkdir()
        scenario.model.write(home / "model")
        flags = [*scenario.model.flags, *scenario.flags, "--tensor-parallel-size", 2]
        flags += ["--hf-token", SECRET, "--download-dir", home / "downloads"]
        env = {"HOME": home, "USER": USER, "HF_TOKEN": SECRET}
        wrapper = ["unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', HOST]
        with Server(NEW, home, flags, gpus="12GiB,12GiB", env=env, wrapper=wrapper) as server:
            self.assertTrue(server.starts(), server.run.stderr[-4000:])
            terminal = Terminal(self, ANALYZER, "top", server.run.folder)
            print(terminal.wait_for(r"(?s)running.*KV cache.*Headroom.*GPU \d: Headroom"))
            self.assertEqual(server.ask(image(*scenarios.SMALL_IMAGE))[0], 200)
            terminal.wait_for(": serv")
            self.assertNotEqual(server.ask(image(*scenarios.LARGE_IMAGE))[0], 200)
        terminal.wait_for(r"(?s)Failed allocations so far.*status 0")
        return server.run.folder

    def report_in_an_empty_root(self, pack):
        root = self.scratch()
        libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", ANALYZER], text=True))
        subprocess.run(["cp", "--parents", *libraries, root], check=True)
        shutil.copy(ANALYZER, root)
        shutil.copy(pack, root)
        command = ["unshare", "--map-root-user", f"--root={root}", "/vlmtrace", "report"]
        return json.loads(subprocess.check_output([*command, pack.name, "--format", "json"]))

    def test_the_pack_stands_alone_and_names_nobody(self):
        folder = self.fail_under_top()
        original, pack = json_report(folder), self.written("oom.zip", "pack", folder)
        self.assertEqual(harness.causes(original)[0], "vision-spike")
        self.assertIn("--download-dir REDACTED", original["command"])
        self.assertEqual([device["host"] for device in original["devices"]], [HOST, HOST])
        self.assertEqual(verdict(self.report_in_an_empty_root(pack)), verdict(original))
        contents = readable_contents(pack, self.scratch())
        self.assertIn(b"--hf-token", contents)
        for planted in (USER, HOST, SECRET):
            self.assertNotIn(planted.encode(), contents)
