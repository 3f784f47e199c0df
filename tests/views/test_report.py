"""The timeline's figures, several records as text, and the files that `report` writes."""

import ctypes
import os
import pickle
import random
import select
import shutil
import signal
import stat
import subprocess
import time

import pytest

from tests.support import driver
from tests.support import memory_kinds as kinds
from tests.support.command import read_record, vramguard
from tests.support.driver import MIB
from tests.support.launch import call, run
from tests.support.paths import COMMAND
from tests.views.jobs import MARKUP, SIM, render, take_snapshot, with_graphs

FLAGS = ["--html", "--trace", "--torch-snapshot"]
RING = 4 * MIB + 622656


def in_shell(line, *words):
    return run("bash", "-c", line, COMMAND, *words, shim=False)


def every_output(folder):
    return [word for flag in FLAGS for word in (flag, folder / flag[2:])]


def held_in_snapshot(record, folder):
    """With the warnings."""
    warnings = render("--torch-snapshot", folder / "out", record)
    return sum(segment["total_size"] for segment in pickle.loads((folder / "out").read_bytes())["segments"]), warnings


def test_the_summary_has_the_peak_and_its_owners(records):
    text = vramguard("report", records.ranks[0]).stdout
    peak = next(line for line in text.splitlines() if line.startswith("Its peak was 140 MiB, "))
    assert peak.index("100 MiB") < peak.index("(pool)") < peak.index(", 40 MiB") < peak.index("(plain)")
    assert "It held 40 MiB at the end." in text


def test_several_start_with_a_table_in_order_of_rank(records):
    rows = vramguard("report", *reversed(records.ranks)).stdout.splitlines()[1:3]
    assert [" ".join(row.partition(" UTC ")[2].split()) for row in rows] == [
        f"{140 + 10 * rank} MiB {40 + 10 * rank} MiB 1 0 rank {rank}, pid {pid} (simulated)"
        for rank, pid in enumerate(records.pids)
    ]


def at_many_lines():
    driver.start()
    scope = {"take": driver.cuda().cuMemAlloc_v2, "address": ctypes.byref(ctypes.c_uint64())}
    exec(compile("def layer():" + 3 * f"\n  take(address, {MIB})", "/env/site-packages/model.py", "exec"), scope)
    exec(compile(60 * "layer()\n", "/home/train.py", "exec"), scope)
    kinds.fits(kinds.plain, 2048 * MIB)


@pytest.mark.parametrize("others", [0, 39])
def test_the_summary_fits_one_screen_and_full_has_the_rest(records, others, tmp_path):
    call(at_many_lines, sim=SIM, report=tmp_path / "run")
    files = [*others * [records.leak], tmp_path / "run"]
    text, full = (vramguard("report", *flags, *files).stdout for flags in ([], ["--full"]))
    assert len(text.splitlines()) <= 40
    assert ("asked for 2 GiB" in text, "Held at the peak:" in text, "and 32 more." in text) == (True, True, others > 0)
    assert all(f"3 MiB at /home/train.py:{line} in" in full for line in range(1, 61))
    assert (full.count("\nThe run began at "), "in at_many_lines" in full) == (others + 1, True)


@pytest.mark.parametrize("name", ["whole", "latest", "killed"])
def test_the_peak_and_its_holders_are_exact_whatever_events_are_kept(records, name):
    record = read_record(getattr(records, name))
    peak = records.killed_peak if name == "killed" else max(records.totals)
    assert record["timeline"]["peak_bytes"] == peak == sum(site["bytes_at_process_peak"] for site in record["sites"])
    assert record["timeline"]["events_kept"] == {"whole": 3001, "latest": 100, "killed": 501}[name]


def test_a_snapshot_stops_where_it_was_taken(records):
    timed, bare = read_record(records.snapshot), read_record(records.bare_snapshot)
    assert (timed["timeline"]["peak_bytes"], timed["timeline"]["events"], bare["timeline"]) == (140 * MIB, 7, None)
    assert [sum(site["live_bytes"] for site in one["sites"]) for one in (timed, bare)] == [48 * MIB, 48 * MIB]
    assert "This is a snapshot" in vramguard("report", records.snapshot).stdout


def graphs_and_a_snapshot(path):
    with_graphs()
    take_snapshot(path)
    kinds.fits(kinds.plain, 2048 * MIB)


def test_graphs_share_their_reserve(tmp_path):
    call(graphs_and_a_snapshot, str(tmp_path / "timed"), sim=SIM, report=tmp_path / "run")
    call(graphs_and_a_snapshot, str(tmp_path / "bare"), sim=SIM)
    assert read_record(tmp_path / "run")["timeline"]["peak_bytes"] == 192 * MIB
    for name in ("run", "timed", "bare"):
        assert "It held 192 MiB at the end." in vramguard("report", tmp_path / name).stdout
        assert held_in_snapshot(tmp_path / name, tmp_path)[0] == 192 * MIB


def test_what_ended_with_its_context_was_never_freed(records):
    assert "Another 30 MiB was never freed" in vramguard("report", records.leak).stdout
    assert [site["bytes_ended_with_context"] for site in read_record(records.leak)["sites"]] == [30 * MIB, 0]


def test_markup_stays_text(records, tmp_path):
    text = vramguard("report", records.markup).stdout
    assert (MARKUP in text, "\x1b" in text) == (True, False)
    render("--html", tmp_path / "page", records.markup)
    assert "<img src=x" not in (tmp_path / "page").read_text()


