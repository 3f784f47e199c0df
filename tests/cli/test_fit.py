"""`vramguard fit`, on the simulated driver."""

import json
import os
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.command import read_record, vramguard
from tests.support.driver import MIB
from tests.support.fit import fit, line_with, sized
from tests.support.launch import environment, run
from tests.support.paths import COMMAND
from tests.views.test_top import eventually

KIB = 1024
SMALL = ("--sim", "l4:64MiB")
LINEAR = sized("linear", "{}")
MOST_LINEAR = (64 - 20) * MIB // (8 * KIB)


def answer(*words, **how):
    done = fit(*words, **how)
    assert done.returncode == 0, done.stderr
    return done.result


def completes(flags, *words):
    return vramguard("run", *flags, "--", *sized(*words)).returncode == 0


def completed_numbers(result):
    return [run["number"] for run in result["runs"] if run["outcome"] == "completed" and not run["with_spill"]]


@pytest.mark.parametrize(
    ("name", "largest"),
    [("linear", MOST_LINEAR), ("square", 1859), ("cube", 177), ("crashes_when_full", 8192), ("two_workers", 8192)],
)
def test_plain_growth_is_found_exactly_in_six_runs(name, largest):
    result = answer(*SMALL, "--", *sized(name, "{}"))
    assert (result["largest"], result["too_large"], result["bound"]) == (largest, largest + 1, "memory")
    assert (result["simulated"], result["preallocation"], result["growing"]) == (True, None, [])
    assert len(result["runs"]) <= 6


@pytest.mark.parametrize(
    ("name", "largest"), [("phases", 16384), ("pooled", 8064), ("doubling", 26), ("jumps", 9000), ("adapts", 8192)]
)
def test_awkward_growth_is_found_within_five_percent(name, largest):
    result = answer(*SMALL, "--", *sized(name, "{}"))
    assert largest / 1.05 <= result["largest"] <= largest
    assert result["largest"] == max(completed_numbers(result))


def test_growth_that_falls_at_times_gives_a_number_that_runs():
    largest = answer(*SMALL, "--", *sized("sawtooth", "{}"))["largest"]
    assert largest > (64 - 12) * MIB // (16 * KIB) / 1.05
    assert completes(SMALL, "sawtooth", largest)


def test_within_zero_is_exact():
    assert answer(*SMALL, "--within", "0", "--min", 8000, "--", *sized("jumps", "{}"))["largest"] == 9000


@pytest.mark.parametrize("words", [("{}", 128), (8, "{}")], ids=["batch", "length"])
def test_a_caching_allocator_that_flushes_and_fragments(words):
    flags = ("--sim", "h100", "--limit", "2GiB")
    result = answer(*flags, "--", *sized("transformer", *words))
    more = result["largest"] * 105 // 100 + 1
    assert not completes(flags, "transformer", *(more if word == "{}" else word for word in words))
    assert len(result["runs"]) <= 6
    (pytorch,) = result["memory"]["holders"]
    assert (pytorch["holder"], pytorch["fixed_bytes"]) == ("PyTorch", pytest.approx(3 * 37 * MIB, rel=0.03))
    scores = next(line for line in result["memory"]["lines"] if line["line"].startswith(line_with("(scores))[1])")))
    batch, length = (result["largest"] if word == "{}" else word for word in words)
    assert (scores["fixed_bytes"], scores["bytes"]) == (0, pytest.approx(6 * 24 * batch * length**2, rel=0.2))


def test_a_graph_that_was_refused_counts_in_what_its_run_needed():
    flags = ("--sim", "l4", "--limit", "2GiB")
    (refused,) = fit(*flags, "--min", 11000, "--", *sized("graph_of_a_native", "{}")).result["runs"]
    assert refused["bytes_at_failure"] >= 11000 * 192 * KIB


