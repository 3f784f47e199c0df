"""Each allocation's stack, in machine code and in Python."""

import json
import re
import sys

import pytest

from tests.shim import python_lines
from tests.shim.test_naming import through
from tests.support.command import read_record, vramguard
from tests.support.launch import call, run
from tests.support.paths import PROGRAMS, SHIM, SIM_FOLDER
from tests.support.pythons import MINORS, find_python

SIM = "l4:1GiB"


@pytest.mark.unsanitized
@pytest.mark.parametrize("minor", MINORS)
def test_python_frames_are_those_of_pythons_own_traceback(minor, tmp_path):
    done = call(python_lines.from_many_places, python=find_python(minor), sim=SIM, report=tmp_path / "run")
    version, expected = done.value
    found = {}
    for site in read_record(tmp_path / "run")["sites"]:
        lines = tuple(frame for frame in site["stack"] if "+0x" not in frame and frame != "generated code")
        found[lines] = found.get(lines, 0) + site["live_bytes"]
    assert version == minor
    assert found == {tuple(stack): int(size) for size, stack in expected.items()}


def test_the_line_is_the_users_and_not_the_allocators():
    installed = "/env/lib/python3.12/site-packages"
    files = [
        "/src/warp/_src/context.py",
        f"{installed}/torch/nn/modules/linear.py",
        "/usr/lib/python3.12/contextlib.py",
        "<string>",
        f"{installed}/transformers/modeling.py",
        "/home/warp/newton/my\nmodel.py",
        "/home/main.py",
    ]
    assert "Asked at /home/warp/newton/my\\x0amodel.py:1 in outer\n" in call(through, (2048, files), sim=SIM).value


def sites_of_program(tmp_path, **how):
    assert run(PROGRAMS / "call_sites", sim=SIM, report=tmp_path / "run", **how).returncode == 0
    return read_record(tmp_path / "run")["sites"]


def functions_of(site):
    return re.findall(r"::(take|make_\w+|step)\(", "\n".join(site["stack"]))


@pytest.mark.parametrize("unwinder", ["libunwind", "the compiler's"])
def test_callers_at_the_same_depth_are_told_apart(unwinder, tmp_path):
    if unwinder != "libunwind":
        (tmp_path / "libunwind.so.8").write_text("not a library")
    sites = sites_of_program(tmp_path, env={"LD_LIBRARY_PATH": f"{tmp_path}:{SIM_FOLDER}"})
    assert [(functions_of(site)[:3], site["requests"], site["live_bytes"]) for site in sites] == [
        (["take", "make_grid", "step"], 3, 3072),
        (["take", "make_particles", "step"], 3, 6144),
        (["take", "make_grid", "step"], 2, 2048),
        (["take", "make_particles", "step"], 2, 4096),
    ]
    assert re.search(r"take\(unsigned long\) at \S*call_sites.cpp:\d+ \(call_sites\+0x", sites[0]["line"])


def test_a_sites_name_is_the_same_in_every_run_and_fails_that_site(tmp_path):
    names = [site["site"] for site in sites_of_program(tmp_path)]
    assert names == [site["site"] for site in sites_of_program(tmp_path)]
    done = run(PROGRAMS / "call_sites", sim=SIM, fail_at=names[3], report=tmp_path / "run")
    assert done.returncode == 1
    assert f"Asked at site {names[3]} in call_sites" in done.stderr
    assert f"vramguard report {tmp_path}/run" in done.stderr


@pytest.mark.unsanitized
def test_thousands_of_sites_at_one_depth_are_told_apart_and_known_again(tmp_path):
    assert run(PROGRAMS / "many_sites", 1200, sim=SIM, report=tmp_path / "run").returncode == 0
    sites = read_record(tmp_path / "run")["sites"]
    assert [site["requests"] for site in sites] == 1200 * [2]
    assert [int("".join(re.findall(r"step<(\d)>", "".join(site["stack"])))) for site in sites] == list(range(1200))


UNREAD = "cannot read the frames of Python 3.99.0, so sites have no line of Python"


@pytest.mark.unsanitized
def test_a_python_whose_frames_cannot_be_read_is_named_in_the_report_and_by_sweep(tmp_path):
    future = PROGRAMS / "libfuture_python.so"
    how = {"sim": SIM, "env": {"LD_PRELOAD": f"{future}:{SHIM}"}}
    assert UNREAD in run(PROGRAMS / "call_sites", fail_at=2, report=tmp_path / "run", **how).stderr
    assert UNREAD in vramguard("report", tmp_path / "run").stderr
    done = vramguard("sweep", "--list", "--", PROGRAMS / "call_sites", sim=SIM, env={"LD_PRELOAD": str(future)})
    assert done.stderr.count(UNREAD) == 1


@pytest.mark.parametrize(
    ("pretence", "words"),
    [
        ("import sys; sys.version = '3.99.0 (main)'", UNREAD),
        ("import sysconfig; sysconfig.get_config_vars()['Py_GIL_DISABLED'] = 1", "(free-threaded), so sites"),
    ],
)
def test_doctor_warns_of_such_a_python(pretence, words, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(pretence)
    done = vramguard("doctor", "--json", "--python", sys.executable, sim=SIM, env={"PYTHONPATH": str(tmp_path)})
    (check,) = [one for one in json.loads(done.stdout)["checks"] if one["check"] == "python"]
    assert (check["verdict"], words in check["summary"]) == ("warning", True)


def in_a_native():
    from tests.shim.standin_cases import CASES, Bench

    CASES["Sum"](Bench()).call()


def test_a_natives_stack_runs_through_the_guard_to_python(tmp_path):
    call(in_a_native, sim=SIM, report=tmp_path / "run")
    (site,) = [site for site in read_record(tmp_path / "run")["sites"] if site["native"] and site["requests"]]
    stack = "\n".join(site["stack"])
    assert (site["library"], site["native"]) == ("libstandin.so", "wp_array_sum_float_device")
    assert re.search(r"allocate_in_order.*wp_array_sum_float_device.*ffi.*in call\n.* in in_a_native", stack, re.DOTALL)
    assert "libvramguard" not in stack
