"""The manual names only what exists, and leaves out no option."""

import re

from tests.support import ROOT, TracedTestCase, analyze
from tests.tooling.pages import anchors_of, commands_in, links_in

FOLDERS = "analyzer|common|docs|include|interpose|python|scripts|sim|tests"
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("common/**/*.md")]
TARBALL_README = ROOT / "scripts" / "dist" / "tarball.md"
# -I may be glued to a path. NAME stands for any name.
PATH = re.compile(rf"(?:(?<![\w/.-])|(?<=-I))(?:{FOLDERS})/[\w./*-]*")
SOURCES = {".c", ".h", ".py", ".mk", ".sh", ".conf", ".rules", ".suppressions"}


def broken_links(page, folder):
    broken = []
    for path, anchor in links_in(page):
        target = folder / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{path}#{anchor}" if anchor else path)
    return broken


def missing_paths(text):
    paths = [path.rstrip("./") for path in PATH.findall(text)]
    return [path for path in paths if not any(ROOT.glob(path.replace("NAME", "*")))]


class Manual(TracedTestCase):
    def assert_none(self, complaints):
        self.assertEqual({str(where): found for where, found in complaints.items() if found}, {})

    def test_every_link_leads_to_a_file_and_a_heading(self):
        self.assert_none({page: broken_links(page, page.parent) for page in PAGES})
        self.assertEqual(broken_links(TARBALL_README, ROOT), [])

    def test_every_path_exists(self):
        self.assert_none({page: missing_paths(page.read_text()) for page in PAGES})

    def test_every_page_that_the_code_names_exists(self):
        files = [path for name in FOLDERS.split("|") for path in (ROOT / name).rglob("*")]
        named = {
            path: " ".join(re.findall(r"(?<![\w/])docs/[\w/-]+\.md", path.read_text()))
            for path in files
            if path.suffix in SOURCES
        }
        self.assertTrue(any(named.values()))
        self.assert_none({path: missing_paths(pages) for path, pages in named.items()})

    def test_every_page_is_in_the_table_of_the_readme_or_of_contributing(self):
        fronts = ROOT / "README.md", ROOT / "CONTRIBUTING.md"
        linked = {ROOT / path for page in fronts for path, _ in links_in(page)}
        self.assertEqual(set(PAGES) - linked - {ROOT / "README.md"}, set())

    def test_every_option_is_in_the_reference(self):
        reference = ROOT / "docs" / "reference"
        sections = dict(
            re.findall(r"(?ms)^## (\w+)$(.*?)(?=^## |\Z)", (reference / "commands.md").read_text())
        )
        sections["run"] += (reference / "settings.md").read_text()
        commands = re.findall(r"(?m)^  (\w+)  ", analyze("--help").stdout)
        self.assertEqual(set(commands), set(sections))
        for command in commands:
            options = re.findall(r"(?m)^  (--?[\w-]+)", analyze(command, "--help").stdout)
            self.assertTrue(options)
            shown = re.findall(r"--?[\w-]+", sections[command])
            self.assertEqual(set(options) - set(shown), set(), command)

    def test_the_readmes_commands_are_among_those_that_run_on_vllm(self):
        shown = commands_in(ROOT / "README.md")
        self.assertTrue(shown)
        self.assertLessEqual(set(shown), set(commands_in(ROOT / "docs" / "get-started.md")))

    def test_planted_mistakes_are_found(self):
        page = self.scratch() / "page.md"
        page.write_text("# A `b`, c\n[1](#a-b-c) [2](page.md#d) [3](gone.md) [4](https://a.b/c)")
        self.assertEqual(broken_links(page, page.parent), ["page.md#d", "gone.md"])
        text = "`tests/run.py`, tests/NAME/case.py, build/sim/x, -Isim/gone and `common/gone.c`."
        self.assertEqual(missing_paths(text), ["sim/gone", "common/gone.c"])
