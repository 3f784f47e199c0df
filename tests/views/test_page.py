"""`report --html`, in Chromium."""

import pytest

from tests.support.command import read_record
from tests.support.driver import MIB
from tests.views.jobs import MARKUP, render

pytestmark = pytest.mark.unsanitized


@pytest.fixture
def show(browser, tmp_path):
    """Afterwards the page must have raised no error, and asked for no other file."""
    page, path, trouble = browser.new_page(offline=True), tmp_path / "a page.html", []
    page.set_default_timeout(300_000)
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("request", lambda request: request.url != path.as_uri() and trouble.append(request.url))

    def show(*records):
        render("--html", path, *records)
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-shown]")
        return page

    yield show
    page.close()
    assert trouble == []


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def totals(page):
    return dict(zip(texts(page, "dt"), texts(page, "dd"), strict=True))


def traces(page):
    return {trace["name"]: trace for trace in page.evaluate("document.getElementById('timeline').data")}


def stacked(page):
    """In MiB."""
    unit = {"MiB": 1, "GiB": 1024}[page.text_content("#timeline .ytitle")]
    owners = [trace["y"] for trace in traces(page).values() if "stackgroup" in trace]
    return [unit * sum(levels) for levels in zip(*owners, strict=True)]


def flame(page):
    (trace,) = page.evaluate("document.getElementById('flame').data")
    return dict(zip(trace["labels"], trace["values"], strict=True))


def test_one_record(show, records):
    page = show(records.ranks[0])
    assert totals(page).items() >= {"Peak": "140 MiB", "Held at the end": "40 MiB", "Failures": "1"}.items()
    assert texts(page, "#warnings") == ["Simulated driver"]
    assert f"The run began at {read_record(records.ranks[0])['began']}." in page.inner_text("#ending")

    legend = texts(page, "#timeline .legendtext")
    assert {"the limit, 512 MiB", "pinned on the host"} < set(legend)
    assert sorted(name.rpartition(" ")[2] for name in legend if name.endswith(")")) == ["(plain)", "(pool)", "(vmm)"]
    assert (max(stacked(page)), stacked(page)[-1]) == (140, 40)
    assert traces(page)["failures"]["text"] == [f"1 in rank 0, pid {records.pids[0]}, the largest asked for 900 MiB"]
    assert page.locator("#timeline .point").count() == 1

    holders = {label.rpartition(" in ")[2]: size for label, size in flame(page).items()}
    assert holders.items() >= {"weights, 40 MiB": 40 * MIB, "activations, 100 MiB": 100 * MIB}.items()
    assert not any(word in label for label in [*flame(page), *legend] for word in ("virtual", "ffi", "ctypes"))
    box = page.locator("#flame .slice", has_text="in weights").locator("path")
    narrow = box.bounding_box()["width"]
    box.click()
    page.wait_for_function("document.getElementById('flame').data[0].level")
    assert box.bounding_box()["width"] > 3 * narrow

    assert texts(page, "#unfreed td:first-child") == ["40 MiB", "8 MiB"]
    page.locator("#unfreed summary").first.click()
    assert "in weights" in page.locator("#unfreed pre").first.inner_text()
    assert "asked for 900 MiB" in page.inner_text("#reports")


def test_ranks_merge_and_each_can_be_chosen(show, records):
    page = show(*reversed(records.ranks))
    assert texts(page, "#ranks td:nth-child(2)") == ["140 MiB", "150 MiB"]
    assert totals(page)["Failures"] == "2"
    assert flame(page)["all, 290 MiB"] == 290 * MIB
    assert max(stacked(page)) == 150  # They ran one after the other.
    page.select_option("#rank", "#0")
    page.wait_for_selector("body[data-shown='#0']")
    assert (totals(page)["Peak"], max(stacked(page))) == ("140 MiB", 140)


def test_records_of_two_runs_say_so(show, records):
    assert "2 different runs" not in show(*records.ranks).inner_text("#warnings")
    assert "The records are of 2 different runs" in show(records.ranks[1], records.leak).inner_text("#warnings")


def test_many_ranks_at_once_add_up_and_keep_their_peak(show, records):
    page = show(*8 * [records.whole])
    assert max(stacked(page)) * MIB == 8 * max(records.totals)
    assert len(stacked(page)) <= 4100


@pytest.mark.parametrize(
    ("name", "marks", "line"), [("loan", "loans", "lent by the host"), ("spill", "spills", "spilled to the host")]
)
def test_loans_and_spills_are_marked(show, records, name, marks, line):
    page = show(getattr(records, name))
    assert marks in texts(page, "#timeline .y2tick")
    assert page.locator("#timeline .point").count() >= len(traces(page)[marks]["x"]) > 0
    assert max(traces(page)[line]["y"]) > 0


def test_a_snapshot_without_a_timeline_says_so(show, records):
    page = show(records.bare_snapshot)
    assert "No timeline" in page.inner_text("#timeline-hint")
    assert (page.inner_text("#flame-title"), flame(page)["all, 40 MiB"]) == ("Holders at the end", 40 * MIB)


def test_what_ended_with_its_context_was_never_freed(show, records):
    page = show(records.leak)
    assert (totals(page)["Held at the end"], texts(page, "#unfreed td")[:2]) == ("0 bytes", ["30 MiB", "3"])
    assert ["in weights" in line for line in texts(page, "#unfreed pre")] == [True]


def test_a_cut_record_says_so(show, records, tmp_path):
    (tmp_path / "cut").write_bytes(records.ranks[0].read_bytes()[:100])
    assert "cut short" in show(tmp_path / "cut").inner_text("#warnings")


def test_markup_stays_text(show, records):
    page = show(records.markup)
    for selector in ("#command", "#unfreed", "#reports", "#flame"):
        assert MARKUP in page.text_content(selector)
    assert page.locator("img, #flame svg a, #unfreed a").count() == 0
    assert page.evaluate("window.broken") is None
