"""Holders and lines are named in the words of whoever wrote the program."""

import ctypes
import re
import shutil

import pytest

from tests.support import driver, shim
from tests.support import memory_kinds as kinds
from tests.support.command import read_record, vramguard
from tests.support.driver import MIB
from tests.support.launch import call
from tests.support.mock_torch import Allocator
from tests.support.paths import PROGRAMS

SIM = "l4:1GiB"
INSTALLED = "/env/lib/python3.12/site-packages"
WARP, BUILDER = f"{INSTALLED}/warp/_src/context.py", f"{INSTALLED}/newton/_src/sim/builder.py"


def through(*requests):
    """Each request is its MiB, and the files of its frames, the innermost first."""
    driver.start()
    for mib, files in requests:
        function = driver.cuda().cuMemAlloc_v2
        for file in files:
            scope = {"inner": function}
            exec(compile("def outer(*arguments): return inner(*arguments)", file, "exec"), scope)
            function = scope["outer"]
        function(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(mib * MIB))
    return shim.last_report()


@pytest.mark.parametrize(
    ("files", "holder"),
    [
        ([f"{INSTALLED}/cuda/core/_memory.py", f"{INSTALLED}/numba_cuda/numba/cuda/driver.py"], "Numba"),
        ([f"{INSTALLED}/cupy/cuda/memory.py"], "CuPy"),
        (["/src/warp/_src/context.py"], "Warp"),
        ([f"{INSTALLED}/pycuda/driver.py"], "pycuda"),
        (["/usr/lib/python3.12/contextlib.py"], "main.py"),
    ],
)
def test_a_call_through_ctypes_belongs_to_whoever_made_it(files, holder, tmp_path):
    files = [*files, "/home/main.py"]
    report = call(through, (8, files), (2048, files), sim=SIM, report=tmp_path / "run").value
    assert f": {holder} asked for 2 GiB" in report
    assert f"held 8 MiB: 8 MiB {holder}.\n" in report
    assert {site["holder"] for site in read_record(tmp_path / "run")["sites"]} == {holder}


def test_the_users_line_groups_the_lines_of_the_library_that_it_called(tmp_path):
    mesh = f"{INSTALLED}/newton/_src/geometry/mesh.py"
    requests = [
        (30, [WARP, BUILDER, "/home/sim.py"]),
        (20, [WARP, mesh, BUILDER, "/home/sim.py"]),
        (10, [WARP, "<string>", "/home/sim.py"]),
        (4, ["/home/other.py"]),
        (2048, [WARP, mesh, BUILDER, "/home/sim.py"]),
    ]
    report = call(through, *requests, sim=SIM, report=tmp_path / "run").value
    groups = (
        "      60 MiB at /home/sim.py:1 in outer\n"
        "          30 MiB via newton/_src/sim/builder.py:1 in outer\n"
        "          20 MiB via newton/_src/geometry/mesh.py:1 in outer (and 1 more)\n"
        "       4 MiB at /home/other.py:1 in outer\n"
    )
    assert "Asked at /home/sim.py:1 in outer\n    via newton/_src/geometry/mesh.py:1 in outer\n" in report
    assert groups in report
    assert "Held at the peak:\n" + groups in vramguard("report", tmp_path / "run").stdout
    assert "10 MiB via warp/_src/context.py:1" in vramguard("report", "--full", tmp_path / "run").stdout
    assert read_record(tmp_path / "run")["sites"][2]["library_line"] == "warp/_src/context.py:1 in outer"


def test_long_paths_do_not_push_the_way_out_off_the_report():
    requests = [(mib, [f"/{'ü' * 900}/{mib}.py"]) for mib in (*range(1, 12), 2048)]
    assert call(through, *requests, sim=SIM).value.splitlines()[-1].startswith("  To go on in host memory: ")


def beside_pytorch(asker, mib=500):
    torch = Allocator()
    torch.make(200)
    torch.make(400)
    torch.drop(400)
    torch.make(mib) if asker == "torch" else kinds.fits(kinds.plain, mib * MIB)
    return shim.last_report(), torch.profiled()


