"""The table of record types, against the format's own list and its documentation."""

import os
import re
import subprocess

from tests.support import ROOT, TracedTestCase

TABLE = ROOT / "common/format/traits.c"


class Traits(TracedTestCase):
    def compile_with(self, header):
        folder = self.scratch()
        (folder / "vlmtrace_format.h").write_text(header)
        command = [os.environ.get("CC", "cc"), "-fsyntax-only", f"-I{folder}", f"-I{ROOT}", TABLE]
        return subprocess.run(command, capture_output=True, text=True)

    def test_a_type_with_no_row_does_not_compile(self):
        header = (ROOT / "include/vlmtrace_format.h").read_text()
        self.assertEqual(self.compile_with(header).returncode, 0)
        planted = header.replace("VLMT_STATE_END,", "VLMT_STATE_END, VLMT_PLANTED,")
        refused = self.compile_with(planted)
        self.assertNotEqual(refused.returncode, 0)
        self.assertIn("VLMT_PLANTED", refused.stderr)

    def test_the_documented_types_are_those_of_the_table(self):
        page = (ROOT / "docs" / "development" / "format.md").read_text().split("## Records")[1]
        documented = re.findall(r"^\| \d+ \| ([a-z ]+) \|.*\|.*\|$", page, re.MULTILINE)
        self.assertEqual(re.findall(r'X\(\w+, +"([a-z ]+)"', TABLE.read_text()), documented)
