"""Takes docs/report.png anew, from the recording that the README quotes.

usage: python3 -m tests.viewers.picture
"""

import contextlib
import tempfile
from pathlib import Path

from tests.engines.examples.page import output_of
from tests.support import ROOT
from tests.viewers.browser import Browser

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.closing(Browser()) as browser:
        page = Path(scratch) / "report.html"
        output_of("report", "vllm/0.10.2-l40s-video", options=("-o", page))
        browser.open(page.as_uri(), width=1100)
        height = browser.value("document.querySelector('.ranks').getBoundingClientRect().bottom")
        browser.screenshot(ROOT / "docs" / "report.png", round(height) + 16)
