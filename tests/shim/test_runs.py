"""The records of one run's processes, and of runs that follow each other."""

import ctypes
import fcntl
import json
import os
import shlex
import shutil
import signal
import stat
import sys
import time

import pytest

from tests.support import driver
from tests.support import memory_kinds as kinds
from tests.support.command import vramguard
from tests.support.driver import MIB
from tests.support.launch import attempt, call, run
from tests.support.paths import COMMAND, PROGRAMS, SHIM

SIM = "l4:1GiB"
SMALL = {"sim": SIM, "report_events": 10}


def take(mib, *then):
    """With more sizes, it becomes another program for each."""
    driver.start()
    kinds.fits(kinds.plain, mib * MIB)
    if then:
        os.execv(sys.executable, job(*then))


def job(*sizes):
    return [sys.executable, "-c", f"from {__name__} import take; take(*{sizes})"]


def guarded(pattern, *command, **how):
    return vramguard("run", "--report", pattern, "--", *command, **SMALL, **how)


def preloaded(pattern, *command):
    return run(*command, report=pattern, **SMALL)


def report(*paths):
    done = vramguard("report", "--json", *paths)
    result = json.loads(done.stdout)
    assert done.stderr.splitlines() == [f"vramguard: warning: {text}" for text in result["warnings"]]
    return result["records"], result["warnings"]


