"""The tarball's programs need glibc 2.28 and nothing else."""

import json
import platform
import re
import shutil
import subprocess
from pathlib import Path

from tests.dist.case import sysroot, unpacked
from tests.preload.case import PATTERN
from tests.support import BUILD, Counts, TracedTestCase

GLIBC = {
    "libc.so.6",
    "libdl.so.2",
    "libpthread.so.0",
    "libm.so.6",
    "libresolv.so.2",
    "ld-linux-aarch64.so.1",
}
LINKED_IN = {
    "libunwind",
    "libzstd",
    "libevent",
    "libpng",
    "uthash",
    "jansson",
    "libyaml",
    "libarchive",
    "zlib",
    "gcc-runtime",
}


def output_of(*command):
    return subprocess.check_output(command, text=True)


class Contents:
    @classmethod
    def setUpClass(cls):
        cls.release = unpacked(cls, cls.arch)
        cls.library = cls.release / "lib" / "libvlmtrace.so"

    def test_needed_libraries_and_symbol_versions(self):
        simulator = (self.release / "lib" / "vlmtrace-sim").glob("*.so*")
        for path in (self.library, self.release / "bin" / "vlmtrace", *simulator):
            dynamic = output_of("readelf", "--dynamic", path)
            # The simulator, unlike the tracer, may ask the loader for its thread-local variables.
            loader = {"ld-linux-x86-64.so.2"} if path.parent.name == "vlmtrace-sim" else set()
            self.assertLessEqual(set(re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic)), GLIBC | loader)
            self.assertNotRegex(dynamic, "RPATH|RUNPATH")
            needs = output_of("readelf", "--version-info", path).partition("Version needs")[2]
            versions = re.findall(r"Name: (\S+)", needs)
            self.assertTrue(versions or path.parent.name == "vlmtrace-sim")
            for version in versions:
                self.assertRegex(version, r"^GLIBC_2\.(\d|1\d|2[0-8])(\.\d+)?$")

    def test_exports(self):
        lines = output_of("nm", "--dynamic", "--defined-only", self.library).splitlines()
        found = {name for _, kind, name in map(str.split, lines) if kind != "A"}
        self.assertEqual(found, set(Path(__file__).with_name("exports.txt").read_text().split()))

    def test_all_that_is_linked_in_has_its_licence(self):
        self.assertEqual({path.stem for path in (self.release / "licenses").iterdir()}, LINKED_IN)


class X86(Contents, TracedTestCase):
    arch = "x86_64"


class Arm(Contents, TracedTestCase):
    arch = "aarch64"


class BareRoot(TracedTestCase):
    def test_a_root_with_only_glibc_2_28_traces_and_reports(self):
        arch, root = platform.machine(), self.scratch()
        release = unpacked(type(self), arch)
        shutil.copytree(
            sysroot(arch) / "lib64",
            root / "lib64",
            symlinks=True,
            ignore=shutil.ignore_patterns("*.a", "gconv", "locale"),
        )
        (root / "lib").symlink_to("lib64")
        (root / "proc").mkdir()
        shutil.copy(BUILD / arch / "sim" / "libcuda.so.1", root / "lib64")
        for path in ("lib/libvlmtrace.so", "bin/vlmtrace", BUILD / arch / "preload/driver_memory"):
            shutil.copy(release / path, root)

        def inside(*command, **env):
            enter = [shutil.which("unshare"), "-r", "-pf", "--mount-proc", f"--root={root}"]
            env = {"SIM_GPUS": "8GiB", "SIM_BOOKS": "/books", "VLMTRACE_DIR": "/traces", **env}
            return subprocess.check_output([*enter, *command], env=env, text=True)

        self.assertIn("version 2.28", inside("/lib64/libc.so.6"))
        inside("/vlmtrace", "run", "/driver_memory", "plain")
        (process,) = json.loads(inside("/vlmtrace", "report", "--format", "json"))["processes"]
        self.assertEqual(Counts.of(process), PATTERN)