@pytest.mark.parametrize("flag", FLAGS)
def test_an_output_never_replaces_a_record(records, flag, tmp_path):
    first = shutil.copy(records.snapshot, tmp_path / "first")
    done = vramguard("report", flag, first, records.ranks[1])
    assert (done.returncode, f"{flag} would replace the record '{first}'" in done.stderr) == (2, True)
    assert first.read_bytes() == records.snapshot.read_bytes()


def test_an_output_that_cannot_be_written_is_named_and_the_others_are_written(records, tmp_path):
    done = vramguard("report", "--html", tmp_path / "no/page", "--trace", tmp_path / "trace", records.ranks[0])
    assert (done.returncode, (tmp_path / "trace").stat().st_size > 0) == (1, True)
    assert f"cannot write '{tmp_path}/no/page': No such file or directory" in done.stderr
    assert "No space left" in vramguard("report", "--trace", "/dev/full", records.ranks[0]).stderr
    assert "both name" in vramguard("report", "--html", "a", "--trace", "./a", records.ranks[0], cwd=tmp_path).stderr
    assert os.listdir(tmp_path) == ["trace"]


EARLIER_PAGE = "<!doctype html><title>vramguard report</title>"


def test_an_old_output_stays_if_no_record_can_be_read_and_a_new_one_is_private(records, tmp_path):
    page = tmp_path / "page"
    page.write_text(EARLIER_PAGE)
    page.chmod(0o640)
    assert vramguard("report", "--html", page, __file__).returncode == 2
    assert page.read_text() == EARLIER_PAGE
    assert vramguard("report", "--html", page, __file__, records.ranks[0]).returncode == 2
    assert (page.read_text() != EARLIER_PAGE, stat.S_IMODE(page.stat().st_mode)) == (True, 0o600)


def test_a_record_that_is_cut_among_its_events_keeps_the_earlier_ones(records, tmp_path):
    (tmp_path / "cut").write_bytes(records.whole.read_bytes()[: RING + 32 * 50 + 7])
    held, warnings = held_in_snapshot(tmp_path / "cut", tmp_path)
    assert (held, "is cut short" in warnings) == (records.totals[49], True)


@pytest.mark.parametrize(("slots", "kept"), [(100, 3001 % 101), (3001 % 101, 3001 % 101), (20, 0)])
def test_a_ring_that_has_gone_round_keeps_its_latest_round_when_cut(records, tmp_path, slots, kept):
    (tmp_path / "cut").write_bytes(records.latest.read_bytes()[: RING + 32 * slots])
    held, warnings = held_in_snapshot(tmp_path / "cut", tmp_path)
    assert (held, f"only the latest {kept} of 3001 events\n" in warnings) == (records.totals[-1], True)


def test_a_record_without_its_events_is_told_why(records, tmp_path):
    (tmp_path / "cut").write_bytes(records.whole.read_bytes()[: 2 * MIB])
    assert ["is cut short" in line for line in render("--trace", "/dev/null", tmp_path / "cut").splitlines()] == [True]
    piped = in_shell('cat "$1" | "$0" report --trace /dev/null /dev/stdin', records.whole)
    assert ["is a pipe" in line for line in piped.stderr.splitlines()] == [True]


def test_an_output_named_as_standard_output_is_added_to_it(records, tmp_path):
    log = tmp_path / "log"
    log.write_text("before\n")
    in_shell('{ "$0" report --html /dev/stdout "$1"; echo after; } >> "$2"', records.ranks[0], log)
    assert (log.read_text().startswith("before\n<!doctype"), log.read_text().endswith("after\n")) == (True, True)


def test_an_output_waits_for_a_full_pipe_that_does_not_block(records, tmp_path):
    ours, theirs = os.pipe()
    os.set_blocking(theirs, False)
    with subprocess.Popen([COMMAND, "report", "--html", "/dev/stdout", records.ranks[0]], stdout=theirs) as writer:
        while select.select([], [theirs], [], 0)[1] and writer.poll() is None:
            time.sleep(0.01)
        os.close(theirs)
        with open(ours, "rb") as pipe:
            page = pipe.read()
    assert vramguard("report", "--html", tmp_path / "page", records.ranks[0]).returncode == writer.returncode == 0
    assert page.startswith((tmp_path / "page").read_bytes())


def test_a_kill_while_an_output_is_written_leaves_the_old_one_and_no_draft(records, tmp_path):
    try:
        os.close(os.open(tmp_path, os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        pytest.skip("this file system has no files without a name")
    (tmp_path / "page").write_text(EARLIER_PAGE)
    done = in_shell('ulimit -c 0 -f 64; exec "$0" report --html "$2" "$1"', records.ranks[0], tmp_path / "page")
    assert done.returncode == -signal.SIGXFSZ
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"page": EARLIER_PAGE}


def test_damage_to_a_timeline_crashes_no_output(records, tmp_path):
    content, chance = records.snapshot.read_bytes(), random.Random(1)
    start = len(content) - 622656 - 8 * 32
    places = [*range(8280, start + 3000), *range(len(content) - 8 * 32, len(content))]
    paths = [tmp_path / str(index) for index in range(40)]
    for path in paths:
        damaged = bytearray(content)
        for place in chance.sample(places, 12):
            damaged[place] = chance.choice([0, 1, 255, chance.randrange(256)])
        path.write_bytes(damaged)
    assert vramguard("report", *every_output(tmp_path), *paths).returncode == 0
    assert pickle.loads((tmp_path / "torch-snapshot").read_bytes())["segments"]
