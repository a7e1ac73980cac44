"""The command explains itself, and so does its manual page."""

import re
import shutil
import subprocess

from tests.report.case import ReportTestCase
from tests.support import ANALYZER, BUILD, analyze


def commands():
    return re.findall(r"(?m)^  (\w+) ", analyze("--help").stdout)


def options_in(text):
    return re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)", text)


class Help(ReportTestCase):
    def test_each_command_has_help_with_an_example(self):
        released = {"run", "report", "list", "diff", "top", "pack", "export", "doctor"}
        self.assertLessEqual(released, set(commands()))
        for command in commands():
            text = analyze(command, "--help").stdout
            self.assertRegex(text, rf"\nexample: vlmtrace {command}\b")
            self.assertEqual(analyze("help", command).stdout, text)
            self.assertLessEqual(max(map(len, text.splitlines())), 80, command)

    def test_the_manual_page_has_every_command_option_and_variable(self):
        page = (BUILD / "vlmtrace.1").read_text().replace("\\-", "-")
        sections = page.split("\n.SS vlmtrace ")[1:]
        self.assertEqual([section.split()[0] for section in sections], commands())
        for command, section in zip(commands(), sections, strict=True):
            text = analyze(command, "--help").stdout
            self.assertEqual(re.findall(r"(--[\w-]+)\\fR", section), options_in(text))
            for variable in re.findall(r"VLMTRACE_\w+", text):
                self.assertIn(variable, section)

    def test_the_manual_page_is_sound_roff(self):
        if not shutil.which("groff"):
            self.skipTest("groff is not installed")
        command = ["groff", "-man", "-ww", "-z", BUILD / "vlmtrace.1"]
        self.assertEqual(subprocess.run(command, capture_output=True, check=True).stderr, b"")

    def test_each_option_in_the_help_is_taken(self):
        for command in commands():
            for option in options_in(analyze(command, "--help").stdout):
                result = analyze(command, option, "--help", "--help")
                self.assertNotIn("is not an option", result.stderr)

    def test_output_that_cannot_be_written_is_an_error(self):
        folder = self.play("take(1)", status=0).folder
        for arguments in (["--version"], ["top", "--help"], ["list", folder], ["top", folder]):
            run = self.run_untraced(
                "sh", "-c", '"$@" >/dev/full', "sh", ANALYZER, *arguments, status=1
            )
            self.assertIn("cannot write to the standard output", run.stderr)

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
