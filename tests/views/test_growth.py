"""Memory that grows from step to step, in `fit`, `report` and `top`. growth_test.cpp has the rules."""

import subprocess

import pytest

from tests.support.command import read_record, vramguard
from tests.support.driver import MIB
from tests.support.fit import fit, line_with, sized
from tests.support.launch import environment
from tests.views.readers import fetched
from tests.views.test_top import eventually, listed

LEAKS = [
    (("steps", 100, 100), "# leaks buffers", MIB),
    (("transformer", 1, 16, 100, 1024), "# leaks tensors", MIB),
    (("history", 100), "# swells", MIB // 2),
]


def recorded(path, words, *flags):
    done = vramguard("run", "--sim", "l4", *flags, "--report", path, "--", *sized(*words))
    assert "grow" not in done.stderr
    return read_record(path)


@pytest.mark.parametrize(("words", "mark", "each"), LEAKS)
def test_report_names_the_line(tmp_path, words, mark, each):
    (site,) = recorded(tmp_path / "run.vg", words)["growing"]
    assert (site["line"].startswith(line_with(mark)), site["bytes_per_step"]) == (True, each)
    assert site["seconds_until_full"] * site["bytes_per_second"] == pytest.approx(22 << 30, rel=0.1)
    for flags in ((), ("--full",)):
        text = vramguard("report", *flags, tmp_path / "run.vg").stdout
        assert "Its memory grows from step to step. At this rate cuda:0 would be full in " in text
        assert f"/s) at {site['line']}" in text


@pytest.mark.parametrize(("words", "mark", "each"), LEAKS)
def test_fit_names_the_line(words, mark, each):
    done = fit("--sim", "l4", "--estimate", "--", *sized(*words))
    (site,) = done.result["growing"]
    assert (site["line"].startswith(line_with(mark)), site["bytes_per_step"]) == (True, each)
    assert "Warning: memory grows from step to step" in done.stderr


def test_a_run_that_died_of_it_names_it_on_the_page_too(tmp_path):
    record = recorded(tmp_path / "run.vg", ("steps", 100, 100), "--limit", "64MiB")
    assert (record["exit_status"], record["growing"][0]["seconds_until_full"]) == (1, 0)
    vramguard("report", "--html", tmp_path / "run.html", tmp_path / "run.vg")
    assert "Memory grows from step to step" in (tmp_path / "run.html").read_text()


@pytest.mark.parametrize("words", [("steps", 100, 0), ("steps", 100, 70), ("transformer", 1, 16, 100), ("loads", 40)])
def test_what_levels_off_is_not_named(tmp_path, words):
    record = recorded(tmp_path / "run.vg", words)
    assert (record["exit_status"], record["growing"]) == (0, [])


def test_top_names_it_for_as_long_as_it_grows():
    words = [str(word) for word in sized("steps_until_told")]
    with subprocess.Popen(words, env=environment(sim="h100"), stdin=subprocess.PIPE, bufsize=0) as job:
        try:
            line = line_with("# leaks while watched") + "steps_until_told"
            assert eventually(lambda: [site["line"] for site in listed().get(job.pid, {}).get("growing", [])] == [line])
            assert eventually(lambda: f"The memory of process {job.pid} grows" in vramguard("top", "--once").stdout)
            metrics = vramguard("top", "--prometheus").stdout
            for name in ("growth_bytes_per_second", "until_full_seconds"):
                assert f'vramguard_{name}{{pid="{job.pid}",' in metrics
            subprocess.run([fetched("promtool"), "check", "metrics"], input=metrics, text=True, check=True)
            job.stdin.write(b"\n")
            assert eventually(lambda: listed()[job.pid]["growing"] == [])
        finally:
            job.kill()
