"""Warp in one process with PyTorch, CuPy or JAX, and in a C++ program that is linked against it."""

import importlib.util
import shutil

import pytest

from tests.gpu.cases.names import MAIN, load
from tests.support import shim
from tests.support.driver import MIB
from tests.support.launch import call, run
from tests.support.paths import BUILD, ROOT, warp_folder

pytestmark = pytest.mark.gpu

LIMIT = "3GiB"


def need(package):
    if importlib.util.find_spec(package) is None:
        pytest.skip(f"no {package}")


def leave_an_idle_cache(package):
    if package == "torch":
        import torch

        torch.empty(2355 * MIB, dtype=torch.uint8, device="cuda")
    elif package == "cupy":
        import cupy

        cupy.empty(2355 * MIB, dtype="uint8")
    else:
        import jax.numpy

        jax.numpy.zeros(16).block_until_ready()


def take_one_gib(package, kind, during_capture=False):
    import warp as wp

    load()
    first = wp.zeros(1, dtype=wp.uint8)
    leave_an_idle_cache(package)

    def array():
        wp.copy(first, wp.full(1024 * MIB, 7, dtype=wp.uint8), count=1)

    def graph():
        with wp.ScopedCapture() as capture:
            array()
        wp.capture_launch(capture.graph)

    work = array if kind == "array" else graph
    if during_capture:
        with wp.ScopedCapture(stream=wp.Stream(), capture_mode=wp.CaptureMode.RELAXED):
            error = shim.error_of(work)
    else:
        error = shim.error_of(work)
    return f"{type(error).__name__}: {error}" if error else int(first.numpy()[0])


@pytest.mark.parametrize("kind", ["array", "graph"])
@pytest.mark.parametrize("package", ["torch", "cupy"])
def test_an_idle_cache_gives_way(package, kind):
    need(package)
    assert call(take_one_gib, package, kind, warp=MAIN, limit=LIMIT).value == 7
    assert "RuntimeError" in call(take_one_gib, package, kind, warp=MAIN, limit=LIMIT, guard="off").value


def test_during_a_capture_the_exception_says_how_to_empty_it(record_property):
    need("torch")
    message = call(take_one_gib, "torch", "array", True, warp=MAIN, limit=LIMIT).value
    record_property("message", message)
    assert message.startswith("NativeMemoryError: Failed to allocate")
    assert "PyTorch" in message
    assert "empty_cache" in message


@pytest.mark.parametrize(("kind", "error"), [("array", "NativeMemoryError"), ("graph", "CapacityError")])
def test_the_exception_names_jax_and_its_setting(kind, error, record_property):
    need("jax")
    message = call(take_one_gib, "jax", kind, warp=MAIN, limit=LIMIT).value
    record_property("message", message)
    assert message.startswith(error)
    assert "JAX" in message
    assert "XLA_PYTHON_CLIENT" in message


def test_a_program_that_is_linked_against_warp(tmp_path):
    if shutil.which("g++") is None:
        pytest.skip("no g++")
    folder, program = warp_folder(MAIN) / "warp/bin", tmp_path / "linked"
    includes = [f"-I{path}" for path in (ROOT, BUILD / "cuda-include", "/usr/local/cuda/include")]
    source = ROOT / "tests/programs/linked_to_warp.cpp"
    linking = (f"-L{folder}", "-l:warp.so", f"-Wl,-rpath,{folder}", "-o", program)
    built = run("g++", "-std=c++20", *includes, source, *linking, shim=False)
    assert built.returncode == 0, built.stderr
    said = [run(program, **how).stdout for how in ({}, {"loan": 0}, {"guard": "off"})]
    assert said == ["right\n", "reported, and then right\n", "lost\n"]