@pytest.mark.parametrize("mib", [1500, 2030, 3000])
def test_a_scene_with_a_graph_takes_six_runs(mib):
    flags = ("--sim", "l4", "--limit", f"{mib}MiB")
    result = answer(*flags, "--", *sized("graph_of_a_native", "{}"))
    assert not completes(flags, "graph_of_a_native", result["largest"] * 105 // 100 + 1)
    assert len(result["runs"]) <= 6


def test_a_workspace_that_is_reached_by_another_path_is_still_fixed():
    memory = answer(*SMALL, "--", *sized("two_paths", "{}"))["memory"]
    assert (memory["fixed_bytes"], memory["bytes_each"]) == (8 * MIB, 8 * KIB)


def test_what_is_fixed_and_what_grows():
    memory = answer(*SMALL, "--", *LINEAR)["memory"]
    lines = [(line["fixed_bytes"], line["bytes_each"]) for line in memory["lines"]]
    assert lines == [(0, 8 * KIB), (20 * MIB, 0)]
    assert memory["lines"][1]["line"] == line_with("take(20 * MIB)") + "linear"
    assert (memory["bytes"], memory["power"]) == (64 * MIB, pytest.approx(1))
    assert answer(*SMALL, "--", *sized("cube", "{}"))["memory"]["power"] == pytest.approx(3, rel=0.01)


def test_the_next_size_is_run_with_spill_by_a_command_that_works_as_printed():
    done = fit("--sim", "l4", "--limit", "256MiB", "--step", 4096, "--", *LINEAR)
    following = done.result["next"]
    assert (done.result["largest"], following["number"], following["measured"]) == (28672, 32768, True)
    assert following["needed_bytes"] == 276 * MIB
    assert following["spilled_bytes"] >= 20 * MIB
    assert shlex.join(following["command"]) in done.stderr
    assert "spilled" in run(COMMAND, *following["command"][1:], shim=False).stderr


@pytest.mark.parametrize(
    ("flags", "largest", "bound"),
    [
        (("--max", 1000), 1000, "max"),
        (("--min", 5600), MOST_LINEAR, "memory"),
        (("--min", 0, "--step", 1000), 5000, "memory"),
        (("--min", 150, "--max", 950, "--step", 100), 900, "max"),
        (("--margin", "25%"), 28 * 128, "memory"),
        (("--limit", "50%", "--margin", "2MiB"), 10 * 128, "memory"),
    ],
)
def test_the_range_and_the_margin(flags, largest, bound):
    result = answer(*SMALL, *flags, "--", *LINEAR)
    assert (result["largest"], result["bound"]) == (largest, bound)
    given = {"--min": 1, "--max": 10**9, "--step": 1} | dict(zip(flags[::2], flags[1::2], strict=True))
    for number in completed_numbers(result):
        assert (given["--min"] <= number <= given["--max"], number % given["--step"]) == (True, 0)


def test_with_spill_the_host_counts_as_room():
    largest = answer("--sim", "l4", "--limit", "128MiB", "--spill", "128MiB", "--", *LINEAR)["largest"]
    assert 128 * MIB < 20 * MIB + largest * 8 * KIB <= 256 * MIB


def test_loans_count_unless_they_are_turned_off():
    words = ("--", *sized("scratch_of_a_native", "{}"))
    flags = ("--sim", "l4", "--limit", "32MiB", "--min", 1200000, "--max", 1200000)
    lent, refused = fit(*flags, *words), fit(*flags, "--loan", 0, *words)
    assert (lent.returncode, refused.returncode) == (0, 3), lent.stderr + refused.stderr
    assert "--loan 0 rules that out" in lent.stderr
    assert lent.result["runs"][0]["lendable_bytes"] > 0


@pytest.mark.parametrize(
    ("words", "env"), [(("WORLDS={}",), {}), (("env", "WORLDS={}"), {}), ((), {"WORLDS": "{}"})], ids=str
)
def test_the_number_can_go_in_a_variable(words, env):
    result = answer(*SMALL, "--min", 5000, "--", *words, *sized("from_variable"), env=env)
    assert result["largest"] == MOST_LINEAR
    assert f"WORLDS={MOST_LINEAR + 1}" in result["next"]["command"]


def test_kept_runs_show_that_words_arrive_as_they_are(tmp_path):
    script = f'echo "$@"; exec {shlex.join(map(str, sized("level", 0)))}'
    words = ("sh", "-c", script, "sh", "{}x{}", "{{}}", "$HOME; '", "--token", "hunter2")
    done = fit(*SMALL, "--max", 1, "--keep", tmp_path / "kept", "--", *words)
    assert (tmp_path / "kept/run-1/stdout").read_text() == "1x1 {} $HOME; ' --token hunter2\n"
    assert "hunter2" not in done.stdout
    assert read_record(next((tmp_path / "kept/run-1/records").iterdir()))["timeline"]["peak_bytes"] == MIB


def test_memory_that_does_not_grow_ends_the_search():
    done = fit(*SMALL, "--", *sized("level", "{}"))
    assert (done.returncode, done.result["bound"], "did not grow" in done.stderr) == (0, "no-growth", True)


@pytest.mark.parametrize("flags", [("--min", 6000), ("--margin", "50MiB"), ("--margin", "100%"), ("--margin", "1TiB")])
def test_nothing_fits(flags):
    done = fit(*SMALL, *flags, "--", *LINEAR)
    assert (done.returncode, done.result["largest"], "Nothing fits: " in done.stderr) == (3, None, True)


def test_a_share_of_the_card_is_recognised():
    done = fit(*SMALL, "--", *sized("preallocates", "{}"))
    assert 768 / 1.05 <= done.result["largest"] <= 768
    assert done.result["preallocation"]["share"] == 0.75
    assert "preallocates 75% of the room" in done.stderr
    assert answer(*SMALL, "--", *sized("preallocates", 100))["needed_bytes"] == 9 * MIB


def test_a_large_buffer_of_a_fixed_size_is_no_share():
    result = answer(*SMALL, "--", *sized("huge_and_fixed", "{}"))
    assert (result["largest"], result["preallocation"]) == (3072, None)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("breaks", "{}", 0), "ValueError: the scene takes no more than 19"),
        (("breaks", "{}", 1), "ValueError: the scene takes no more than 19"),
        (("breaks", "{}", 2), "signal 6"),
        (("probes_last", "{}"), "exit status 7"),
        (("breaks", 20, 1), "exit status 1"),
    ],
)
def test_another_failure_is_not_taken_for_too_large(words, said):
    done = fit(*SMALL, "--", *sized(*words))
    assert (done.returncode, done.result["error"]["outcome"]) == (1, "failed")
    assert done.result.get("largest") is done.result.get("needed_bytes") is None
    assert (said in done.stderr, "not for lack of device memory" in done.stderr) == (True, True)