def peaks(records):
    return sorted(record["timeline"]["peak_bytes"] // MIB for record in records)


@pytest.mark.parametrize("start", [guarded, preloaded])
class TestOneRun:
    def test_a_second_process_leaves_the_first_ones_record(self, start, tmp_path):
        done = start(tmp_path / "r", "sh", "-c", f"{shlex.join(job(2048))}; {shlex.join(job(2))}; true")
        assert "holds the record of another process of this run; writing" in done.stderr
        (first,), warnings = report(tmp_path / "r")
        assert first["latest_failure"]["asked_bytes"] == 2048 * MIB
        assert ["has 1 more record of its run beside it" in text for text in warnings] == [True]
        records, warnings = report(*tmp_path.iterdir())
        assert (peaks(records), warnings) == ([0, 2], [])

    @pytest.mark.parametrize("name", ["r", "r-%p"])
    def test_so_does_each_exec(self, start, name, tmp_path):
        start(tmp_path / name, *job(1, 2, 3))
        records, warnings = report(*tmp_path.iterdir())
        assert (peaks(records), len({record["run"] for record in records}), warnings) == ([1, 2, 3], 1, [])

    def test_the_next_run_replaces_it(self, start, tmp_path):
        start(tmp_path / "r", *job(1))
        start(tmp_path / "r", *job(2))
        records, warnings = report(*tmp_path.iterdir())
        assert (peaks(records), warnings) == ([2], [])


def test_a_nested_command_stays_in_the_run(tmp_path):
    inner = [shlex.join([str(COMMAND), "run", "--", *job(mib)]) for mib in (1, 2)]
    guarded(tmp_path / "r", "sh", "-c", "; ".join(inner))
    records, warnings = report(*tmp_path.iterdir())
    assert (peaks(records), warnings) == ([1, 2], [])


def take_snapshots(*paths):
    take(2)
    return [ctypes.CDLL(None).vramguard_snapshot(os.fsencode(path)) for path in paths]


def test_a_snapshot_replaces_a_snapshot_and_not_the_record_of_another_process(tmp_path):
    paths = [str(tmp_path / name) for name in ("r", "snapshot", "snapshot")]
    second = [sys.executable, "-c", f"from {__name__} import *; print(take_snapshots(*{paths}))"]
    assert guarded(paths[0], "sh", "-c", f"{shlex.join(job(1))}; {shlex.join(second)}").stdout == "[-1, 0, 0]\n"
    assert (peaks(report(paths[0])[0]), stat.S_IMODE(os.stat(paths[1]).st_mode)) == ([1], 0o600)


def ranks(count):
    return ["sh", "-c", "; ".join(f"RANK={rank} {shlex.join(job(1))}" for rank in range(count))]


def test_stale_ranks_are_warned_of_in_every_view(tmp_path):
    guarded(tmp_path / "rank-%r", *ranks(4))
    files = sorted(tmp_path.iterdir())
    assert report(*files)[1] == []
    guarded(tmp_path / "rank-%r", *ranks(2))
    records, warnings = report(*files)
    new, old = records[0]["began"], records[3]["began"]
    assert [record["later_run_unix_ms"] is not None for record in records] == [False, False, True, True]
    mixture = f"the records are of 2 different runs: ranks 2-3 began at {old}; ranks 0-1 began at {new}"
    assert warnings[2:] == [mixture]
    done = vramguard("report", *files)
    assert (mixture in done.stderr, done.stdout.count(old) >= 2) == (True, True)
    for flag, words in (("--html", "2 different runs"), ("--trace", "mixed"), ("--torch-snapshot", "mixed")):
        assert mixture in vramguard("report", flag, tmp_path / flag[2:], *files).stderr
        content = (tmp_path / flag[2:]).read_text(errors="replace").rpartition('{"format":1,')[2]
        assert (words in content, old in content, new in content) == (True, True, True)


def take_when_all_have_started(folder, count):
    take(1)
    deadline = time.monotonic() + 200
    while len(os.listdir(folder)) < count and time.monotonic() < deadline:
        time.sleep(0.01)


def test_ranks_that_a_launcher_starts_apart_are_one_job(tmp_path):
    program = f"from {__name__} import *; take_when_all_have_started({str(tmp_path)!r}, 2)"
    one = shlex.join([str(COMMAND), "run", "--report", str(tmp_path / "%r"), "--", sys.executable, "-c", program])
    run("sh", "-c", f"SLURM_PROCID=0 {one} & SLURM_PROCID=1 {one}; wait", shim=False, **SMALL)
    records, warnings = report(*tmp_path.iterdir())
    assert (len({record["run"] for record in records}), warnings) == (2, [])


def test_a_run_that_fails_before_it_allocates_marks_the_old_record_and_keeps_it(tmp_path):
    before = time.time()
    guarded(tmp_path / "r", *job(3))
    assert guarded(tmp_path / "r", "false").returncode == 1
    (record,), warnings = report(tmp_path / "r")
    assert ["is of an earlier run: the one that began at" in text for text in warnings] == [True]
    assert before - 1 < record["began_unix_ms"] / 1000 < record["later_run_unix_ms"] / 1000 < time.time()
    assert record["began"] == time.strftime("%F %T UTC", time.gmtime(record["began_unix_ms"] // 1000))
    assert f"The run began at {record['began']}." in vramguard("report", tmp_path / "r").stdout
    assert peaks([record]) == [3]


@pytest.mark.parametrize("name", ["rank-%r", "[%%]-%p", "r"])
def test_it_marks_the_record_of_every_process_and_no_copy(name, tmp_path):
    guarded(tmp_path / name, *ranks(3))
    files = sorted(tmp_path.iterdir())
    copy = shutil.copy(files[0], f"{files[0]}.0")
    guarded(tmp_path / name, "false")
    assert [record["later_run_unix_ms"] is not None for record in report(*files, copy)[0]] == [True, True, True, False]


def test_a_run_removes_the_records_beside_the_one_that_it_replaces_and_nothing_else(tmp_path):
    guarded(tmp_path / "r", *ranks(3))
    _, in_use, idle = sorted(tmp_path.iterdir())
    kept = {tmp_path / "r", in_use, shutil.copy(idle, tmp_path / "r.0"), shutil.copy(idle, tmp_path / "r.old")}
    with in_use.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        guarded(tmp_path / "r", *job(1))
    assert set(tmp_path.iterdir()) == kept
    guarded(tmp_path / "r", *job(1))  # What is left is of another run than the record that this one replaces.
    assert set(tmp_path.iterdir()) == kept


@pytest.mark.unsanitized
@pytest.mark.parametrize("ending", ["exit", "null"])
def test_a_process_that_ends_gives_the_unused_space_back(ending, tmp_path):
    run(PROGRAMS / "call_sites", ending, sim=SIM, fail_at=2, report=tmp_path / "r")
    assert (tmp_path / "r").stat().st_blocks * 512 < 2 * MIB
    assert report(tmp_path / "r")[1] == []


@pytest.mark.unsanitized
@pytest.mark.parametrize(("call", "number"), [("os.abort()", signal.SIGABRT), ("ctypes.string_at(0)", signal.SIGSEGV)])
def test_a_crash_under_faulthandler_is_reported(call, number, tmp_path):
    script = f"from {__name__} import *; take(2048); {call}"
    done = run(sys.executable, "-X", "faulthandler", "-c", script, report=tmp_path / "r", **SMALL)
    assert (done.returncode, done.stderr.count("asked for 2 GiB")) == (-number, 1)
    assert ("Fatal Python error" in done.stderr, report(tmp_path / "r")[0][0]["signal"]) == (True, number)


def end(how, mib):
    signal.signal(signal.SIGABRT, signal.SIG_DFL)
    take(mib)
    if how == "running":
        print(vramguard("report", os.environ["VRAMGUARD_REPORT"]).stdout)
    elif how.startswith("SIG"):
        signal.raise_signal(getattr(signal, how))
    else:
        getattr(ctypes.CDLL(None), how)(3)


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("how", "mib", "words"),
    [
        ("SIGABRT", 2048, "It died of SIGABRT."),
        ("SIGABRT", 1, "It died of SIGABRT."),
        ("SIGKILL", 1, "It ended without calling exit"),
        ("_exit", 1, "It exited with status 3."),
    ],
)
def test_the_summary_says_how_it_ended(how, mib, words, tmp_path):
    attempt(end, how, mib, report=tmp_path / "r", **SMALL)
    assert words in vramguard("report", tmp_path / "r").stdout
    assert report(tmp_path / "r")[0][0]["signal"] == (signal.SIGABRT if how == "SIGABRT" else None)


def test_a_living_process_is_running(tmp_path):
    assert "It is still running." in call(end, "running", 1, report=tmp_path / "r", **SMALL).stdout


@pytest.mark.parametrize("function", ["_exit", "_Exit", "quick_exit"])
def test_leaving_at_once_prints_the_report(function):
    done = attempt(end, function, 2048, sim=SIM)
    assert (done.returncode, done.stderr.count("asked for 2 GiB")) == (3, 1)


@pytest.mark.unsanitized
def test_a_library_behind_the_shim_still_sees_it():
    done = attempt(end, "_exit", 2048, sim=SIM, env={"LD_PRELOAD": f"{SHIM}:{PROGRAMS / 'libexit_watcher.so'}"})
    assert (done.returncode, done.stderr.count("asked for 2 GiB")) == (4, 1)


@pytest.mark.parametrize(("name", "is_log"), [("train.py", False), ("train.log", True)])
def test_a_bare_preload_appends_only_to_a_log(name, is_log, tmp_path):
    (tmp_path / name).write_text("x = 1\n")
    done = attempt(end, "_exit", 2048, sim=SIM, env={"VRAMGUARD_LOG_FILE": str(tmp_path / name)})
    assert ((tmp_path / name).read_text() != "x = 1\n") == is_log
    assert ("is not a log" in done.stderr, "asked for 2 GiB" in done.stderr) == (not is_log, not is_log)


def with_a_child_that_cannot_start():
    take(2048)
    with pytest.raises(FileNotFoundError):
        run("/no/such/program")
    os._exit(0)


def test_the_exit_of_a_vforked_child_is_not_its_parents():
    done = attempt(with_a_child_that_cannot_start, sim=SIM)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_record_is_private_even_in_place_of_one_that_was_not(tmp_path):
    for _ in range(2):
        preloaded(tmp_path / "r", "sh", "-c", f"umask 0; exec {shlex.join(job(1))}")
        assert stat.S_IMODE((tmp_path / "r").stat().st_mode) == 0o600
        (tmp_path / "r").chmod(0o644)


def test_dev_null_means_no_record():
    done = guarded("/dev/null", "sh", "-c", f"echo $$; exec {shlex.join(job(1))}")
    assert (done.returncode, "warning" in done.stderr) == (0, False)
    assert not os.path.exists(f"/dev/null.{done.stdout.strip()}")


def test_no_record_goes_beside_a_pipe_or_into_the_programs_output(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "a record needs a regular file" in preloaded(tmp_path / "pipe", *job(1)).stderr
    done = preloaded(tmp_path / "out", "sh", "-c", f"{shlex.join(job(1))} > {tmp_path}/out")
    assert "the program's own output goes there" in done.stderr
    assert {path.name: path.stat().st_size for path in tmp_path.iterdir()} == {"pipe": 0, "out": 0}
