"""Puts the library and the command into the wheel: those of WHEEL_STAGE, or else new ones."""

import os
import shlex
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# What is needed, and the Debian package that has it.
HEADERS = {
    "stdio.h": "libc6-dev",
    "zstd.h": "libzstd-dev",
    "uthash.h": "uthash-dev",
    "jansson.h": "libjansson-dev",
    "yaml.h": "libyaml-dev",
    "event2/http.h": "libevent-dev",
    "png.h": "libpng-dev",
    "archive.h": "libarchive-dev",
    "zlib.h": "zlib1g-dev",
    "bzlib.h": "libbz2-dev",
    "lzma.h": "liblzma-dev",
    "nettle/aes.h": "nettle-dev",
}
LIBUNWIND_TOOLS = {"autoreconf": "autoconf", "automake": "automake", "libtoolize": "libtool"}


def missing_packages() -> Iterator[str]:
    compiler = shlex.split(os.environ.get("CC") or "cc")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "vlmtrace"
    tools = {"make": "make", compiler[0]: "gcc"}
    if not (cache / "libunwind" / "lib" / "libunwind.a").exists():
        tools |= LIBUNWIND_TOOLS
        tools |= {} if "LIBUNWIND_SOURCE" in os.environ else {"dpkg-source": "dpkg-dev"}
    yield from (package for tool, package in tools.items() if not shutil.which(tool))

    def ask(*arguments: str) -> "subprocess.CompletedProcess[str]":
        flags = shlex.split(os.environ.get("CPPFLAGS", ""))
        command = [*compiler, *flags, *arguments]
        return subprocess.run(command, input="", capture_output=True, text=True)

    has_compiler = shutil.which(compiler[0])
    for header, package in HEADERS.items():
        if not has_compiler or ask("-E", "-include", header, "-").returncode:
            yield package
    if not has_compiler or "/" not in ask("-print-file-name=libsupc++.a").stdout:
        yield "g++"


def build(root: str, stage: Path) -> None:
    if missing := " ".join(missing_packages()):
        raise SystemExit(
            f"vlmtrace: building needs these Debian or Ubuntu packages: {missing}\n"
            f"Run `apt-get install {missing}`, or install a wheel, which needs none."
        )
    make = ["make", "-C", root, f"BUILD={stage / 'build'}", f"PREFIX={stage}", "DESTDIR="]
    subprocess.run([*make, "libunwind"], check=True)
    subprocess.run([*make, f"-j{os.cpu_count() or 1}", "install"], check=True)


class Hook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        stage = Path(os.environ.get("WHEEL_STAGE") or self.scratch.name)
        if "WHEEL_STAGE" not in os.environ:
            build(self.root, stage)
        files = {
            stage / "bin" / "vlmtrace": "vlmtrace/bin/vlmtrace",
            stage / "lib" / "libvlmtrace.so": "vlmtrace/lib/libvlmtrace.so",
            stage / "lib" / "vlmtrace-sim": "vlmtrace/lib/vlmtrace-sim",
            stage / "include" / "vlmtrace.h": "vlmtrace/include/vlmtrace.h",
            stage / "licenses": "vlmtrace/licenses",
        }
        platform = os.environ.get("WHEEL_PLATFORM") or sysconfig.get_platform().replace("-", "_")
        build_data["force_include"] = {str(path): to for path, to in files.items() if path.exists()}
        build_data.update(tag=f"py3-none-{platform}", pure_python=False)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
