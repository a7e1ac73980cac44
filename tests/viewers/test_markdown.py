"""The Markdown report, through GitHub's own parser."""

import html
import re
import subprocess

from tests.share.case import TWO_RANKS, ShareTestCase

OUR_TAGS = "p strong code pre ul ol li h3 table thead tbody tr th td"


class Markdown(ShareTestCase):
    def rendered(self, folder):
        extensions = ["-e", "table", "-e", "autolink", "-e", "strikethrough"]
        path = self.written("report.md", "report", folder, "--keep-names")  # so that links remain
        return subprocess.check_output(["cmark-gfm", "--unsafe", *extensions, path], text=True)

    def test_the_breakdown_is_a_table(self):
        page = self.rendered(self.recorded(TWO_RANKS))
        self.assertRegex(page, r"<td>KV cache</td>\s*<td[^>]*>7.9 GiB</td>")

    def test_hostile_names_stay_text(self):
        page = self.rendered(self.hostile())
        self.assertLessEqual(set(re.findall(r"<([\w!]+)", page)), set(OUR_TAGS.split()))
        self.assertIn("</script><img src=x onerror=alert(1)>", html.unescape(page))
        prose = re.sub(r"(?s)<code.*?</code>", "", page)
        self.assertNotRegex(prose, r"@someone|#1\b")  # GitHub would notify and link
