"""A mistyped call of any command exits with 2, names the cause, and does nothing."""

import re

import pytest

from tests.support.command import vramguard

pytestmark = pytest.mark.unsanitized

COMMANDS = ("run", "sweep", "plan", "free", "probe", "report", "top", "doctor")
PROGRAM = ("--", "touch", "ran")


def refusal(words, folder):
    done = vramguard(*words, cwd=folder, timeout=60)
    assert (done.returncode, done.stdout, list(folder.iterdir())) == (2, "", []), words
    return done.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_no_flag_takes_another_flag_or_nothing_for_its_value(command, tmp_path):
    flags = re.findall(r"^  (?:-\w,)?(--[a-z-]+) [A-Z]+\b", vramguard(command, "--help").stdout, re.MULTILINE)
    assert flags
    rest = PROGRAM if command in ("run", "sweep") else ()
    for flag in flags:
        assert re.search(
            f"{flag} needs a value .* '--json' follows", refusal([command, flag, "--json", *rest], tmp_path)
        )
        assert f"{flag} needs a value" in refusal([command, flag, *rest], tmp_path)
        assert f"{flag} '': expected a" in refusal([command, f"{flag}=", *rest], tmp_path)
        assert f"{flag} '': expected a" in refusal([command, flag, "", *rest], tmp_path)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["run", "--report", "--spill", *PROGRAM], "--report needs a value (FILE), but '--spill' follows it"),
        (["run", "--log-file", "--limit=1G", *PROGRAM], "--log-file needs a value (FILE), but '--limit=1G' follows"),
        (["run", "--spill=", *PROGRAM], "--spill '': expected a size, but it is empty"),
        (["run", "--spill", "", *PROGRAM], "--spill '': expected a size, but it is empty"),
        (["run", "--spill", "lots", *PROGRAM], "--spill 'lots': expected on, off or a size"),
        (["run", "--spill", "1", *PROGRAM], "needs a unit"),
        (["run", "--spill", "8", "touch", "ran"], "needs a unit"),
        (["run", "--limit", "24", *PROGRAM], "--limit '24': the size needs a unit, as in 24GiB"),
        (["run", "--limit", "24576", *PROGRAM], "needs a unit"),
        (["run", "--limit", "24", "GiB", *PROGRAM], "'GiB' stands before --"),
        (["run", "--no-guard", "off", *PROGRAM], "'off' stands before --"),
        (["run", "\N{EM DASH}spill", *PROGRAM], "stands before --"),
        (["run", "--sim", "l4:2", *PROGRAM], "needs a unit"),
        (["run", "--report", "x", "--log-file", "./x", *PROGRAM], "--log-file and --report both name"),
        (["sweep", "--junit", "x", "--report", "x", *PROGRAM], "--junit and --report both name"),
        (["sweep", "--junit", "-j", "2", *PROGRAM], "--junit needs a value"),
        (["sweep", "-j", "0x2", *PROGRAM], "--jobs '0x2': expected a whole number from 1 to 1024"),
        (["free", "--floor", "2"], "needs a unit"),
        (["plan", "--particles", "1000", "--free", "24"], "needs a unit"),
        (["probe", "--chunk", "512"], "needs a unit"),
        (["top", "--prometheus", ""], "--prometheus '': expected a"),
        (["top", "--once="], "--once '': expected a"),
    ],
)
def test_the_cause_is_named(words, cause, tmp_path):
    assert cause in refusal(words, tmp_path)


def test_a_value_that_only_looks_odd_is_taken(tmp_path):
    seen = vramguard("run", "--report=--spill", "--limit", "24B", "--", "env", cwd=tmp_path).stdout.splitlines()
    assert {f"VRAMGUARD_REPORT={tmp_path}/--spill", "VRAMGUARD_LIMIT=24B"} <= set(seen)
    assert "allocates no device memory" in vramguard("sweep", "--ignore", "---", "--timeout", "2 MIN", "true").stderr
    assert "--device 10:" in vramguard("probe", "--sim", "l4", "--device", "010").stderr