def are_gone(pids):
    return not any(Path(f"/proc/{pid}").exists() for pid in pids.read_text().split())


def test_a_hang_is_reported_as_one():
    done = fit(*SMALL, "--timeout", "0.2", "--", "sleep", "{}00")
    assert (done.returncode, done.result["error"]["outcome"], done.result["too_large"]) == (1, "hung", None)
    assert "hung with 1 " in done.stderr


def test_ctrl_c_leaves_no_process_and_no_file(tmp_path):
    (tmp_path / "tmp").mkdir()
    words = [str(word) for word in (COMMAND, "fit", *SMALL, "--", *sized("breaks", "{}", 3))]
    how = {"env": environment(shim=False, env={"TMPDIR": str(tmp_path / "tmp")}), "cwd": tmp_path, "text": True}
    pids = tmp_path / "pids"
    with subprocess.Popen(
        words, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **how
    ) as process:
        has_started = eventually(lambda: pids.exists() and len(pids.read_text().split()) == 2)
        process.send_signal(signal.SIGINT)
        said = process.communicate()[1]
    assert (has_started, process.returncode, are_gone(pids)) == (True, -signal.SIGINT, True)
    assert "Run 1 with 1: completed" in said
    assert os.listdir(tmp_path / "tmp") == []


@pytest.mark.parametrize("words", [("linear", 1000), ("pooled", 5000), ("transformer", 8, 256), ("idle_cache",)])
def test_the_need_runs_as_a_limit_and_a_tenth_less_does_not(words):
    result = answer("--sim", "l4", "--", *sized(*words))
    need = result["needed_bytes"]
    assert (result["confirmed"], result["fits"]) == (True, True)
    assert [completes(("--sim", "l4", "--limit", limit), *words) for limit in (need, need * 9 // 10)] == [True, False]


def test_an_estimate_leaves_out_the_idle_cache_and_adds_the_margin():
    result = answer("--sim", "l4", "--estimate", "--margin", "10MiB", "--", *sized("idle_cache"))
    (only,) = result["runs"]
    assert (only["in_use_bytes"], only["idle_cache_bytes"], result["confirmed"]) == (24 * MIB, 112 * MIB, False)
    assert 34 * MIB <= result["needed_bytes"] <= 36 * MIB


def test_a_need_beyond_the_card_is_measured_with_spill():
    words = ("--", *sized("linear", 25600))
    result = answer("--sim", "l4:128MiB", *words)
    assert (result["needed_bytes"], result["confirmed"], result["fits"]) == (220 * MIB, False, False)
    for cap in ("32MiB", "off"):
        done = fit("--sim", "l4:128MiB", f"--spill={cap}", *words)
        assert (done.returncode, done.result["needed_bytes"]) == (3, None)


def test_the_out_of_memory_report_gives_a_command_that_works(tmp_path):
    (tmp_path / "job.py").write_text("from tests.programs.sized import *\ndriver.start(); linear(25600)")
    how = {"sim": "l4", "cwd": tmp_path}
    report = vramguard("run", "--limit", "128MiB", "--", "python3", "job.py", **how).stderr
    command = shlex.split(report.partition("To find what would fit: ")[2].splitlines()[0])
    assert command[:5] == ["vramguard", "fit", "--limit", "128MiB", "--"]
    assert json.loads(vramguard("fit", "--json", *command[2:], **how).stdout)["needed_bytes"] == 220 * MIB


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("--min", 5, "--max", 4, "--", "true", "{}"), "--min 5 is above --max 4"),
        (("--min", 5, "--max", 7, "--step", 4, "--", "true", "{}"), "no multiple of --step 4"),
        (("--step", 0, "--", "true", "{}"), "--step '0': expected a whole number"),
        (("--max", "1e6", "--", "true", "{}"), "--max '1e6': expected a whole number"),
        (("--max", 4, "--", "true"), "need a {} in the command"),
        (("--estimate", "--", "true", "{}"), "--estimate is for a command without {}"),
        (("--margin", 10, "--", "true"), "'10': "),
        (("--within", 5, "--", "true"), "such as 2%"),
        (("--keep", Path(__file__).parent, "--", "true"), "expected a new or empty folder"),
        (("--fail-at", 1, "--", "true"), "--fail-at: Not for fit"),
        (("--report", "run.vg", "--", "true"), "--keep keeps"),
        (("--", "VRAMGUARD_LIMIT={}MiB", "true"), "give it as a flag"),
        (("--", "WORLDS={}"), "name a program"),
    ],
)
def test_a_wrong_call(words, said):
    done = fit(*SMALL, *words)
    assert (done.returncode, said in done.stderr, done.stdout) == (2, True, ""), done.stderr


@pytest.mark.parametrize(
    ("words", "said"),
    [(("true",), "allocates no"), (("true", "{}"), "allocates no"), (("no-such", "{}"), "cannot run")],
)
def test_a_command_that_never_reaches_the_device(words, said):
    done = fit(*SMALL, "--", *words)
    assert (done.returncode, said in done.stderr) == (1, True)
