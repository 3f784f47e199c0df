"""Other people's CUDA programs: the same results, the same count of bytes, and their own error at the limit."""

import ctypes
import importlib
import importlib.util
import os
import re
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import driver, memory_kinds, shim
from tests.support.command import read_record, vramguard
from tests.support.launch import call, run
from tests.support.paths import ROOT

pytestmark = [pytest.mark.gpu, pytest.mark.whole_gpu]  # A case holds about 15 GiB.

GIB = 1 << 30
LIMIT, TOO_MUCH = 4 * GIB, 7 * GIB // 2

# These allocate for themselves, and no framework counts that.
LIBRARIES_WITH_OWN_BUFFERS = re.compile(r"lib(nccl|cublas|cudnn|cusolver|cusparse|cufft)")

# The package, the workload, and its environment.
CASES = {
    "torch": ("torch", "pytorch.Default", {}),
    "torch-expandable": ("torch", "pytorch.Default", {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}),
    "torch-async": ("torch", "pytorch.Default", {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}),
    "torch-graphs": ("torch", "pytorch.Graphs", {}),
    "torch-compile": ("torch", "pytorch.Compiled", {}),
    "torch-loader": ("torch", "pytorch.Loader", {}),
    "torch-shared": ("torch", "pytorch.Shared", {}),
    "torch-nccl": ("torch", "pytorch.Nccl", {}),
    "jax": ("jax", "with_jax.Jax", {}),
    "cupy": ("cupy", "with_cupy.Cupy", {}),
    "numba": ("numba_cuda", "with_numba.Numba", {}),
}
HOLDERS = {"torch": "PyTorch", "jax": "JAX", "cupy": "CuPy", "numba_cuda": "Numba"}


def exercise(workload):
    module, name = workload.split(".")
    case = getattr(importlib.import_module(f"tests.gpu.frameworks.{module}"), name)()
    seen = {"result": case.work(), "reserved": case.reserved(), "total": case.total()}
    if record := os.environ.get("VRAMGUARD_REPORT"):
        sites = read_record(record.replace("%p", str(os.getpid())))["sites"]
        seen["beside"] = Counter()
        for site in sites:
            if LIBRARIES_WITH_OWN_BUFFERS.match(site["library"]) and not site["on_host"]:
                seen["beside"][site["library"]] += site["live_bytes"]
        seen["table"] = shim.usage().held - seen["beside"].total()
        largest = max(sites, key=lambda site: site["live_bytes"])
        seen["line"], seen["holder"] = largest["line"], largest["holder"]
    error = shim.error_of(case.take, TOO_MUCH)
    seen["error"] = error and any(kind.__name__ in case.errors for kind in type(error).__mro__)
    seen["message"] = str(error)[:200]
    return seen | {"again": case.work()}


@pytest.fixture(params=CASES)
def launch(request):
    package, workload, env = CASES[request.param]
    if importlib.util.find_spec(package) is None:
        pytest.skip(f"no {package}")

    def launch(**how):
        # Without a limit, JAX would take most of a card that other tests are using.
        is_greedy = package == "jax" and "limit" not in how
        share = {"XLA_PYTHON_CLIENT_MEM_FRACTION": f"{6 * GIB / card_bytes():.3f}"} if is_greedy else {}
        done = call(exercise, workload, env=env | share, **how)
        assert "vramguard:" not in done.stderr
        return done.value

    return launch


def measure_card():
    driver.call("cuInit", 0)
    return driver.output_of("cuDeviceTotalMem_v2", 0, kind=ctypes.c_size_t).value


def card_bytes():
    return call(measure_card, shim=False).value


def test_framework(launch, request, tmp_path, record_property):
    with ThreadPoolExecutor() as pool:
        hows = ({"shim": False}, {"report": tmp_path / "%p"}, {"limit": LIMIT})
        bare, guarded, limited = pool.map(lambda how: launch(**how), hows)
    record_property("figures", (guarded, limited["message"]))
    for seen in (guarded, limited):
        assert (seen["result"], seen["again"]) == (bare["result"], bare["again"])
    assert guarded["table"] == pytest.approx(guarded["reserved"], rel=0.01)
    assert guarded["total"] == bare["total"]
    assert (bare["error"], guarded["error"], limited["error"]) == (None, None, True)
    assert limited["total"] == LIMIT
    assert "/tests/gpu/frameworks/" in guarded["line"]
    assert guarded["holder"] == HOLDERS[CASES[request.node.callspec.params["launch"]][0]]


def run_out_beside_pytorch():
    import torch

    weights = torch.ones(GIB // 16, device="cuda", requires_grad=True)
    weights.sum().backward()  # The gradient is the cache's first growth on that thread.
    torch.empty(2 * GIB, dtype=torch.uint8, device="cuda")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
        torch.empty(GIB, dtype=torch.uint8, device="cuda")
    assert not memory_kinds.fits(memory_kinds.plain, 2 * GIB)
    idle = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
    return shim.last_report(), idle, max(event.device_memory_usage for event in profile.events())


@pytest.mark.skipif(importlib.util.find_spec("torch") is None, reason="no torch")
@pytest.mark.parametrize("allocator", ["", "expandable_segments:True"], ids=["default", "expandable"])
def test_the_report_speaks_of_pytorch(allocator, tmp_path, record_property):
    how = {"limit": LIMIT, "report": tmp_path / "run", "env": {"PYTORCH_CUDA_ALLOC_CONF": allocator}}
    report, idle, profiled = call(run_out_beside_pytorch, **how).value
    summary = vramguard("report", tmp_path / "run").stdout
    record_property("summary", summary)
    shown = re.search(r"PyTorch \((\S+) GiB of it idle cache\)", report)
    assert shown, report
    assert (float(shown[1]), profiled) == (pytest.approx(idle / GIB, abs=0.06), GIB)
    assert ("torch.cuda.empty_cache()" in report, "at PyTorch's backward pass" in report) == (True, True), report
    assert (len(summary.splitlines()) <= 40, "libc10" in summary) == (True, False)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="no nvcc")
@pytest.mark.parametrize("flag", ["--cudart=static", "--cudart=shared", "--default-stream=per-thread"])
def test_nvcc_program(flag, tmp_path, record_property):
    program = tmp_path / "program"
    source = ROOT / "tests/programs/nvcc_user.cu"
    built = run("nvcc", flag, "-arch=native", f"-I{ROOT}", source, "-o", program, "-ldl", shim=False)
    assert built.returncode == 0, built.stderr

    def figures(**how):
        done = run(program, **how)
        assert (done.returncode, done.stderr) == (0, "")
        return {name: int(value) for name, value in map(str.split, done.stdout.splitlines())}

    bare, guarded, limited = figures(shim=False), figures(), figures(limit=LIMIT)
    record_property("figures", guarded)
    assert guarded.pop("table") == pytest.approx(guarded["reserved"], rel=0.01)
    assert guarded.pop("absorbed") == 0
    assert limited["absorbed"] == ("shared" in flag)
    assert guarded == bare
    assert (bare["result"], bare["error"]) == (5 * 1023, 0)
    assert (limited["total"], limited["error"], limited["again"]) == (LIMIT, 2, bare["result"])
