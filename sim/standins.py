"""Builds stand-ins for an engine's CUDA libraries, and the settings that make it load them.

A stand-in for libNAME.so.N is standins/NAME.c, plus the simulator's part if it has one, plus a
function that does nothing for every other export of the real library.
"""

import os
import re
import subprocess
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

Environment = dict[str, Path | None]  # None removes the variable

SIM_SOURCES = Path(__file__).parent
SOURCES = SIM_SOURCES / "standins"
SIMULATED = {"cuda": ["driver/*.c", "common/*.c"], "cudart": ["runtime/*.c"]}
CUDART_VERSIONS = {"12": 12090, "13": 13000}


def _compile(*arguments: str | Path) -> None:
    flags = ["-std=c11", "-D_GNU_SOURCE", "-fPIC", "-fno-strict-aliasing", "-pthread"]
    includes = [f"-I{SIM_SOURCES / 'include'}", f"-I{SOURCES}"]
    compiler = os.environ.get("CC", "cc").split()
    subprocess.run([*compiler, *flags, *includes, *arguments], check=True)


def _functions(binary: Path, *options: str) -> dict[str, str]:
    """The C functions that a binary defines, each with its symbol version or ''."""
    listing = subprocess.check_output(["nm", "--defined-only", *options, binary], text=True)
    return dict(re.findall(r" [TW] (?!_Z|_init|_fini)(\w+)(?:@+(\S+))?$", listing, re.MULTILINE))


def _build(folder: Path, soname: str, exports: dict[str, str]) -> None:
    name = soname.removeprefix("lib").partition(".")[0]
    sources = [path for part in SIMULATED.get(name, []) for path in SIM_SOURCES.glob(part)]
    sources += SOURCES.glob(f"{name}.c")
    written, rest, script = (folder / "objects" / f"{soname}.{end}" for end in ("o", "c", "map"))
    version = f"-DCUDART_VERSION={CUDART_VERSIONS.get(soname.rpartition('.')[2], 13000)}"
    _compile("-O1", "-r", "-nostdlib", version, "-o", written, *sources)

    defined = _functions(written)
    lines = ['#include "standin.h"']
    lines += [f"int {f}(void);" if f in defined else f"DO_NOTHING({f})" for f in exports]
    if name == "cuda":
        lines.append("void *sim_other_entry_point(const char *name) {")
        lines += [f'if (strcmp(name, "{f}") == 0) return (void *){f};' for f in exports]
        lines.append("return NULL; }")
    rest.write_text("\n".join(lines) + "\n")

    symbol_version = max(exports.values(), default="")
    script.write_text(f"{symbol_version} {{ global: cu*; __cuda*; {name}*; local: *; }};\n")
    linking = f"-Wl,-Bsymbolic,-z,defs,-z,nodelete,-soname,{soname},--version-script={script}"
    _compile("-shared", linking, "-o", folder / soname, written, rest, "-ldl")


def _recipe(inputs: Iterable[Path]) -> str:
    sources = [Path(__file__), *SIM_SOURCES.rglob("*.[ch]")]
    return "".join(f"{path} {path.stat().st_mtime_ns}\n" for path in sorted([*sources, *inputs]))


def build(
    folder: Path, real_libraries: Iterable[Path], nvml: Path, cuda_header: Path | None = None
) -> Environment:
    """Builds into `folder` if it is out of date, and returns the environment for an engine.

    `nvml` is the simulator's own NVML library.
    The driver gains the functions that `cuda_header` (NVIDIA's cuda.h) names, if it is given.
    """
    (folder / "objects").mkdir(parents=True, exist_ok=True)
    real_libraries = list(real_libraries)
    audit, stamp = folder / "objects" / "redirect.so", folder / "objects" / "recipe.txt"
    environment: Environment = {"LD_AUDIT": audit, "SIM_LIBRARIES": folder, "LD_LIBRARY_PATH": None}
    recipe = _recipe([*real_libraries, *filter(None, [cuda_header])]) + f"{nvml}\n"
    if stamp.exists() and stamp.read_text() == recipe:
        return environment
    stamp.unlink(missing_ok=True)

    driver_names = re.findall(r"\bcu[A-Z]\w+", cuda_header.read_text()) if cuda_header else []
    libraries = {path.name: _functions(path, "--dynamic") for path in real_libraries}
    libraries["libcuda.so.1"] = dict.fromkeys(driver_names, "")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda item: _build(folder, *item), libraries.items()))

    links = {"libcuda.so": Path("libcuda.so.1"), "libnvidia-ml.so.1": nvml}
    for link, target in links.items():
        (folder / link).unlink(missing_ok=True)
        (folder / link).symlink_to(target)
    _compile("-O1", "-shared", "-o", audit, SOURCES / "redirect.c")
    stamp.write_text(recipe)
    return environment
