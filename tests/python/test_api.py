"""The package's functions. Those that take `python` run on each supported one that this machine has."""

import errno
import sys

import pytest

from tests.python import api_cases as cases
from tests.support import launch
from tests.support.command import read_record
from tests.support.memory_kinds import PIECE
from tests.support.pythons import MINORS, find_python

SIM = "l4:4GiB"  # 64 pieces.


def call(function, *arguments, sim=SIM, **how):
    return launch.call(function, *arguments, package=True, sim=sim, **how).value


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(minor, marks=[] if minor == sys.version_info.minor else pytest.mark.unsanitized)
        for minor in MINORS
    ],
)
def python(request):
    return find_python(request.param)


def test_importing_loads_nothing_and_mpm_comes_at_first_use(python):
    assert call(cases.importing, python=python, shim=False) == [
        [],
        True,
        ["vramguard.mpm"],
        "AttributeError: module 'vramguard' has no attribute 'npm'",
    ]


def test_usage_free_and_reclaim(python):
    usage, free, reclaimed, held_after = call(cases.holding, python=python, limit=40 * PIECE)
    assert {name: figure / PIECE for name, figure in usage.items()} == {
        "driver_total": 64,
        "driver_free": 42,
        "limit": 40,
        "usable": 24,
        "held": 25,
        "plain": 1,
        "pool_reserved": 8,
        "graph_reserved": 7,
        "vmm": 2,
        "array": 4,
        "managed": 3,
        "pool_used": 6,
        "pinned": 5,
        "other_processes": 0,
        "unattributed": 0,
    }
    assert [free, reclaimed, held_after] == [24 * PIECE, 9 * PIECE, 16 * PIECE]


def test_each_device_has_its_own_figures():
    assert call(cases.on_the_second_device, sim="l4:1GiB,l4:2GiB") == [[0, None, 16 * PIECE], [PIECE, None, 31 * PIECE]]


def test_without_the_shim(python, tmp_path):
    refused, *figures = call(cases.without_the_shim, str(tmp_path / "record"), python=python, shim=False)
    for name, complaint in zip(("usage", "absorb_stale_error", "snapshot"), refused, strict=True):
        assert complaint.startswith(f"RuntimeError: vramguard.{name}() needs the shim")
        assert "`vramguard run -- " in complaint
    assert figures == [63 * PIECE, 2 * PIECE, 0]
    assert list(tmp_path.iterdir()) == []


def test_before_cuda_has_started_only_free_starts_it():
    not_started = "RuntimeError: this process has not started CUDA, or there is no cuda:0"
    assert call(cases.before_cuda) == [not_started, not_started, 0, ["libvramguard"]]


def test_a_wrong_device_is_named():
    for complaints in call(cases.wrong_devices):
        assert complaints[:-1] == [
            "TypeError: device must be a whole number, not 'cuda:0'",
            "TypeError: device must be a whole number, not True",
            "TypeError: device must be a whole number, not 0.0",
            "ValueError: device must be a CUDA device's number, not -1",
            "ValueError: device must be a CUDA device's number, not 4294967296",
        ]
        assert complaints[-1].startswith("RuntimeError: ")
        assert "cuda:1" in complaints[-1]


def test_absorb_stale_error(python):
    assert call(cases.stale_error, python=python) == [2, 1, 0, 0]


def test_a_snapshot_holds_its_moment(python, tmp_path):
    call(cases.snapshots, str(tmp_path), python=python)
    held = {path.name: sum(site["live_bytes"] for site in read_record(path)["sites"]) for path in tmp_path.iterdir()}
    assert held == {"first é": 2 * PIECE, "second": 3 * PIECE}


def test_a_refused_snapshot_says_why(python, tmp_path):
    (tmp_path / "notes").write_text("mine")
    refusals, wrong = call(cases.refused_snapshots, str(tmp_path), python=python, report=tmp_path / "running")
    assert refusals == [
        ["OSError", errno.ENODATA, "This process has made no CUDA allocation yet, so there is nothing to record"],
        [
            "FileExistsError",
            errno.EEXIST,
            "It holds something that is not a record, or another process's of this run, and is left alone",
        ],
        ["OSError", errno.EBUSY, "A running process is recording to it"],
        ["FileNotFoundError", errno.ENOENT, "No such file or directory"],
    ]
    assert [complaint.partition(":")[0] for complaint in wrong] == 2 * ["ValueError"] + 2 * ["TypeError"]
    assert (tmp_path / "notes").read_text() == "mine"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["notes", "running"]


def test_each_function_on_either_driver(either_driver, tmp_path):
    record = tmp_path / "record"
    usage, reclaimed, held, free, cleared = call(cases.each_function, str(record), sim=either_driver, limit=8 * PIECE)
    assert (usage["plain"], usage["pool_used"], usage["limit"]) == (PIECE, 0, 8 * PIECE)
    assert reclaimed == usage["pool_reserved"] >= 2 * PIECE
    assert (held, free, cleared) == (PIECE, 7 * PIECE, 0)
    assert sum(site["live_bytes"] for site in read_record(record)["sites"]) == PIECE
