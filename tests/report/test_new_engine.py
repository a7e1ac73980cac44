"""An engine is one folder of data: a copy of the tree gains one, and nothing else changes."""

import json
import shutil
import subprocess
import sys

from tests.report.case import HERE, ReportTestCase
from tests.support import BUILD, MIB, ROOT, clean_environment

ENGINE = """
import toy
def read_tensors(): toy.take(9000)
def make_pages(): toy.take(9500)
def answer(): toy.take(700)
read_tensors(); make_pages()
while True: answer()
"""


class NewEngine(ReportTestCase):
    def build_with(self, folder):
        """Reuses the objects, so that only what embeds the data is compiled."""
        tree = self.scratch()
        for name in ("Makefile", "analyzer", "include", "interpose", "scripts", "sim"):
            (tree / name).symlink_to(ROOT / name)
        shutil.copytree(ROOT / "common", tree / "common")
        shutil.copytree(BUILD / "objects", tree / "build" / "objects")
        shutil.copytree(folder, tree / "common" / "engines" / folder.name)
        env = {name: value for name, value in clean_environment().items() if "MAKE" not in name}
        subprocess.run(["make", "-s", "-C", tree, "CFLAGS=-O0", "all"], env=env, check=True)
        return tree / "build"

    def test_it_gets_its_phases_its_settings_and_a_fix_in_its_own_flag(self):
        self.skip_if_sanitized("the copy is linked without the sanitizer")
        build, program = self.build_with(HERE / "acme"), self.scratch() / "acme"
        program.write_text(f"exec(compile({ENGINE!r}, '/site-packages/acme/core.py', 'exec'))")
        command = [sys.executable, program, "start", "org/model", "-s", "0.93", "--pin", "7"]
        env = {"LD_PRELOAD": build / "libvlmtrace.so", "PYTHONPATH": HERE}
        run = self.trace(*command, status=1, env=env)
        report = json.loads(
            subprocess.check_output([build / "vlmtrace", "report", run.folder, "--format", "json"])
        )

        self.assertEqual(report["engine"]["name"], "Acme Serve")
        self.assertRegex(report["command"], "acme start org/model -s 0.93 --pin REDACTED$")
        phases = {
            name: size // MIB for name, size in report["devices"][0]["phases"].items() if size
        }
        self.assertEqual(phases, {"llm_weights": 9000, "kv_cache": 9500, "llm_activations": 700})
        self.assertEqual(
            [(s["name"], s["value"]) for s in report["settings"]], [("--share", "0.93")]
        )
        flag, value = report["findings"][0]["fixes"][0]["args"]
        self.assertEqual(flag, "--share")
        self.assertLess(float(value), 0.93 - 200 / 20000)  # at least what was missing

        self.assertIsNone(run.report()["engine"], "the product itself knows no such engine")
