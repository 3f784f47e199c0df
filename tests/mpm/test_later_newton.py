"""A Newton whose private parts have changed. It is made from today's, by renaming things in a copy of its solver."""

import os
import re
import shutil

import pytest

from tests.gpu.cases.names import MAIN
from tests.mpm.stage import call, enter, stepper_for
from tests.support import shim
from tests.support.paths import ROOT, warp_folder

pytestmark = pytest.mark.unsanitized

SOLVER = "_src/solvers/implicit_mpm/solver_implicit_mpm.py"


@pytest.fixture
def later_newton(tmp_path):
    """The `env` for a Newton in which the solver's `_mpm_model` has another name."""
    original, copy = warp_folder(MAIN) / "newton", tmp_path / "newton"
    shutil.copytree(original, copy, copy_function=os.symlink)
    (copy / SOLVER).unlink()
    (copy / SOLVER).write_text(re.sub(r"\b_mpm_model\b", "_renamed", (original / SOLVER).read_text()))
    shutil.rmtree((copy / SOLVER).with_name("__pycache__"), ignore_errors=True)
    return {"PYTHONPATH": ":".join(map(str, [tmp_path, ROOT, ROOT / "python", warp_folder(MAIN)]))}


def two_solvers_and_a_stepper():
    import newton
    import warp as wp

    scenes, _ = enter()
    scene = scenes["Cube"](8, 4)
    start = scene.outcome()
    for _ in range(2):
        solver = scene.make_solver()
        scene.run_period(solver, scene.states, 2)
    refusal = shim.error_of(stepper_for, scene, "graphs")
    shim.fail_at("5+")
    failure = shim.error_of(scene.run_period, solver, scene.states, 1)
    versions = f"Newton {newton.__version__} on Warp {wp.__version__}"
    return bool((scene.outcome() != start).any()), versions, repr(refusal), str(failure)


def test_there_is_one_warning_and_the_stepper_names_the_versions(later_newton, cache_folder):
    done = call(two_solvers_and_a_stepper, sim="l4:4GiB", env=later_newton)
    has_moved, versions, refusal, failure = done.value
    assert has_moved
    assert done.stderr.count("MPM scenes are not measured") == done.stderr.count(versions) == 1
    assert re.match(rf"ImportError.*{re.escape(versions)}: SolverImplicitMPM has no _mpm_model", refusal)
    assert "(default rate)" in failure
    assert not (cache_folder / "rates").exists()


def is_watched():
    import warp as wp

    wp.init()
    from newton.solvers import SolverImplicitMPM

    return SolverImplicitMPM.__module__.rpartition(".")[2], hasattr(SolverImplicitMPM.step, "__wrapped__")


def test_the_solver_is_found_after_its_module_has_moved(later_newton, tmp_path):
    solver = tmp_path / "newton" / SOLVER
    solver.rename(solver.with_name("moved.py"))
    solver.write_text("from .moved import *\n")
    assert call(is_watched, sim=None, env=later_newton).value == ["moved", True]
