"""Reads the project's Markdown: its headings, links and blocks of code."""

import re
from typing import NamedTuple

from harness import ROOT

_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_HEADING = re.compile(r"^#+ (.*)$", re.MULTILINE)


class Example(NamedTuple):
    """A shell command with the output that is shown for it, or a block of another language."""

    language: str
    code: str
    output: str = ""


def pages():
    """As paths from the top of the repository."""
    patterns = ("*.md", "docs/*.md", "client/python/README.md", "tests/**/README.md")
    found = [path for pattern in patterns for path in ROOT.glob(pattern)]
    return sorted(str(path.relative_to(ROOT)) for path in found)


def _prose(text):
    """With blanks in place of the blocks of code, so that positions stay."""
    return _FENCE.sub(lambda block: " " * len(block[0]), text)


def _anchor(heading):
    """As GitHub makes it."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def anchors(path):
    return {_anchor(heading) for heading in _HEADING.findall(_prose(path.read_text()))}


def links(page):
    """Less those to other sites."""
    prose = re.sub(r"`[^`\n]*`", "", _prose((ROOT / page).read_text()))
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose) if "://" not in link]


def _examples_in(language, block):
    if language == "console":
        command, _, output = block.partition("\n")
        return [Example("sh", command[len("$ ") :], output)]
    if language in ("sh", "bat"):
        lines = re.sub(r"\\\n *", "", block).splitlines()
        return [Example(language, re.sub(r" +# .*", "", line)) for line in lines]
    return [] if language == "text" else [Example(language, block)]


def examples(page):
    """A list for each section that has any, by "PAGE#ANCHOR". A `text` block is no example."""
    text = (ROOT / page).read_text()
    sections = {}
    for block in _FENCE.finditer(text):
        heading = _HEADING.findall(_prose(text)[: block.start()])[-1]
        for example in _examples_in(*block.groups()):
            sections.setdefault(f"{page}#{_anchor(heading)}", []).append(example)
    return sections
