"""`vramguard plan`."""

import json

import pytest

from tests.support import rates
from tests.support.command import vramguard
from tests.support.host import GIB, write_host


def plan(*words, **how):
    done = vramguard("plan", "--json", *words, **how)
    return json.loads(done.stdout) | {"status": done.returncode, "stderr": done.stderr}


@pytest.mark.parametrize(
    ("flags", "free", "mode", "graph_rate"),
    [
        ([], 12_000_000, "graphs", 12_000),
        ([], 11_999_999, "eager", 12_000),
        (["--body"], 32_000_000, "graphs", 32_000),
        (["--body"], 31_999_999, "eager", 32_000),
        (["--eager"], 32_000_000, "eager", 12_000),
        ([], 3_000_000, "eager", 12_000),
        ([], 2_999_999, "refused", 12_000),
    ],
)
def test_the_default_rates(flags, free, mode, graph_rate):
    seen = plan("--particles", 100, "--worlds", 10, "--free", free, *flags)
    assert (seen["mode"], seen["status"], seen["format"]) == (mode, 3 if mode == "refused" else 0, 1)
    assert (seen["graph_bytes"], seen["eager_bytes"], seen["free_bytes"]) == (1000 * graph_rate, 3_000_000, free)
    assert (seen["graph_basis"], seen["eager_basis"], seen["worlds_that_fit"]) == (
        "default",
        "default",
        free // 300_000,
    )
    assert [note[:11] for note in seen["notes"]] == (
        ["graphs off:"] if mode == "eager" and "--eager" not in flags else []
    )


def test_a_refusal_names_the_figures_what_fits_and_the_fix():
    done = vramguard("plan", "--particles", 17256, "--worlds", 1024, "--body", "--free", "20GiB")
    assert done.returncode == 3
    for words in ("49.4 GiB (default rate) without graphs", "20 GiB are free", "414 worlds would fit", "fewer worlds"):
        assert words in done.stdout
    assert plan("--particles", 17256, "--worlds", 414, "--body", "--free", "20GiB")["mode"] == "eager"
    assert plan("--particles", 17256, "--worlds", 415, "--body", "--free", "20GiB")["mode"] == "refused"


@pytest.mark.parametrize(
    ("worlds", "flags", "warns"), [(64, ["--body"], False), (65, ["--body"], True), (65, [], False)]
)
def test_many_worlds_with_a_body_get_a_warning(worlds, flags, warns):
    assert (
        any("above 64" in note for note in plan("--particles", 1, "--worlds", worlds, "--free", "1G", *flags)["notes"])
        == warns
    )


@pytest.mark.parametrize(("flags", "env"), [(["--no-check"], {}), ([], {"ALLOY_MPM_MEMORY_CHECK": "Off"})])
def test_with_the_check_off_graphs_stay(flags, env):
    seen = plan("--particles", 10**9, "--free", "1B", *flags, env=env)
    assert (seen["mode"], seen["status"]) == ("graphs", 0)


def test_it_asks_the_device(tmp_path):
    assert plan("--particles", 10**6, "--sim", "l4:4GiB")["mode"] == "eager"
    assert plan("--particles", 10**6, "--sim", "l4:4GiB", "--free", "50%")["free_bytes"] == 2 * GIB
    seen = plan("--particles", 9_500_000, "--sim", "gb10", "--floor", "7GiB", sysroot=write_host(tmp_path))
    assert (seen["mode"], round(seen["free_bytes"] / GIB, 2)) == ("graphs", 110.11)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--particles", 0], "particles must be 1 or more, not 0"),
        (["--particles", -5], "particles must be 1 or more, not -5"),
        (["--particles", 5, "--worlds", 0], "worlds must be 1 or more, not 0"),
        (["--particles", 2**40, "--worlds", 2**40], "overflow"),
        (["--particles", 2**62], "overflow"),
        (["--particles", 10**30], "overflows"),
        (["--particles", "1e6"], "--particles '1e6': expected a whole number"),
        (["--particles", 5, "--free", "much"], "--free 'much': expected"),
        (["--particles", 5, "--scene", "a\nb"], "no control character"),
        ([], "needs --particles"),
    ],
)
def test_a_wrong_call(words, complaint):
    done = vramguard("plan", *words)
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr


NAME = 'sand <b> "pile"'
SAMPLES = [("eager", 10**6, 600 * 10**6, NAME), ("graphs", 10**6, 4 * 10**9, "other")]


def test_measured_rates_are_used_listed_and_forgotten(cache_folder):
    rates.write(cache_folder, *SAMPLES)
    asked = ("--free", "1GiB", "--scene", NAME)
    seen = plan("--particles", 10**6, *asked)
    assert (seen["mode"], seen["eager_basis"], seen["graph_basis"]) == ("eager", "measured", "default")
    assert seen["eager_bytes"] == 768 * 2**20  # 30% more, in steps of 32 MiB.
    assert plan("--particles", 2 * 10**6, *asked)["eager_basis"] == "extrapolated"
    assert [one["scene"] for one in plan("--list")["measurements"]] == [NAME, "other"]
    assert plan("--forget", "--scene", NAME)["forgotten"] == 1
    assert plan("--particles", 10**6, *asked)["mode"] == "refused"
    assert vramguard("plan", "--forget").stdout == "forgot 1 measurement\n"
    assert plan("--list")["measurements"] == []


def test_a_stored_file_of_version_1_opens_whole(cache_folder):
    stored = rates.VERSION_1.read_text()
    cache_folder.mkdir()
    (cache_folder / "rates").write_text(stored)
    listed = plan("--list")
    lines = ["{mode} {particles} {bytes} {scene}".format(**sample) for sample in listed["measurements"]]
    assert (lines, listed["stderr"]) == (stored.splitlines()[1:-1], "")
    assert {line.split()[0] for line in lines} == {"eager", "graphs"}
    for sample in listed["measurements"]:
        seen = plan("--particles", sample["particles"], "--scene", sample["scene"], "--free", "8GiB")
        assert seen[f"{sample['mode'].removesuffix('s')}_basis"] == "measured"
    assert (cache_folder / "rates").read_text() == stored


def test_a_damaged_file_is_set_aside_with_a_warning(cache_folder):
    rates.write(cache_folder, *SAMPLES)
    damaged = (cache_folder / "rates").read_text().replace("600", "100")
    (cache_folder / "rates").write_text(damaged)
    seen = plan("--particles", 10**6, "--free", "8GiB", "--scene", NAME)
    assert (seen["status"], seen["eager_basis"]) == (0, "default")
    assert f"set aside as '{cache_folder}/rates.damaged'" in seen["stderr"]
    assert (cache_folder / "rates.damaged").read_text() == damaged
    assert plan("--list")["stderr"] == ""


def test_a_newer_file_is_left_alone(cache_folder):
    cache_folder.mkdir()
    (cache_folder / "rates").write_text("vramguard rates 2\nwho knows\n")
    assert "written by a newer vramguard" in plan("--list")["stderr"]
    assert vramguard("plan", "--forget").returncode == 1
    assert (cache_folder / "rates").read_text() == "vramguard rates 2\nwho knows\n"


def test_planning_makes_no_file(cache_folder):
    assert plan("--particles", 5, "--free", "1G", "--scene", NAME)["status"] == plan("--forget")["status"] == 0
    assert not cache_folder.exists()
