#!/usr/bin/env python3
"""Compares, byte for byte, all that two builds of vlmtrace make of the traces in this tree.

For changes that should change nothing. Prints each command whose output differs, and how.
"""

import argparse
import difflib
import hashlib
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "vlmtrace/same-output"
SHOWN_LINES, SHOWN_COLUMNS = 6, 160

Command = tuple[str, ...]


def gather_launches(scratch: Path) -> list[str]:
    """Copies each recorded launch into a folder of its own, and returns the folders' names."""
    tests = ROOT / "tests"
    for archive in tests.rglob("traces.tar.xz"):
        shutil.unpack_archive(archive, scratch / archive.parent.relative_to(tests))
    for trace in tests.rglob("*.vlmt"):
        stands_alone = trace.parent.name == "golden"
        folder = scratch / (trace.with_suffix("") if stands_alone else trace.parent).relative_to(
            tests
        )
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(trace, folder)
    return sorted({str(trace.parent.relative_to(scratch)) for trace in scratch.rglob("*.vlmt")})


def commands(launch: str, other: str) -> Iterator[Command]:
    for form in ("text", "json", "markdown", "html"):
        yield "report", launch, "--format", form
        for moment in ("failure", "peak", "end", "1s"):
            yield "report", launch, "--format", form, "--at", moment
    for form in ("text", "json"):
        yield "list", launch, "--format", form
    for form in ("text", "json", "html"):
        yield "diff", other, launch, "--format", form
    for form in ("perfetto", "pytorch", "folded"):
        yield "export", launch, "--to", form
    yield "top", launch, "--once"
    yield "pack", launch
    yield "pack", launch, "--anonymize"
    yield "pack", launch, "--max-size", "20KB"


def output_of(program: Path, command: Command, scratch: Path) -> bytes:
    """The exit status, both streams, and the members of a pack."""
    pack = scratch / f"{digest(repr(command).encode())}.zip"
    to_file = ["-o", pack.name] if command[0] == "pack" else []
    done = subprocess.run(
        [str(program), *command, *to_file],
        cwd=scratch,
        env={"TZ": "UTC", "HOME": str(scratch), "TMPDIR": str(scratch)},
        capture_output=True,
    )
    parts = [b"status %d" % done.returncode, done.stderr, done.stdout]
    if pack.exists():
        with zipfile.ZipFile(pack) as members:
            for name in members.namelist():
                content = members.read(name)
                is_trace = name.endswith(".vlmt")
                parts.append(f"{name} {digest(content)}".encode() if is_trace else content)
        pack.unlink()
    return b"\n".join(parts)


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def excerpt(old: bytes, new: bytes) -> str:
    """The first lines that differ, from just before where they do."""
    start = len(os.path.commonprefix([old, new]))
    start = max(old.rfind(b"\n", 0, start) + 1, start - SHOWN_COLUMNS // 2)
    was, now = (side[start:].decode(errors="replace").splitlines()[:100] for side in (old, new))
    lines = itertools.islice(difflib.unified_diff(was, now, n=0), 3, 3 + SHOWN_LINES)
    return "\n".join(f"    {line[:SHOWN_COLUMNS].rstrip()}" for line in lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=Path, metavar="OLD_VLMTRACE")
    parser.add_argument("new", type=Path, metavar="NEW_VLMTRACE")
    parser.add_argument("-k", dest="words", action="append", default=[], metavar="WORD",
                        help="only the commands that contain each such word")  # fmt: skip
    args = parser.parse_args()
    old, new = args.old.resolve(), args.new.resolve()

    with tempfile.TemporaryDirectory(prefix="vlmtrace-same-output-") as folder:
        scratch = Path(folder)
        launches = gather_launches(scratch)
        traces = (path.read_bytes() for path in sorted(scratch.rglob("*")) if path.is_file())
        known = CACHE / digest(b"".join([old.read_bytes(), *traces]))
        known.mkdir(parents=True, exist_ok=True)

        def difference(command: Command) -> str:
            """The old build runs only once for each command, unless the new one disagrees."""
            note = known / digest(repr(command).encode())
            after = output_of(new, command, scratch)
            if note.exists() and note.read_text() == digest(after):
                return ""
            before = output_of(old, command, scratch)
            note.write_text(digest(before))
            return "" if before == after else f"{' '.join(command)}\n{excerpt(before, after)}"

        chosen = [
            command
            for index, launch in enumerate(launches)
            for command in commands(launch, launches[index - 1])
            if all(word in " ".join(command) for word in args.words)
        ]
        differing = 0
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for text in filter(None, pool.map(difference, chosen)):
                print(text, flush=True)
                differing += 1
    print(f"{differing} of {len(chosen)} outputs differ")
    return 1 if differing or not chosen else 0


if __name__ == "__main__":
    sys.exit(main())
