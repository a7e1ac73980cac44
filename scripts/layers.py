#!/usr/bin/env python3
"""Fails if an include or a symbol in the current folder goes against the layers in layers.ini."""

import argparse
import configparser
import os
import re
import subprocess
import sys
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

RULES = Path(__file__).with_name("layers.ini")
SOURCE_SUFFIXES = (".c", ".cpp", ".h", ".py")
INCLUDE_PATH = [Path(), Path("include"), Path("sim/include")]
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])(.+?)[>"]')
IMPORT = re.compile(r"\s*(?:from|import) (\w+)")
SYMBOL = re.compile(r"^(.+): ([^ @]+)", re.MULTILINE)
PACKAGES = {"vlmtrace": "python/vlmtrace", "tests": "tests"}
SHOWN_SYMBOLS = 4

Graph = dict[Path, dict[Path, "Use"]]


class Use(NamedTuple):
    user: Path
    used: Path
    text: str


def module_of(file: Path) -> Path:
    return file.with_suffix("")


def layer_of(file: Path) -> Path:
    return Path(*file.parent.parts[:2])


class Layers:
    def __init__(self) -> None:
        self.rules = configparser.ConfigParser(interpolation=None)
        self.rules.read_string(RULES.read_text())
        self.tops = {top: others.split() for top, others in self.rules["uses"].items()}
        self.order = [Path(top, folder) for top in self.tops for folder in [*self.rules[top], "."]]

    def sources(self) -> list[Path]:
        files = (file for top in self.tops for file in Path(top).rglob("*"))
        return sorted(file for file in files if file.suffix in SOURCE_SUFFIXES)

    def may_reach(self, user: Path, used: Path) -> bool:
        """Whether their top folders allow it."""
        return used.parts[0] in (user.parts[0], *self.tops[user.parts[0]])

    def objection(self, use: Use) -> str:
        user, used = layer_of(use.user), layer_of(use.used)
        if not self.may_reach(use.user, use.used):
            return f"{use.user.parts[0]}/ may use nothing of {use.used.parts[0]}/"
        if user == used or user not in self.order or used not in self.order:
            return ""
        if user.parts[0] == used.parts[0] and self.order.index(user) < self.order.index(used):
            return f"{user}/ lies below {used}/"
        public = self.rules["public"].get(str(used), "").split()
        if public and use.used.suffix == ".h" and use.used.name not in public:
            return f"{used}/ offers only {' and '.join(public)}"
        return ""

    def misplaced(self, sources: list[Path]) -> Iterator[str]:
        for layer in sorted(set(map(layer_of, sources)) - set(self.order)):
            yield f"{layer}/ is no layer: give it its place in {RULES.name}"
        for top, most in self.rules["loose"].items():
            loose = sorted({file.stem for file in sources if file.parent == Path(top)})
            if len(loose) > int(most):
                yield f"{top}/ may hold {most} loose modules, and has {', '.join(loose)}"


def includes(source: Path) -> Iterator[Use]:
    for number, line in enumerate(source.read_text(errors="replace").splitlines(), 1):
        if source.suffix == ".py":
            if (match := IMPORT.match(line)) and match[1] in PACKAGES:
                package = Path(PACKAGES[match[1]], "__init__.py")
                yield Use(source, package, f"{source}:{number} imports {match[1]}")
        elif match := INCLUDE.match(line):
            folders = [source.parent, *INCLUDE_PATH] if match[1] == '"' else INCLUDE_PATH
            places = (Path(os.path.relpath(folder / str(match[2]))) for folder in folders)
            if header := next(filter(Path.is_file, places), None):
                yield Use(source, header, f"{source}:{number} includes {header}")


def symbols(files: Iterable[Path], *options: str) -> list[tuple[Path, str]]:
    """Each external symbol, with the file that it is in."""
    command = [os.environ.get("NM", "nm"), "--portability", "--print-file-name", "--extern-only"]
    listing = subprocess.run([*command, *options, *files], capture_output=True, text=True)
    if listing.returncode or "__gnu_lto_slim" in listing.stdout:
        sys.exit(f"layers: cannot read the symbols.\n{listing.stderr.strip()}")
    return [(Path(file), name) for file, name in SYMBOL.findall(listing.stdout)]


def links(layers: Layers, sources: list[Path], objects: Path, foreign: set[str]) -> Iterator[Use]:
    """Who needs whose symbols. The simulator is linked alone, so it can need none of ours."""
    source_of = {
        objects / source.with_suffix(".o"): source
        for source in sources
        if source.suffix == ".c" and source.parts[0] != "sim"
    }
    owners = defaultdict(list)
    for file, name in symbols(source_of, "--defined-only"):
        owners[name].append(source_of[file])
    needed = defaultdict(list)
    for file, name in symbols(source_of, "--undefined-only"):
        if name in owners and name not in foreign:
            # The tracer and the analyzer may each have a symbol of this name.
            user = source_of[file]
            within_reach = [owner for owner in owners[name] if layers.may_reach(user, owner)]
            needed[user, (within_reach or owners[name])[0]].append(name)
    for (user, owner), names in needed.items():
        shown = ", ".join(names[:SHOWN_SYMBOLS]) + (", ..." if names[SHOWN_SYMBOLS:] else "")
        yield Use(user, owner, f"{user} uses {shown} of {owner}")


def shortest_circle(graph: Graph, start: Path) -> list[Use]:
    queue: deque[tuple[Path, list[Use]]] = deque([(start, [])])
    seen = {start}
    while queue:
        module, way = queue.popleft()
        for other, use in graph.get(module, {}).items():
            if other == start:
                return [*way, use]
            if other not in seen:
                seen.add(other)
                queue.append((other, [*way, use]))
    return []


def circles(uses: Iterable[Use]) -> Iterator[str]:
    """The shortest first. No two share a step, so cutting these may bring longer ones to light."""
    graph: Graph = defaultdict(dict)
    for use in uses:
        if module_of(use.user) != module_of(use.used):
            graph[module_of(use.user)].setdefault(module_of(use.used), use)
    while found := [circle for module in graph if (circle := shortest_circle(graph, module))]:
        circle = min(found, key=len)
        for use in circle:
            del graph[module_of(use.user)][module_of(use.used)]
        heading = f"{module_of(circle[0].user)} uses itself by way of others:"
        yield "\n    ".join([heading, *(use.text for use in circle)])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("objects", type=Path, help="the folder that has X.o for each X.c")
    parser.add_argument(
        "--exports",
        type=Path,
        help="the tracer: a call to a name that it interposes is meant for libc or the driver",
    )
    arguments = parser.parse_args()
    foreign = {"malloc", "calloc", "realloc"}  # the command interposes these
    if arguments.exports:
        exports = symbols([arguments.exports], "--dynamic", "--defined-only")
        foreign |= {name for _, name in exports if not name.startswith("vlmtrace_")}

    layers = Layers()
    sources = layers.sources()
    uses = [use for source in sources for use in includes(source)]
    uses += links(layers, sources, arguments.objects, foreign)
    objections = {use: layers.objection(use) for use in sorted(uses)}
    faults = [
        *layers.misplaced(sources),
        *(f"{use.text}: {objection}" for use, objection in objections.items() if objection),
        *circles(use for use in uses if not objections[use]),
    ]
    if faults:
        print(*faults, f"layers: {len(faults)} against {os.path.relpath(RULES)}", sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
