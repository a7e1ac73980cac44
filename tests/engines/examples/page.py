"""Fills the blocks of docs/examples.md with what vlmtrace says of the recorded traces.

usage: python3 -m tests.engines.examples.page

A block follows a line such as `<!-- report lmdeploy/a100-loaded-twice -->`.
"""

import re
import shutil
import tempfile
from pathlib import Path

from tests.support import ROOT, analyze

PAGE = ROOT / "docs" / "examples.md"
BLOCK = re.compile(r"(<!-- (\w+) ([^>]+) -->\n```\n).*?(```\n)", re.DOTALL)
LEFT_OUT = re.compile("Largest holders|Growth|Launch |Host |Where|GPU .* over time|Engine|A: ")


def unpack(name, scratch):
    engine, _, fixture = name.partition("/")
    archive = ROOT / "tests" / "engines" / engine / "recorded" / fixture / "traces.tar.xz"
    shutil.unpack_archive(archive, scratch / fixture)
    return scratch / fixture / "traces"


def output_of(command, *names, options=()):
    with tempfile.TemporaryDirectory() as scratch:
        result = analyze(command, *(unpack(name, Path(scratch)) for name in names), *options)
    result.check_returncode()
    return result.stdout


def _fill(match):
    parts = output_of(match[2], *match[3].split()).strip().split("\n\n")
    gpus = [part for part in parts if part.startswith("GPU ")]
    shown = [part for part in parts if not LEFT_OUT.match(part) and part not in gpus[1:]]
    return match[1] + "\n\n".join(shown) + "\n" + match[4]


def filled():
    return BLOCK.sub(_fill, PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(filled())
