"""`vramguard fit` on real programs. Each case stays within its own limit, so they can run side by side.

Each prints its figures, and keeps its runs: in `TEST_KEEP` if that names a folder, and else in its own.
"""

import importlib.util
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.gpu.cases.names import MAIN
from tests.support.command import read_record, vramguard
from tests.support.driver import MIB
from tests.support.fit import fit, line_with
from tests.support.paths import ROOT

pytestmark = pytest.mark.gpu

WORKLOADS = ROOT / "tests/programs/workloads.py"
HOW = {"warp": MAIN, "timeout": 900}
PATIENT = ("--timeout", "3min")

# The limit of the search, a size that needs about half of that, and a size whose steps are quick.
CASES = {
    "rigid_by_worlds": ("2GiB", 8192, 256),
    "mpm_by_particles": ("1.5GiB", 729_000, 27_000),
    "transformer_by_batch": ("3GiB", 48, 8),
    "transformer_by_length": ("3GiB", 768, 64),
}


def needs(package):
    return pytest.mark.skipif(importlib.util.find_spec(package) is None, reason=f"no {package}")


NAMES = [pytest.param(name, marks=[needs("torch")] if name.startswith("transformer") else []) for name in CASES]


def workload(name, size, *flags):
    return "--", sys.executable, "-m", "tests.programs.workloads", name, size, *flags


@pytest.fixture
def kept(request, tmp_path):
    folder = Path(os.environ.get("TEST_KEEP", tmp_path)) / request.node.name.replace("[", "-").rstrip("]")
    folder.mkdir(parents=True)
    return folder


def answer(kept, *words):
    done = fit(*PATIENT, "--keep", kept / "runs", *words, **HOW)
    (kept / "fit.json").write_text(done.stdout)
    print(done.stderr, done.stdout, f"The runs are kept in {kept}", sep="\n")
    assert done.returncode == 0
    return done.result


def which_complete(calls):
    """Runs them side by side. One that fails must have run out of memory."""
    with ThreadPoolExecutor(len(calls)) as pool:
        endings = list(pool.map(lambda words: vramguard("run", *words, **HOW), calls))
    for done in endings:
        assert done.returncode == 0 or "out of memory" in done.stderr.lower(), done.stderr[-3000:]
    return [done.returncode == 0 for done in endings]


def show(record_property, **figures):
    print("FIGURES", figures)
    record_property("figures", figures)


@pytest.mark.parametrize("name", NAMES)
def test_the_largest_runs_and_is_near_a_bisections(name, kept, record_property):
    limit = ("--limit", CASES[name][0])
    result = answer(kept, *limit, *workload(name, "{}"))
    largest = result["largest"]
    # In place of a bisection's last steps, which would take one run after another.
    sizes = sorted({largest, largest * 1025 // 1000, largest * 105 // 100 + 1, largest * 110 // 100 + 1})
    outcomes = dict(zip(sizes, which_complete([(*limit, *workload(name, size)) for size in sizes]), strict=True))
    refused = min((size for size in sizes if not outcomes[size]), default=None)
    show(record_property, name=name, largest=largest, runs=len(result["runs"]), first_refused=refused, ran=outcomes)
    assert outcomes[largest]
    assert refused is not None
    assert refused <= largest * 105 // 100 + 1
    assert len(result["runs"]) <= 6
    assert result["memory"]["holders"][0]["holder"] == ("PyTorch" if name.startswith("transformer") else "Warp")
    assert result["growing"] == []


@pytest.mark.parametrize("name", NAMES)
def test_the_need_runs_as_a_limit_and_a_tenth_less_does_not(name, kept, record_property):
    limit, size, _ = CASES[name]
    result = answer(kept, "--limit", limit, *workload(name, size))
    need = result["needed_bytes"]
    outcomes = which_complete([("--limit", each, *workload(name, size)) for each in (need, need * 9 // 10)])
    in_use = result["runs"][0]["in_use_bytes"] // MIB
    show(record_property, name=name, need_mib=need // MIB, in_use_mib=in_use, runs=len(result["runs"]), ran=outcomes)
    assert (result["confirmed"], outcomes) == (True, [True, False])


@pytest.mark.parametrize("name", NAMES)
def test_a_planted_leak_is_named_and_nothing_else(name, kept, record_property):
    def growing(case):
        view, flags = case
        words = ("--limit", "2GiB", *workload(name, CASES[name][2], "--steps", 100, *flags))
        folder = kept / "".join((view, *flags))
        folder.mkdir()
        if view == "fit":
            return answer(folder, "--estimate", *words)["growing"]
        done = vramguard("run", "--report", folder / "run.vg", "--report-events", 0, *words, **HOW)
        assert done.returncode == 0, done.stderr[-3000:]
        return read_record(folder / "run.vg")["growing"]

    cases = [(view, flags) for flags in (("--leak",), ()) for view in ("fit", "report")]
    with ThreadPoolExecutor(len(cases)) as pool:
        found = list(pool.map(growing, cases))
    show(record_property, name=name, leaking=found[:2], controls=found[2:], kept=str(kept))
    line = line_with("PyTorch programs." if name.startswith("transformer") else "Warp programs.", WORKLOADS)
    named = [[(site["line"].startswith(line), site["bytes_per_step"]) for site in sites] for sites in found]
    assert named == [[(True, pytest.approx(MIB, rel=0.05))]] * 2 + [[]] * 2


@needs("jax")
def test_jax_preallocates(kept, record_property):
    result = answer(kept, "--limit", "2GiB", "--min", 32768, "--within", "25%", *workload("jax_by_rows", "{}"))
    show(record_property, largest=result["largest"], runs=len(result["runs"]), pool=result["preallocation"])
    assert (result["preallocation"]["holder"], result["bound"]) == ("JAX", "memory")
    assert result["largest"] * 4096 * 4 <= 1536 * MIB
