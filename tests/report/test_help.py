"""The command explains itself, and so does its manual page."""

import re

from tests.report.case import ReportTestCase
from tests.support import ROOT, analyze

COMMANDS = ("run", "report", "list", "diff", "top", "pack", "export", "doctor")


class Help(ReportTestCase):
    def test_each_command_has_help_with_an_example(self):
        for command in COMMANDS:
            text = analyze(command, "--help").stdout
            self.assertIn(f"\n  {command} ", analyze("--help").stdout)
            self.assertRegex(text, rf"\nexample: vlmtrace {command}\b")
            self.assertEqual(analyze("help", command).stdout, text)
            self.assertLessEqual(max(map(len, text.splitlines())), 80, command)

    def test_the_manual_page_has_every_command_and_variable(self):
        page = (ROOT / "docs" / "vlmtrace.1").read_text()
        variables = re.findall(r"VLMTRACE_\w+", analyze("run", "--help").stdout)
        for name in (*variables, *(f"\n.B {command}\n" for command in COMMANDS)):
            self.assertIn(name, page)

    def test_a_slip_gets_a_suggestion(self):
        for arguments, meant in (
            (["reprot"], "report"),
            (["report", "--fromat", "json"], "--format"),
            (["report", "--format", "md"], "markdown"),
            (["pack", "--anonymise"], "--anonymize"),
            (["export", "--to", "perfeto"], "perfetto"),
            (["run", "--max-fiel=4M", "true"], "--max-file"),
        ):
            self.assert_refused(arguments, 2, meant)
