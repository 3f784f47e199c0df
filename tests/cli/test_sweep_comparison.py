"""What a sweep compares, and what it does when there is nothing to."""

import json
from xml.etree import ElementTree

import pytest

from tests.cli.test_sweep import PLANTED, sweep

pytestmark = pytest.mark.unsanitized

SILENT = {"LAST_WORD": ""}


def test_a_result_on_a_line_with_a_timing_is_compared():
    done = sweep("--", *PLANTED, "falls_back", "miscounts_beside_the_time", env=SILENT)
    assert (done.outcomes, done.result["output_varies"]) == (["completed", "wrong-result"], True)
    assert "two clean runs print different output: 'sum=42,took=" in done.stderr
    assert done.result["errors"] == []


@pytest.mark.parametrize(
    ("first", "second", "same", "wrong"),
    [
        ("sum 42 in  9.5 ms", "sum 42 in 10.25 ms", "sum 42 in 1.5e-3 ms", "sum -42 in 9.5 ms"),
        ('{"t":0.5,"sum":42}', '{"t":0.7,"sum":42}', '{"t":1.25,"sum":42}', '{"t":0.7,"sum":42.5}'),
        ("09:59:58,120 sum 42", "09:59:58,970 sum 42", "10:00:01,003 sum 42", "09:59:58,970 sum 0"),
        ("fell 1.5032 s in 3 s", "fell 1.5032 s in 4 s", "fell 1.5032 s in 5 s", "fell 1.6032 s in 4 s"),
        ("sum 42 in 0.1 s", "sum 42 in 0.1 s", "sum 42 in 1m 2s", "sum 0 in 0.1 s"),
        ("9:59:58 sum 42", "9:59:58 sum 42", "10:00:01 sum 42", "9:59:58 sum 0"),
        ("max 42 min 3", "max 42 min 3", "max 42 min 3", "max 0 min 3"),
        ("0:42", "0:42", "0:42", "0:41"),
        ("sum 42.000000525", "sum 42.000000384", "sum 42.000000911", "sum 0.000000000"),
        ("1: 100234 hits", "1: 100231 hits", "1: 100240 hits", "1: 0 hits"),
        ("pid 9001 sum 42", "pid 9003 sum 42", "pid 31000 sum 42", "pid 9003 sum 0"),
        ("run_901_sum_42|7", "run_903_sum_42|7", "run_3100_sum_42|7", "run_903_sum_0|7"),
        ("tmpk3x sum 42", "tmp8qa sum 42", "tmpa_4_z sum 42", "tmp8qa sum 0"),
        ("sum 42, 50.01 it/s", "sum 42, 50.02 it/s", "sum 42, 20.5 it/s", "sum 0, 50.02 it/s"),
        ("950 ms sum 42 r 0.3", "1 s 20 ms sum 42 r 0.7", "2 s sum 42 r 0.1", "950 ms sum 0 r 0.3"),
        ("a b sum 42 r 0.3", "c sum 42 r 0.7", "d e f sum 42 r 0.1", "c sum 0 r 0.7"),
        ("x 0|x 42", "x 0|x 1|x 42", "x 0|x 1|x 2|x 42", "x 0|x 0"),
        ("x 42|x 0", "x 42|x 0|x 1", "x 42", "x 0|x 0"),
        ("step 1 loss 0.31", "step 1 loss 0.32", "step 1 loss 0.3", "step 1 loss nan"),
        ("took 59s, sum 42", "took 1m 2s, sum 42", "took 1h 1m 0s, sum 42", "took 59s, sum 0"),
        ("1: 7 in 2 s|2: 8 in 2 s", "1: 7 in 3 s|2: 8 in 2 s", "1: 7 in 2 s|2: 8 in 9 s", "1: 8 in 2 s|2: 7 in 2 s"),
        ("compiling|sum 42", "sum 42", "sum 42", "sum 0"),
        ("tick 1|sum 42|bye", "tick 1|tick 2|sum 42|bye", "sum 42|bye", "tick 1|bye"),
        ("rank 0: 42|rank 1: 43", "rank 1: 43|rank 0: 42", "rank 0: 42|rank 1: 43", "rank 1: 0|rank 0: 42"),
        ("1|2", "1|2", "1|2", "2|1"),
    ],
)
def test_only_what_varies_is_left_out(first, second, same, wrong, tmp_path):
    """A `|` stands for a line's end."""
    for failed, outcome in ((same, "completed"), (wrong, "wrong-result")):
        texts = json.dumps([text.replace("|", "\n") + "\n" for text in (first, second, failed)])
        (tmp_path / "runs").unlink(missing_ok=True)
        done = sweep("--", *PLANTED, "prints_what_it_is_told", cwd=tmp_path, env={"TEXTS": texts})
        assert (done.outcomes, done.result["errors"]) == ([outcome], []), done.stderr