def test_pytorchs_idle_cache_is_shown_with_the_way_to_free_it_and_its_profiler_still_hears_all():
    report, profiled = call(beside_pytorch, "other", sim=SIM).value
    assert "held 600 MiB: 600 MiB PyTorch (400 MiB of it idle cache).\n" in report
    assert "PyTorch keeps 400 MiB as idle cache: call torch.cuda.empty_cache() first." in report
    assert profiled == 200


def test_pytorch_is_not_told_to_do_what_it_does_by_itself():
    report, _ = call(beside_pytorch, "torch", sim=SIM).value
    assert ": PyTorch asked for 500 MiB" in report
    assert ("expandable_segments:True" in report, "empty_cache" in report) == (True, False)


def test_a_cache_that_is_too_small_to_help_is_not_the_way_out():
    assert "empty_cache" not in call(beside_pytorch, "other", 900, sim=SIM).value[0]


def beside_another(path):
    framework = Allocator(path)
    framework.make(768)
    framework.drop(768)
    kinds.fits(kinds.plain, 500 * MIB)
    return shim.last_report()


@pytest.mark.parametrize(
    ("file", "env", "holder", "advice"),
    [
        ("xla_cuda_plugin.so", {}, "JAX", "XLA_PYTHON_CLIENT_PREALLOCATE=false"),
        ("xla_cuda_plugin.so", {"XLA_PYTHON_CLIENT_PREALLOCATE": "False"}, "JAX", None),
        ("site-packages/cupy_backends/runtime.cpython-312-x86_64-linux-gnu.so", {}, "CuPy", "free_all_blocks()"),
        ("warp.so", {}, "Warp", None),
        ("libmine.so", {}, "libmine.so", None),
    ],
)
def test_other_frameworks_are_named_by_their_libraries(file, env, holder, advice, tmp_path):
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    report = call(
        beside_another, str(shutil.copy(PROGRAMS / "libc10_cuda.so", tmp_path / file)), sim=SIM, env=env
    ).value
    assert f"held 768 MiB: 768 MiB {holder}.\n" in report
    lines = report.partition("or ask for less.\n")[2].splitlines()[:-2]
    assert [advice in line for line in lines] == ([True] if advice else [])


def on_pytorchs_threads():
    torch = Allocator()
    torch.make_on_thread(30, "pt_autograd_0")
    torch.make_on_thread(20, "pt_pin_memory")
    torch.make_on_thread(2048, "pt_autograd_0")
    return shim.last_report()


def test_the_backward_pass_is_called_so(tmp_path):
    report = call(on_pytorchs_threads, sim=SIM, report=tmp_path / "run").value
    groups = "30 MiB at PyTorch's backward pass\n      20 MiB at one of PyTorch's own threads\n"
    assert "Asked at PyTorch's backward pass\n" in report
    assert groups in report
    assert "Held at the peak:\n      " + groups in vramguard("report", tmp_path / "run").stdout


def test_no_view_but_the_json_has_glue_or_template_arguments(tmp_path):
    call(beside_pytorch, "other", sim=SIM, report=tmp_path / "run")
    noise = re.compile(r"libffi|_ctypes|ffi_call|std::map")
    assert set(noise.findall(vramguard("report", "--json", tmp_path / "run").stdout)) >= {"libffi", "std::map"}
    views = [vramguard("report", "--full", tmp_path / "run").stdout]
    for flag in ("--html", "--trace", "--torch-snapshot"):
        assert vramguard("report", flag, tmp_path / flag[2:], tmp_path / "run").returncode == 0
        views.append((tmp_path / flag[2:]).read_text(errors="replace").rpartition('{"format":1,')[2])
    for view in views:
        assert ("<...>(unsigned long)" in view.replace("\\u003c", "<"), "PyTorch (plain)" in view) == (True, True)
        assert noise.findall(view) == []
