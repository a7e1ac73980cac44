"""Our CUDA declarations against NVIDIA's headers, in CUDA_HOME or the usual place."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[2] / "sim"
OURS = SOURCES / "include"
STANDIN_STRUCTS = SOURCES / "standins" / "cudart_structs.h"
TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "include"

NVIDIAS = "#include <cuda.h>\n#include <cuda_runtime_api.h>\n"
PER_THREAD = "#define CUDA_API_PER_THREAD_DEFAULT_STREAM\n"


def toolkit_version():
    header = TOOLKIT / "cuda.h"
    found = header.exists() and re.search(r"#define CUDA_VERSION (\d+)", header.read_text())
    return int(found[1]) if found else 0


def compile_c(source, *options):
    command = [*os.environ.get("CC", "cc").split(), f"-I{OURS}", "-isystem", TOOLKIT, *options]
    result = subprocess.run([*command, "-xc", "-"], input=source, text=True, capture_output=True)
    if result.returncode:
        raise AssertionError(result.stderr)
    return result.stdout


def evaluate(preamble, expressions):
    lines = "".join(f'printf("%lld\\n", (long long)({text}));\n' for text in expressions)
    source = f"{preamble}\n#include <stddef.h>\n#include <stdio.h>\nint main(void) {{\n{lines}}}"
    with tempfile.TemporaryDirectory() as folder:
        compile_c(source, "-o", f"{folder}/probe")
        values = subprocess.check_output([f"{folder}/probe"], text=True).split()
    return dict(zip(expressions, values))


def layout(header):
    """C expressions for the size of each structure in a header, and for each field's place."""
    text = re.sub(r" +struct \{.*?\} (\w+);", r"    T \1;", header.read_text(), flags=re.DOTALL)
    structs = re.findall(r"^typedef struct ?\w* \{(.*?)^\} (\w+);", text, re.DOTALL | re.MULTILINE)
    tagged = re.findall(r"^(struct \w+) \{(.*?)^\};", text, re.DOTALL | re.MULTILINE)
    for name, body in [(name, body) for body, name in structs] + tagged:
        yield f"sizeof({name})"
        for field in re.findall(r"(?<!\w)(?!unused)([A-Za-z]\w*)(?:\[\d+\])?;", body):
            yield f"offsetof({name}, {field})"
            yield f"sizeof((({name} *)0)->{field})"


@unittest.skipUnless(toolkit_version() // 1000 == 13, f"no CUDA 13 headers in {TOOLKIT}")
class Declarations(unittest.TestCase):
    maxDiff = None

    def assert_same_values(self, expressions):
        self.assertGreater(len(expressions), 50)
        ours = evaluate('#include "sim_cuda.h"', expressions)
        self.assertEqual(ours, evaluate(NVIDIAS, expressions))

    def test_constants_have_nvidias_values(self):
        text = (OURS / "sim_cuda_types.h").read_text()
        self.assert_same_values(re.findall(r"^(?:    |#define )(\w+) [=(]", text, re.MULTILINE))

    def test_structures_have_nvidias_layouts(self):
        self.assert_same_values(list(layout(OURS / "sim_cuda_types.h")))

    def test_driver_calls_have_the_signatures_of_their_versions(self):
        table = (SOURCES / "common" / "entry_points.h").read_text()
        rows = re.findall(r"CALL\((\w+), (\d+), (\w+)\)", table)
        self.assertGreater(len(rows), 100)
        text = (OURS / "sim_cuda_driver.h").read_text()
        source = "#define __CUDA_API_VERSION_INTERNAL\n#include <cudaTypedefs.h>\n"
        source += "#define SIM_EXPORT_NAMES\n#define SIM_CUDA_TYPES_H\n"
        source += re.sub(r"CUresult (\w+)\(", r"CUresult our_\1(", text)
        for name, since, export in rows:
            same = f"__builtin_types_compatible_p(PFN_{name}_v{since}, __typeof__(&our_{export}))"
            source += f'_Static_assert({same}, "{export}");\n'
        compile_c(source, "-fsyntax-only")

    def test_runtime_calls_have_nvidias_signatures(self):
        text = (OURS / "sim_cuda_runtime.h").read_text()
        ours = "#define SIM_CUDA_TYPES_H\n" + re.sub(r"\b(cuda\w+)\(", r"our_\1(", text)
        names = set(re.findall(r"our_(\w+)\(", ours)) - {"cudaThreadExit"}  # gone in CUDA 13
        self.assertGreater(len(names), 50)
        for name in names:
            theirs = f"__typeof__({name.removesuffix('_ptsz')})"
            same = f"__builtin_types_compatible_p({theirs}, __typeof__(our_{name}))"
            ours += f'_Static_assert({same}, "{name}");\n'
        compile_c(NVIDIAS + ours, "-fsyntax-only")

    def test_source_names_mean_the_same_exports(self):
        names = re.findall(r"#define (cu\w+) ", (OURS / "sim_cuda.h").read_text())

        def exports(preamble):
            expanded = compile_c(f"{preamble}\nNAMES {' '.join(names)}", "-E", "-P")
            return dict(zip(names, expanded.rpartition("NAMES ")[2].split()))

        self.assertEqual(exports('#include "sim_cuda.h"'), exports(NVIDIAS))
        ours = exports(f'{PER_THREAD}#include "sim_cuda.h"')
        theirs = exports(PER_THREAD + NVIDIAS)
        # The synchronous copies have no per-thread form here.
        self.assertEqual(ours, {n: export.removesuffix("_ptds") for n, export in theirs.items()})


@unittest.skipUnless(toolkit_version() >= 12000, f"no CUDA 12 or 13 headers in {TOOLKIT}")
class StandinStructures(unittest.TestCase):
    maxDiff = None

    def test_fields_are_where_this_toolkit_has_them(self):
        starts_only = ("sizeof(struct cudaFuncAttributes)", "sizeof(struct cudaPointerAttributes)")
        expressions = [text for text in layout(STANDIN_STRUCTS) if text not in starts_only]
        self.assertIn("offsetof(struct cudaDeviceProp, major)", expressions)
        preamble = f'#define CUDART_VERSION {toolkit_version()}\n#include "{STANDIN_STRUCTS}"'
        self.assertEqual(evaluate(preamble, expressions), evaluate(NVIDIAS, expressions))
