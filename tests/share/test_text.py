"""The text report on a terminal, and the Markdown one."""

import contextlib
import os
import pty
import re
import subprocess
import unicodedata

from tests.share.case import TWO_RANKS, VARIED, ShareTestCase
from tests.support import ANALYZER

COLOUR = re.compile(r"\x1b\[[\d;]*m")


def on_a_terminal(*arguments, **env):
    ours, theirs = pty.openpty()
    env = {"TERM": "xterm", "TMPDIR": os.environ["TMPDIR"], **env}
    with subprocess.Popen([ANALYZER, *arguments], stdout=theirs, env=env):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as screen:
            while more := screen.read(4096):
                shown += more
    return shown.decode().replace("\r\n", "\n")


class Text(ShareTestCase):
    def test_it_fits_80_columns(self):
        for folder in (*map(self.recorded, VARIED), self.hostile()):
            for command in (["report"], ["top"], ["diff", folder]):
                lines = self.output(*command, folder).splitlines()
                self.assertEqual([line for line in lines if len(line) > 80], [], command)

    def test_colour_is_for_a_terminal_and_changes_no_word(self):
        folder = self.recorded(TWO_RANKS)
        plain, coloured = self.text(folder), on_a_terminal("report", folder)
        self.assertNotIn("\x1b", plain)
        self.assertRegex(coloured, COLOUR)
        self.assertEqual(COLOUR.sub("", coloured), plain)
        self.assertEqual(on_a_terminal("report", folder, NO_COLOR="1"), plain)
        self.assertEqual(on_a_terminal("report", folder, TERM="dumb"), plain)

    def test_the_timeline_shows_a_peak_of_one_event(self):
        script = """
            import time
            take(1000)
            for step in range(200):
                time.sleep(0.002)
                give_back(take(18500 if step == 100 else 1))
        """
        text = self.text(self.play(script, status=0).folder)
        top_row = text.split("over time\n")[1].splitlines()[0]
        self.assertIn(top_row.count("#"), range(1, 20), text)

    def test_no_output_holds_a_control_character(self):
        folder = self.hostile()
        exports = [["export", "--to", kind] for kind in ("perfetto", "pytorch", "folded")]
        for command in (["report"], ["report", "--format", "markdown"], ["top"], *exports):
            shown = set(self.output(*command, folder)) - {"\n"}
            self.assertEqual([c for c in shown if unicodedata.category(c)[0] == "C"], [], command)


class Markdown(ShareTestCase):
    def test_it_answers_what_maintainers_ask(self):
        folder = self.recorded("engines/vllm/recorded/0.10.2-neighbour")
        text = self.written("report.md", "report", folder).read_text()
        for answer in (
            "vllm serve model",
            "torch 2.8.0",
            "Python 3.11",
            "GPU 0 (Simulated GPU",
            "(requested on the command line)",
        ):
            self.assertIn(answer, text)
        self.assertRegex(text, r"Other processes:\*\*.*pid \d+")
