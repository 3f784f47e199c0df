"""Finds the examples and the links in the manual."""

import re
from dataclasses import dataclass

from tests.support.paths import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
LANGUAGES = {"sh": "sh", "bash": "sh", "shell": "sh", "python": "python", "py": "python"}

_BLOCK = re.compile(
    r"(?:^ *<!-- (?:(?P<exempt>not run: \S.*)|exits with (?P<status>\d+) )-->\n+)?"
    r"^(?P<indent> *)```(?P<language>\w*).*\n(?P<text>(?:.*\n)*?) *```$"
    r"(?:\n+```text\n(?P<output>(?:.*\n)*?)```$)?",
    re.MULTILINE,
)
# What differs from run to run, or between machines: times, pids, sites' names, line numbers and Python's version.
_VARYING = re.compile(
    r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d|[\d.]+ s\b|(?:Process|pid) \d+|@[0-9a-f]{12}|(?<=\.py:)\d+|Python 3[\d.]+"
)
_SIMULATED = re.compile(r"(?m)^vramguard: using the simulated driver.*\n")


def _steady(output):
    return "\n".join(" ".join(line.split()) for line in _VARYING.sub("#", _SIMULATED.sub("", output)).splitlines())


@dataclass(frozen=True)
class Example:
    line: int
    language: str
    text: str
    status: int = 0
    output: str | None = None

    def shows(self, printed):
        """Whether the page's output, if it has one, is what was printed. `...` stands for any text."""
        if self.output is None:
            return True
        pattern = ".*".join(map(re.escape, _steady(self.output).split("...")))
        return re.fullmatch(pattern, _steady(printed), re.DOTALL) is not None


def examples_in(page):
    """Every shell and Python block, but those after a line `<!-- not run: REASON -->`."""
    text = page.read_text()
    return [
        Example(
            text.count("\n", 0, block.start()) + 1,
            LANGUAGES[block["language"]],
            re.sub(f"(?m)^{block['indent']}", "", block["text"]),
            int(block["status"] or 0),
            block["output"],
        )
        for block in _BLOCK.finditer(text)
        if block["language"] in LANGUAGES and not block["exempt"]
    ]


def _prose(page):
    return _BLOCK.sub("", page.read_text())


def anchors_in(page):
    headings = re.findall(r"(?m)^#+ (.*)", _prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def broken_links_in(page):
    """The links to files and headings of the repository that are not there."""
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", _prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_in(target)):
            broken.append(link)
    return broken
