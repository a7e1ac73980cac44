"""The tracer's own declarations of CUDA agree with the toolkit's headers."""

import os
import re
import subprocess
import unittest
from collections import defaultdict
from pathlib import Path

from tests.support import ROOT

HEADERS = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include")
TABLE = (ROOT / "interpose" / "cuda" / "hook_table.h").read_text()
NEWEST = int(re.search(r"HOOK_NEWEST_VERSION (\d+)", TABLE)[1])


def toolkit_version():
    header = HEADERS / "cuda.h"
    found = header.exists() and re.search(r"#define CUDA_VERSION (\d+)", header.read_text())
    return int(found[1]) if found else 0


@unittest.skipIf(toolkit_version() < 13000, "there is no CUDA 13 toolkit; set CUDA_HOME")
class Declarations(unittest.TestCase):
    def test_signatures_constants_and_structures(self):
        command = [os.environ.get("CXX", "c++"), "-std=c++17", "-fsyntax-only", f"-I{ROOT}"]
        for base, version in re.findall(r"DRIVER(?:_P)?\((cu\w+), \w*, (\d+),", TABLE):
            if int(version) > toolkit_version():
                command += [f"-DPFN_{base}_v{version}{twin}=too_new" for twin in ("", "_ptsz")]
        command += ["-isystem", HEADERS, Path(__file__).with_name("declarations.cpp")]
        result = subprocess.run(command, capture_output=True, text=True)
        self.assertEqual(result.returncode, 0, result.stderr)

    def test_no_later_variant_would_be_given_an_earlier_ones_wrapper(self):
        ours, theirs = defaultdict(set), defaultdict(set)
        for base, version in re.findall(r"DRIVER(?:_P)?\((cu\w+), \w*, (\d+),", TABLE):
            ours[base].add((int(version), ""))
        for base, version in re.findall(r"DRIVER_P\((cu\w+), \w*, (\d+),", TABLE):
            ours[base].add((int(version), "_ptsz"))
        typedefs = (HEADERS / "cudaTypedefs.h").read_text()
        for base, version, twin in re.findall(r"\*PFN_(cu\w+?)_v(\d{4,})(_ptsz|)\)", typedefs):
            if ours.get(base) and min(ours[base])[0] <= int(version) <= NEWEST:
                theirs[base].add((int(version), twin))
        self.assertIn("cuMemAlloc", ours)
        known = {base: {row for row in ours[base] if row[0] <= toolkit_version()} for base in ours}
        self.assertEqual({base: rows for base, rows in known.items() if rows}, theirs)

    def test_the_toolkit_has_every_row(self):
        if toolkit_version() < NEWEST:
            self.skipTest(f"rows after CUDA {toolkit_version()} were not checked; set CUDA_HOME")
        typedefs = (HEADERS / "cudaTypedefs.h").read_text()
        for base, version in re.findall(r"DRIVER(?:_P)?\((cu\w+), \w*, (\d+),", TABLE):
            self.assertIn(f"PFN_{base}_v{version})", typedefs)
