"""The preload tests, on the aarch64 tarball under qemu-user, with glibc 2.28."""

import json
import shutil
import subprocess

from tests.dist.case import sysroot, unpacked
from tests.engines import install
from tests.preload import test_memory, test_outcomes, test_routes, test_survival, test_tensors
from tests.python import test_frames
from tests.support import BUILD

QEMU = "qemu-aarch64-static"


class Emulated:
    programs = BUILD / "aarch64" / "preload"

    @classmethod
    def setUpClass(cls):
        cls.release = unpacked(cls, "aarch64")
        # Without a limit, qemu takes minutes to map the terabyte that a failing test asks for.
        cls.qemu = [shutil.which(QEMU), "-R", "128G", "-L", sysroot("aarch64")]

    def start(self, *command, env=None, **options):
        own = {
            "LD_PRELOAD": self.release / "lib" / "libvlmtrace.so",
            "LD_LIBRARY_PATH": BUILD / "aarch64" / "sim",
        }
        return super().start(*self.qemu, *command, env=own | (env or {}), **options)


for _case in (
    test_routes.Routes,
    test_memory.Kinds,
    test_memory.VirtualMemory,
    test_memory.Pools,
    test_memory.Graphs,
    test_outcomes.Failures,
    test_survival.MappedJournal,
    test_tensors.Tensors,
):
    globals()[_case.__name__] = type(_case.__name__, (Emulated, _case), {"__module__": __name__})
del _case


class Command(Emulated, test_frames.FramesTestCase):
    def python(self, version):
        packages = ["--platform", "linux-aarch64", "--no-pyc", f"python={version}"]
        return install.from_conda_forge(f"python-{version}-aarch64", packages, "") / "bin/python3"

    def test_python_frames_match_traceback(self):
        self.check_version("3.12")

    def test_the_analyzer_agrees_with_the_native_one(self):
        run = self.trace(self.programs / "tensors", "out_of_memory", 1, status=1)
        command = [self.release / "bin" / "vlmtrace", "report", run.folder, "--format", "json"]
        self.assertEqual(json.loads(subprocess.check_output([*self.qemu, *command])), run.report())
