"""The record of a run, and `vramguard report`."""

import ctypes
import json
import os
import random
import resource
import signal
import sys

import pytest

from tests.support import driver, shim
from tests.support import memory_kinds as kinds
from tests.support.command import read_record, vramguard
from tests.support.driver import MIB
from tests.support.launch import attempt, call, run

SIM = "l4:1GiB"
BLOCK_BYTES = 4 * MIB
FILE_BYTES = BLOCK_BYTES + 622656 + 32 * 1_000_001


def work(ending=None):
    driver.start()
    kinds.plain(3 * MIB)
    kinds.plain(5 * MIB)()
    kinds.fits(kinds.plain, 2048 * MIB)
    if ending:
        os.kill(os.getpid(), ending)
    return os.getpid()


def figures(record):
    return [(site["live_bytes"] // MIB, site["peak_bytes"] // MIB, site["failures"]) for site in record["sites"]]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a run"


@pytest.mark.parametrize(("ending", "status"), [(None, 0), (signal.SIGKILL, None), (signal.SIGSEGV, None)])
def test_it_is_whole_however_the_process_ends(ending, status, path):
    attempt(work, ending, sim=SIM, report=path)
    record = read_record(path)
    assert (record["exit_status"], record["simulated"], record["truncated"]) == (status, True, False)
    assert figures(record) == [(3, 3, 0), (0, 5, 0), (0, 0, 1)]
    assert record["latest_failure"]["asked_bytes"] == 2048 * MIB
    assert record["latest_failure"]["site"] == record["sites"][2]["site"]
    text = vramguard("report", "--full", path).stdout
    assert "on the simulated driver" in text
    assert "asked for 2 GiB" in text
    assert "5 MiB at its peak, 0 bytes at the end" in text


def test_a_process_that_allocates_nothing_leaves_no_file(path):
    call(driver.start, sim=SIM, report=path)
    assert not path.exists()


def test_the_name_takes_the_pid_and_the_rank(tmp_path):
    pid = call(work, sim=SIM, report=tmp_path / "%p-%r-100%%", env={"SLURM_PROCID": "1", "RANK": "7"}).value
    assert [one.name for one in tmp_path.iterdir()] == [f"{pid}-7-100%"]


def with_a_child():
    driver.start()
    kinds.plain(MIB)
    child = os.fork()
    if child == 0:
        work()
        os._exit(0)
    os.wait()
    return child


def test_a_child_writes_beside_its_parent(path):
    done = call(with_a_child, sim=SIM, report=path)
    parent, child = json.loads(vramguard("report", "--json", path, f"{path}.{done.value}").stdout)["records"]
    assert (figures(parent), len(child["sites"]), child["exit_status"]) == ([(1, 1, 0)], 3, 0)
    assert f"writing '{path}.{done.value}'" in done.stderr


def test_it_replaces_an_old_record_and_nothing_else(path):
    os.unlink(f"{path}.{call(with_a_child, sim=SIM, report=path).value}")
    assert read_record(path)["pid"] != call(work, sim=SIM, report=path).value == read_record(path)["pid"]
    assert len(read_record(path)["sites"]) == 3
    path.write_text("my thesis")
    done = call(work, sim=SIM, report=path)
    assert path.read_text() == "my thesis"
    assert read_record(f"{path}.{done.value}")["pid"] == done.value


def with_small_files():
    resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB))
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    work()
    return shim.last_report()


def test_a_file_that_cannot_be_written_costs_a_warning_and_nothing_else(path):
    assert "No such file or directory" in call(work, sim=SIM, report=path / "below").stderr
    done = call(with_small_files, sim=SIM, report=path)
    assert done.stderr == f"vramguard: warning: cannot write the record '{path}': File too large\n"
    assert "asked for 2 GiB" in done.value
    assert not path.exists()


def endless_new_sites(count):
    driver.start()
    for file in [f"/generated/{'x' * 2000}{index}.py" for index in range(count)]:
        scope = {"take": driver.cuda().cuMemAlloc_v2, "address": ctypes.byref(ctypes.c_uint64())}
        exec(compile("take(address, 512)", file, "exec"), scope)
    kinds.fits(kinds.plain, 2048 * MIB)
    return shim.usage().held


def test_a_full_record_stays_its_size_and_still_adds_up(path):
    assert call(endless_new_sites, 3000, sim=SIM, report=path).value == 3000 * 512
    record = read_record(path)
    assert path.stat().st_size == FILE_BYTES
    assert record["requests_without_stack"] > 1000
    assert sum(site["live_bytes"] for site in record["sites"]) == 3000 * 512
    assert "other places in" in record["latest_failure"]["report"]


def test_a_command_line_stays_text(path):
    words = ['<b>"a" \x1b[2J\n', "", os.fsdecode(b"\xff")]
    run(sys.executable, "-c", "from tests.shim.test_record import work; work()", *words, sim=SIM, report=path)
    assert read_record(path)["command"][-3:] == [*words[:2], "\ufffd"]
    assert "\x1b" not in vramguard("report", path).stdout


class TestBadFiles:
    @pytest.fixture
    def content(self, path):
        call(work, sim=SIM, report=path)
        return path.read_bytes()[:BLOCK_BYTES].rstrip(b"\0")

    def test_a_cut_record_is_read_up_to_the_cut(self, path, content):
        for size, sites in ((len(content) - 100, 2), (100, 0)):
            path.write_bytes(content[:size])
            done = vramguard("report", "--json", path)
            assert (done.returncode, len(json.loads(done.stdout)["records"][0]["sites"])) == (0, sites)
            assert f"'{path}' is cut short" in done.stderr

    def test_a_foreign_or_newer_file_is_refused_by_name(self, path, content):
        newer = content[:16] + b"\x02" + content[17:]
        for other, cause in ((b"", "not a vramguard record"), (b"{}", "not a vramguard"), (newer, "of format 2")):
            path.write_bytes(other)
            done = vramguard("report", path)
            assert (done.returncode, done.stdout) == (2, "")
            assert str(path) in done.stderr
            assert cause in done.stderr
        assert "Is a directory" in vramguard("report", path.parent).stderr

    def test_damage_never_crashes_the_reader(self, tmp_path, content):
        chance = random.Random(1)
        paths = [tmp_path / str(index) for index in range(200)]
        for one in paths:
            damaged = bytearray(content)
            for _ in range(4):
                damaged[chance.choice([chance.randrange(20, 130), chance.randrange(8280, len(content))])] = (
                    chance.randrange(256)
                )
            one.write_bytes(damaged)
        assert vramguard("report", *paths).returncode == 0
        assert len(json.loads(vramguard("report", "--json", *paths).stdout)["records"]) == len(paths)
