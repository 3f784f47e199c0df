"""`report --torch-snapshot`, as PyTorch's reader takes it."""

import pickle
import pickletools

import pytest

from tests.support import driver
from tests.support.driver import MIB
from tests.support.launch import call
from tests.views import torch_viewer
from tests.views.jobs import MARKUP, render, weights
from tests.views.readers import pytorch_reader


@pytest.fixture
def load(tmp_path):
    def load(*records):
        load.said = render("--torch-snapshot", tmp_path / "snapshot", *records)
        return pickle.loads((tmp_path / "snapshot").read_bytes())

    return load


def held(snapshot):
    return sorted((segment["device"], segment["total_size"] // MIB) for segment in snapshot["segments"])


def test_pytorch_reads_it(load, records):
    reader, snapshot = pytorch_reader(), load(records.ranks[0])
    assert "total_allocated: 40.0MiB" in reader.segsum(snapshot)
    story = reader.trace(snapshot)
    assert (story.count("cudaMalloc"), story.count("cudaFree")) == (3, 2)
    assert "raise OutOfMemoryError # 900.0MiB requested, 472.0MiB free" in story
    stack, size = reader.memory(snapshot, format_flamegraph=str).rsplit(maxsplit=1)
    assert (stack.index("small_job") < stack.index("weights"), int(size)) == (True, 40 * MIB)
    assert "Active Memory Timeline" in reader.trace_plot(snapshot)


@pytest.mark.unsanitized
def test_pytorchs_viewer_shows_it_in_a_browser(browser, load, records, tmp_path):
    load(records.ranks[0])
    timeline, history, segments = torch_viewer.look(browser, tmp_path / "snapshot").values()
    assert (timeline[0] >= 3, segments[0] >= 3, "140M" in timeline[1], "140M" in segments[1]) == 4 * (True,)
    assert ("40.0MiB" in timeline[1], ":weights" in timeline[1], "run of 2" in timeline[1]) == (True, True, True)
    assert "OOM (requested 900.0MiB" in history[1]


def test_it_has_only_the_opcodes_that_the_browsers_viewer_knows(load, records, tmp_path):
    load(records.whole, records.markup)
    known = "PROTO STOP MARK EMPTY_DICT SETITEMS EMPTY_LIST APPEND BINUNICODE BININT BININT1 LONG1 MEMOIZE BINGET"
    used = {opcode.name for opcode, _, _ in pickletools.genops((tmp_path / "snapshot").read_bytes())}
    assert used - {"LONG_BINGET"} == set(known.split())


@pytest.mark.parametrize(("name", "kept"), [("whole", 3001), ("latest", 100)])
def test_undoing_its_events_gives_every_level_and_no_overlap(load, records, name, kept):
    snapshot = load(getattr(records, name))
    blocks = {segment["address"]: segment["total_size"] for segment in snapshot["segments"]}
    totals = []
    for entry in reversed(snapshot["device_traces"][0]):
        if entry["action"] in ("alloc", "free_completed"):
            totals.append(sum(blocks.values()))
            starts = sorted(blocks)
            assert all(one + blocks[one] <= other < 2**53 for one, other in zip(starts, starts[1:], strict=False))  # noqa: RUF007
        if entry["action"] == "alloc":
            assert blocks.pop(entry["addr"]) == entry["size"]
        elif entry["action"] == "free_completed":
            blocks[entry["addr"]] = entry["size"]
    assert totals[::-1] == records.totals[-kept:]


def test_each_rank_is_a_device(load, records):
    snapshot = load(*reversed(records.ranks))
    assert (held(snapshot), len(snapshot["device_traces"])) == ([(0, 40), (1, 50)], 2)
    assert f"device 1 in PyTorch's viewer is cuda:0 of rank 1, pid {records.pids[1]}" in load.said


def on_the_second_device():
    driver.start(1)
    weights(2)


def test_a_lone_record_keeps_its_device_numbers(load, tmp_path):
    call(on_the_second_device, sim="l4:1GiB,l4:1GiB", report=tmp_path / "record")
    snapshot = load(tmp_path / "record")
    assert (held(snapshot), [len(trace) for trace in snapshot["device_traces"]]) == ([(1, 2)], [0, 2])


def test_a_snapshot_without_events_has_what_was_held(load, records):
    assert held(load(records.bare_snapshot)) == [(0, 40)]
    assert "has no events" in load.said


def test_markup_stays_text(load, records):
    assert MARKUP in [frame["name"] for frame in load(records.markup)["segments"][0]["frames"]]
