"""Runs the manual's `sh` and `python` blocks on the simulated driver, those of a page in order and in one folder.

A `text` block straight after one must be what it prints. A block that cannot run here has the line
`<!-- not run: REASON -->` before it, and one that is meant to fail has `<!-- exits with STATUS -->`.
"""

import pytest

from tests.manual.desk import Desk
from tests.manual.pages import PAGES, Example, broken_links_in, examples_in
from tests.support import rates
from tests.support.command import read_record
from tests.support.paths import ROOT

pytestmark = pytest.mark.unsanitized

# What a page's examples must leave behind, beyond their exit status.
RECORDS = {
    "clusters.md": ["records/4242/0.vg", "records/4242/1.vg", "run-0.vg", "run-1.vg"],
    "reports.md": ["run.vg", "rank-0.vg", "rank-1.vg"],
    "python.md": ["after-step.vg"],
}


@pytest.mark.parametrize("page", [page for page in PAGES if examples_in(page)], ids=lambda page: page.name)
def test_page(page, tmp_path, cache_folder):
    rates.write(cache_folder, ("eager", 1_000_000, 1 << 30, "newton-3ba5c4223528"))  # The scene in newton.md.
    desk = Desk(tmp_path)
    for example in examples_in(page):
        if trouble := desk.run(example):
            pytest.fail(
                f"{page.relative_to(ROOT)}:{example.line} {trouble}\n"
                "If it needs a GPU, installs, or never ends, put <!-- not run: REASON --> on the line before it.",
                pytrace=False,
            )
    for name in RECORDS.get(page.name, []):
        assert read_record(desk.folder / name)["sites"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    assert broken_links_in(page) == []


def test_a_broken_link_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `b`, c\n[good](#a-b-c) [good](page.md) [bad](#d) [bad](gone.md)\n```sh\n# d\n```\n")
    assert broken_links_in(page) == ["#d", "gone.md"]


def test_which_blocks_are_examples(tmp_path):
    page = tmp_path / "page.md"
    blocks = [
        "```sh\nfirst\n```",
        "<!-- not run: installs -->\n```sh\nmarked\n```",
        "```\noutput\n```",
        "```cpp\ncode\n```",
        "<!-- not run: -->\n```bash\nno reason\n```",
        "- In a list:\n  ```python\n  if so:\n      last\n  ```",
        "<!-- exits with 3 -->\n```sh\nfails\n```\n\n```text\nwhy\n```",
    ]
    page.write_text("\n\n".join(blocks) + "\n")
    assert examples_in(page) == [
        Example(1, "sh", "first\n"),
        Example(19, "sh", "no reason\n"),
        Example(24, "python", "if so:\n    last\n"),
        Example(29, "sh", "fails\n", 3, "why\n"),
    ]


@pytest.mark.parametrize(
    ("shown", "is_right"),
    [
        ("one\ntwo in 9.5 s\n1 GiB\n", True),
        ("one\n...\n1 GiB\n", True),
        ("one\n...\n2 GiB\n", False),
        ("one\n1 GiB\n", False),
        ("one\n", False),
    ],
)
def test_output_is_compared(tmp_path, shown, is_right):
    example = Example(1, "sh", "echo one; echo two in 0.1 s; echo 1 GiB", output=shown)
    assert (Desk(tmp_path).run(example) is None) == is_right


@pytest.mark.parametrize(
    ("language", "text", "start"),
    [
        ("sh", "vramguard free --jsno | cat\nvramguard free", "exited with 2"),
        ("sh", "VRAMGUARD_LIMTI=1GiB vramguard free", "has a wrong setting"),
        ("sh", "pip --version", "exited with 127"),
        ("python", "from vramguard import usgae", "exited with 1"),
    ],
)
def test_a_wrong_example_is_noticed(tmp_path, language, text, start):
    assert Desk(tmp_path).run(Example(1, language, text)).startswith(start)
