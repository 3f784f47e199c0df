"""The shim's messages reach someone if they can, never harm the program, and never land in its files."""

import contextlib
import os
import signal
import subprocess
import sys

import pytest

from tests.support.command import vramguard
from tests.support.launch import environment, run
from tests.support.paths import PROGRAMS

pytestmark = pytest.mark.unsanitized

C_PROGRAM = PROGRAMS / "call_sites"
WARNS = {"sim": "l4", "loan": "junk"}
WARNING = "VRAMGUARD_LOAN='junk'"
ALLOCATE = "from tests.programs.planted_faults import raises; raises()"


@pytest.mark.parametrize("ending", ["exit", "null"])
def test_the_report_goes_to_standard_error_if_the_log_file_is_full(ending):
    done = run(C_PROGRAM, ending, sim="l4", fail_at=1, log_file="/dev/full")
    assert "vramguard: error: out of memory on cuda:0" in done.stderr
    assert ending == "null" or "cannot write the log file '/dev/full': No space left" in done.stderr


def test_a_limit_on_file_sizes_does_not_kill_the_program(tmp_path):
    (tmp_path / "log").write_text("x" * (1 << 20))
    done = run("sh", "-c", 'ulimit -f 1024; exec "$0"', C_PROGRAM, log_file=tmp_path / "log", **WARNS)
    assert (done.returncode, "File too large" in done.stderr, WARNING in done.stderr) == (0, True, True)


def test_a_log_file_that_is_a_pipe_without_a_reader_does_not_stop_the_program(tmp_path):
    os.mkfifo(tmp_path / "log")
    done = run(C_PROGRAM, log_file=tmp_path / "log", **WARNS)
    assert (done.returncode, WARNING in done.stderr) == (0, True)


def status_with(standard_error, *words, **settings):
    return subprocess.run(
        words, env=environment(**settings), stderr=standard_error, timeout=120, check=False
    ).returncode


def test_a_standard_error_whose_reader_has_gone_does_not_kill_the_program():
    ours, theirs = os.pipe()
    os.close(ours)
    assert status_with(theirs, C_PROGRAM, **WARNS) == 0
    assert status_with(theirs, C_PROGRAM, "null", sim="l4", fail_at=1) == -signal.SIGSEGV
    own_write = f"import os, signal; signal.signal(signal.SIGPIPE, signal.SIG_DFL); {ALLOCATE}; os.write(2, b'x')"
    assert status_with(theirs, sys.executable, "-c", own_write, **WARNS) == -signal.SIGPIPE
    os.close(theirs)


def test_a_standard_error_that_is_full_does_not_stop_the_program():
    ours, theirs = os.pipe()
    os.set_blocking(theirs, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(theirs, bytes(4096))
    os.set_blocking(theirs, True)
    assert status_with(theirs, C_PROGRAM, log="debug", **WARNS) == 0
    os.close(ours)
    os.close(theirs)


OPEN_AS_C_DOES = "assert ctypes.CDLL(None).creat(b'data', 0o600) == 2"
REDIRECT = "file = open('data', 'w'); os.dup2(file.fileno(), 2); file.close()"


@pytest.mark.parametrize(
    ("redirection", "steps", "gets_messages"),
    [
        ("2>&-", OPEN_AS_C_DOES, False),
        ("", "os.close(2); " + OPEN_AS_C_DOES, False),
        ("", "os.close(2); file = open('data', 'w'); assert file.fileno() == 2", False),
        ("", "file = open('data', 'w'); os.dup2(file.fileno(), 2)", True),
        ("", REDIRECT, True),
        ("", "ctypes.CDLL(None).dup3(file := os.open('data', 0o101), 2, 0); os.close(file)", True),
        ("", "c = ctypes.CDLL(None); c.freopen(b'data', b'w', ctypes.c_void_p.in_dll(c, 'stderr'))", True),
        ("", "c = ctypes.CDLL(None); c.freopen64(b'data', b'w', ctypes.c_void_p.in_dll(c, 'stderr'))", True),
        ("", REDIRECT + "; import subprocess; subprocess.run('true', stderr=subprocess.DEVNULL)", True),
        ("", REDIRECT.replace("data", "log") + "; os.close(2); " + OPEN_AS_C_DOES, False),
        ("2>data", "pass", True),
    ],
)
def test_a_file_gets_messages_only_if_it_is_meant_as_standard_error(redirection, steps, gets_messages, tmp_path):
    script = f"import ctypes, os; {steps}; {ALLOCATE}"
    done = run("sh", "-c", f'exec "$@" {redirection}', "sh", sys.executable, "-c", script, cwd=tmp_path, **WARNS)
    written = (tmp_path / "data").read_text()
    assert (done.returncode, WARNING in written, bool(written)) == (0, gets_messages, gets_messages)


def test_each_rank_can_have_a_log_file_of_its_own(tmp_path):
    folder = tmp_path / "100%real"
    folder.mkdir()
    ranks = 'cd /; RANK=0 "$0"; RANK=1 "$0"'
    vramguard("run", "--sim", "l4", "--fail-at", 1, "--log-file", "log-%r", "sh", "-c", ranks, C_PROGRAM, cwd=folder)
    assert {path.name: path.read_text().count("out of memory on") for path in folder.iterdir()} == {
        "log-0": 1,
        "log-1": 1,
    }
