"""Each way to install traces real PyTorch to its failure, outside the checkout."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

from tests.dist.case import made, unpacked
from tests.engines.transformers.environment import prepare
from tests.engines.vllm.server import NEW
from tests.engines.vllm.whole_models import MODELS
from tests.fit import asking
from tests.support import MIB, ROOT, TracedTestCase, clean_environment

FILL = """
import torch
kept = []
while True:
    kept.append(torch.empty(1 << 30, dtype=torch.uint8, device="cuda"))
"""
LABELLED = """
import torch, vlmtrace
def tensor(mib):
    return torch.empty(mib << 20, dtype=torch.uint8, device="cuda")
with vlmtrace.phase("kv_cache"):
    a = tensor(100)
    with vlmtrace.phase("vision_weights"):
        b = tensor(40)
    c = tensor(100)
with vlmtrace.phase("kv-cache"):
    d = tensor(20)
vlmtrace.mark("loaded")
print("traced", int(vlmtrace.is_traced()))
"""


def call(*command, **env):
    env = clean_environment() | env
    return subprocess.run(command, env=env, capture_output=True, text=True, cwd="/")


class InstallTestCase(TracedTestCase):
    def succeed(self, *command, **env):
        result = call(*command, **env)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result.stdout

    def venv(self, *packages):
        folder = self.scratch() / "venv"
        self.succeed(sys.executable, "-m", "venv", folder)
        if packages:
            self.succeed(folder / "bin" / "pip", "install", *packages)
        return folder

    def assert_explains_pytorch(self, vlmtrace):
        python, env = prepare()
        env = {**env, "LD_PRELOAD": None}
        run = self.trace(vlmtrace, "run", python, "-c", FILL, env=env, status=1)
        self.assertRegex(run.stderr, r"(?s)torch.OutOfMemoryError.*\nOut of memory on GPU 0.*Where")
        self.assertEqual(run.report()["failure"]["requested_bytes"], 1 << 30)


class Tarball(InstallTestCase):
    def test_it_explains_pytorch(self):
        self.assert_explains_pytorch(unpacked(type(self), platform.machine()) / "bin" / "vlmtrace")


class Wheel(InstallTestCase):
    def install(self, *more):
        return self.venv(made(f"*_{platform.machine()}.whl"), *more)

    def test_it_explains_pytorch(self):
        venv = self.install()
        self.assert_explains_pytorch(venv / "bin" / "vlmtrace")
        python, env = prepare()
        doctor = ["doctor", "--python", python]
        run = self.trace(venv / "bin" / "vlmtrace", *doctor, env={**env, "LD_PRELOAD": None})
        self.assertRegex(run.stdout, r"ok +PyTorch")

    def test_fit_answers_for_vllm_with_no_compiler(self):
        folder = self.scratch()
        MODELS["qwen3-8b"].write(folder / "model")
        report = asking.answer(
            "--folder=runs",
            *("--gpu", "L40S", "--", "vllm", "serve", "model"),
            analyzer=self.install() / "bin" / "vlmtrace",
            folder=folder,
            env={"PATH": f"{asking.vllm_programs(NEW)}:{self.without_compilers()}"},
        )
        self.assertEqual(report["fit"]["verdict"], "fits", report["fit"])

    def without_compilers(self):
        """A folder with the system's other programs."""
        folder = self.scratch()
        for program in Path("/usr/bin").iterdir():
            if not re.search(r"gcc|g\+\+|clang|^(cc|c\+\+|c89|c99|as|ld|nm)$", program.name):
                (folder / program.name).symlink_to(program)
        return folder

    def test_the_module_labels_tensors_and_does_nothing_untraced(self):
        venv, (python, env) = self.install(), prepare()
        code = "import vlmtrace; print(vlmtrace.library_path())"
        library = self.succeed(venv / "bin" / "python", "-c", code).strip()
        self.assertEqual(self.succeed(venv / "bin" / "vlmtrace", "--library").strip(), library)
        env = {**env, "PYTHONPATH": f"{env['PYTHONPATH']}:{Path(library).parents[2]}"}

        untraced = self.run_untraced(python, "-c", LABELLED, env=env)
        self.assertEqual((untraced.facts, untraced.traces), ({"traced": 0}, []))
        report = self.trace(python, "-c", LABELLED, env={**env, "LD_PRELOAD": library}).report()
        phases = {name: size / MIB for name, size in report["devices"][0]["phases"].items() if size}
        self.assertEqual(phases, {"kv_cache": 200, "vision_weights": 40, "unknown": 20})
        self.assertEqual([mark["name"] for mark in report["marks"]], ["loaded"])

    def test_the_command_leaves_the_locale_alone(self):
        command = ["env", "-i", f"TMPDIR={self.scratch()}", self.install() / "bin" / "vlmtrace"]
        command += ["run", "/usr/bin/env"]
        self.assertNotIn("LC_CTYPE", self.succeed(*command))

    def test_the_manuals_recipe_for_a_notebook(self):
        venv, home = self.install("ipykernel"), self.scratch()
        env = {"HOME": home, "PATH": f"{venv / 'bin'}:{os.environ['PATH']}", "LD_PRELOAD": None}
        manual = (ROOT / "docs" / "get-started.md").read_text()
        self.trace("sh", "-c", re.search(r"python -m ipykernel[^`]*", manual)[0], env=env)
        cell = "from toy import *; torch_fails(30000)"
        env["PYTHONPATH"] = ROOT / "tests" / "report"
        run = self.trace(
            venv / "bin/python", Path(__file__).with_name("notebook.py"), cell, env=env
        )
        self.assertEqual(run.report()["failure"]["requested_bytes"], 30000 * MIB)


class Source(InstallTestCase):
    def test_pip_from_git_explains_pytorch(self):
        self.assert_explains_pytorch(self.venv(f"git+{ROOT.as_uri()}") / "bin" / "vlmtrace")

    def test_pip_names_a_missing_package(self):
        headers = self.scratch()
        (headers / "jansson.h").write_text("#error as if it were missing\n")
        pip = self.venv() / "bin" / "pip"
        result = call(pip, "install", f"git+{ROOT.as_uri()}", CPPFLAGS=f"-I{headers}")
        self.assertIn("apt-get install libjansson-dev`", result.stderr)

    def test_make_install_with_clang(self):
        stage = self.scratch()
        make = ["make", "-C", ROOT, f"-j{os.cpu_count()}", f"BUILD={self.scratch()}", "WERROR=1"]
        make += ["CC=clang", "LDFLAGS=-Wl,-rpath,/planted", f"DESTDIR={stage}", "PREFIX=/opt/v"]
        self.succeed(*make, "all", MAKEFLAGS="")
        self.succeed(*make, "install", "CACHE=/as/under/sudo", MAKEFLAGS="")
        prefix = stage / "opt" / "v"
        self.assertEqual(
            {str(path.relative_to(prefix)) for path in stage.rglob("*") if path.is_file()},
            {
                "bin/vlmtrace",
                "lib/libvlmtrace.so",
                "include/vlmtrace.h",
                "share/man/man1/vlmtrace.1",
            },
        )
        self.assertIn("/planted", self.succeed("readelf", "-d", prefix / "lib" / "libvlmtrace.so"))
        self.assert_explains_pytorch(prefix / "bin" / "vlmtrace")
        self.succeed(*make, "uninstall", MAKEFLAGS="")
        self.assertEqual([path for path in stage.rglob("*") if path.is_file()], [])
