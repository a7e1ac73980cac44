"""Reads the project's Markdown pages."""

import re

CODE_BLOCK = re.compile(r"(?ms)^ *```.*?^ *```")


def prose_of(page):
    return CODE_BLOCK.sub("", page.read_text())


def commands_in(page):
    """The lines of its shell blocks that start vlmtrace, without their comments."""
    text = "\n".join(re.findall(r"(?s)```sh\n(.*?)```", page.read_text()))
    return re.findall(r"(?m)^((?:vlmtrace|LD_PRELOAD=).*?) *(?:#.*)?$", text)


def links_in(page):
    """The path and the anchor of each relative link. Either may be empty."""
    targets = re.findall(r"\]\(([^)\s]+)\)", prose_of(page))
    return [target.partition("#")[::2] for target in targets if "://" not in target]


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