def test_ignore_leaves_whole_lines_out():
    done = sweep("--ignore", "^took [0-9]+$", "--ignore", "^sum", "--", *PLANTED, "prints_the_time", "miscounts")
    assert (done.outcomes, done.result["output_varies"]) == (["completed"], False)


def test_junit_says_what_was_left_out(tmp_path):
    def note(*faults):
        sweep("--junit", tmp_path / "x", "--", *PLANTED, *faults)
        return ElementTree.parse(tmp_path / "x").find("testsuite/properties/property[@name='output_varies']")

    assert "the parts that vary in 1 of 2 lines" in note("prints_the_time", "raises").get("value")
    assert note("raises") is None


@pytest.mark.parametrize("printing", [[], ["prints_the_time"], ["greets"], ["greets_from_c"]])
def test_a_sweep_that_compared_nothing_does_not_pass(printing, tmp_path):
    program = ("--junit", "x", "--", *PLANTED, *printing, "miscounts_into_a_file", "prints_as_warp_does")
    done = sweep(*program, cwd=tmp_path, env={"LAST_WORD": "Done.", "PYTHONUNBUFFERED": ""})
    assert (done.returncode, done.result["compared"]) == (1, {"lines": 0, "files": []})
    assert "nothing was compared" in done.stderr
    assert "--compare" in ElementTree.parse(tmp_path / "x").find(".//error").get("message")


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_only_what_follows_the_first_allocation_counts(unbuffered):
    done = sweep("--", *PLANTED, "greets", "miscounts", env=SILENT | {"PYTHONUNBUFFERED": unbuffered})
    assert (done.outcomes, done.result["compared"]["lines"]) == (["wrong-result"], 1)


def test_outcomes_alone_can_be_asked_for():
    done = sweep("--outcomes-only", "--", *PLANTED, "miscounts", "raises")
    assert (done.returncode, done.outcomes) == (0, ["completed", "clean-error"])
    assert "Compared: nothing" in done.stderr


def test_named_files_are_compared_and_end_as_a_clean_run_leaves_them(tmp_path):
    faults = ("falls_back", "skips_a_file", "miscounts_into_a_binary_file", "miscounts_into_a_file")
    flags = ("--compare", "result", "--compare", "results/", "--compare", "extra", "-j", 4)
    done = sweep(*flags, "--", *PLANTED, *faults, cwd=tmp_path, env=SILENT)
    assert (done.outcomes, done.result["errors"]) == (["completed", *3 * ["wrong-result"]], [])
    assert done.result["compared"] == {"lines": 0, "files": ["extra", "result", "results/sum"]}
    assert done.sites[1]["reason"] == "it did not write 'extra'"
    assert done.sites[2]["reason"] == "its 'results/sum' differs from the clean run's at offset 1"
    assert done.sites[3]["reason"].startswith("it wrote 'sum 0 at ")
    assert "--jobs is ignored" in done.stderr
    assert (tmp_path / "result").read_text().startswith("sum 42 ")


def test_a_file_that_the_command_does_not_write_is_refused_and_left_alone(tmp_path):
    (tmp_path / "input").write_text("sum 42\n")
    before = (tmp_path / "input").stat().st_mtime_ns
    done = sweep("--compare", "input", "--", *PLANTED, "raises", cwd=tmp_path)
    assert (done.returncode, (tmp_path / "input").stat().st_mtime_ns) == (1, before)
    assert "--compare 'input': the command does not write there" in done.stderr


def test_a_file_on_which_clean_runs_disagree_is_refused(tmp_path):
    script = 'printf "\\0%s" $$ > noise; exec "$@"'
    done = sweep("--compare", "noise", "--", "sh", "-c", script, "sh", *PLANTED, "raises", cwd=tmp_path)
    assert (done.returncode, "--compare 'noise': nothing there can be compared" in done.stderr) == (1, True)


def test_harm_that_outlasts_a_failed_run_is_an_error(tmp_path):
    done = sweep("--", *PLANTED, "leaves_a_lock", cwd=tmp_path)
    assert (done.returncode, done.outcomes) == (1, ["clean-error"])
    assert "a clean run at the end differs from those at the start (exit status 1)" in done.stderr
