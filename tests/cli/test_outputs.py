"""No command's output destroys a file of another kind, or is lost without a word."""

import pickle
import stat

import pytest

from tests.support.command import vramguard
from tests.support.launch import run
from tests.support.paths import COMMAND, PROGRAMS

pytestmark = pytest.mark.unsanitized

SWEEP = ("sweep", "--sim", "l4", "--outcomes-only")
PROGRAM = ("--", PROGRAMS / "call_sites")
FLAGS = ("--html", "--trace", "--torch-snapshot", "--junit", "--prometheus")


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    path = tmp_path_factory.mktemp("record") / "run.vg"
    assert vramguard("run", "--sim", "l4", "--report", path, "--report-events", 100, *PROGRAM).returncode == 0
    return path


def write(flag, path, record):
    words = {"--junit": (*SWEEP, flag, path, *PROGRAM), "--prometheus": ("top", "--once", flag, path)}
    call = words.get(flag, ("report", flag, path, record))
    return run("sh", "-c", 'umask 022; exec "$@"', "sh", COMMAND, *call, shim=False)


@pytest.fixture(scope="module")
def samples(record):
    """What a file of each kind holds, by its flag, and some files that are not ours."""
    for flag in FLAGS:
        assert write(flag, record.parent / flag, record).returncode == 0
    return {flag: (record.parent / flag).read_bytes() for flag in FLAGS} | {
        "record": record.read_bytes(),
        "script": b"\nimport torch\n",
        "page": b"<!doctype html><title>Mine</title>",
        "tests": b'<?xml version="1.0"?><testsuites><testsuite name="pytest"/></testsuites>',
        "weights": pickle.dumps({"weights": [1.0]}, protocol=4),
    }


@pytest.mark.parametrize("flag", FLAGS)
def test_an_output_replaces_only_its_own_kind(flag, samples, record, tmp_path):
    path = tmp_path / "old"
    for kind, content in (samples | {"empty": b""}).items():
        path.write_bytes(content)
        done = write(flag, path, record)
        if kind in (flag, "empty"):
            assert (done.returncode, path.read_bytes()[:1]) == (0, samples[flag][:1])
        else:
            assert (done.returncode, path.read_bytes() == content) == (2, True), kind
            assert f"{flag} would replace" in done.stderr


@pytest.mark.usefixtures("samples")
def test_what_holds_a_command_line_is_created_private(record):
    modes = {flag: stat.S_IMODE((record.parent / flag).stat().st_mode) for flag in FLAGS}
    assert modes == dict.fromkeys(FLAGS, 0o600)


@pytest.mark.parametrize("flag", FLAGS)
def test_only_metrics_stay_readable_by_others_when_they_are_replaced(flag, tmp_path, record):
    (tmp_path / "old").touch()
    (tmp_path / "old").chmod(0o644)
    assert write(flag, tmp_path / "old", record).returncode == 0
    assert stat.S_IMODE((tmp_path / "old").stat().st_mode) == (0o644 if flag == "--prometheus" else 0o600)


def test_a_file_that_the_swept_program_wrote_meanwhile_is_kept(tmp_path):
    done = vramguard(*SWEEP, "--junit", "x", "sh", "-c", 'echo mine > x; exec "$0"', PROGRAM[1], cwd=tmp_path)
    assert (done.returncode, (tmp_path / "x").read_text()) == (1, "mine\n")
    assert "will not replace 'x'" in done.stderr


def test_the_log_is_not_written_into_a_record(record):
    done = vramguard("run", "--log-file", record, "--", "true")
    assert (done.returncode, "would write into the record" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("name", "content", "status"),
    [
        ("train.py", "import vramguard\n", 2),
        ("catalog.csv", "1,2\n", 2),
        ("Makefile", "all:\n", 2),
        ("a.out", "\x7fELF\0", 2),
        ("job.out", "step 1\n", 0),
        ("train.log.1", "step 1\n", 0),
        ("notes", "2026-01-01T00:00:00Z vramguard[7]: warning: x\n", 0),
        ("empty.py", "", 0),
    ],
)
def test_the_log_is_appended_only_to_a_log(name, content, status, tmp_path):
    (tmp_path / name).write_text(content)
    done = vramguard("run", "--log-file", name, "--", "true", cwd=tmp_path)
    assert (done.returncode, "which is not a log" in done.stderr) == (status, status == 2)


@pytest.mark.parametrize(("redirection", "cause"), [(">/dev/full", "No space left"), (">&-", "Bad file descriptor")])
def test_a_failed_write_to_standard_output_is_an_error(redirection, cause, record):
    plan = ("plan", "--particles", 1000, "--free", "1GiB")
    for words in [
        ["--version"],
        ["run", "--help"],
        ["report", record],
        ["report", "--json", record],
        ["free", "--sim", "l4"],
        ["probe", "--sim", "l4:8MiB", "--chunk", "1MiB", "--json"],
        plan,
        [*plan, "--json"],
        ["top"],
        ["top", "--prometheus"],
        ["doctor", "--sim", "l4"],
        [*SWEEP, *PROGRAM],
        [*SWEEP, "--list", *PROGRAM],
    ]:
        done = run("sh", "-c", f'exec "$@" {redirection}', "sh", COMMAND, *words, shim=False)
        assert (done.returncode, done.stderr.count(f"cannot write to standard output: {cause}")) == (1, 1), words


def test_a_program_finds_a_closed_stream_closed():
    script = '"$0" run -- sh -c "test ! -e /proc/self/fd/0 && echo closed" <&-'
    assert run("sh", "-c", script, COMMAND, shim=False).stdout == "closed\n"
