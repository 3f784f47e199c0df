"""A Newton program that knows nothing of vramguard runs out of memory, and no earlier run has been measured."""

import gc
import re
import sys

import pytest

from tests.gpu.cases.names import MAIN
from tests.mpm.stage import ROOMY_LIMIT, STAGES, call, enter, is_simulated
from tests.support import driver, launch, shim
from tests.support.driver import MIB, Ballast
from tests.support.paths import ROOT

pytestmark = pytest.mark.unsanitized

ADVICE = re.compile(r"MPM particles are predicted to need .*\n  (As graphs|Without graphs), (.*)")
NAMED_SIZE = re.compile(r"(As graphs|Without graphs)[a-z ]*, about (\d+) particles would fit")
ABOUT_VERSIONS = re.compile(r"vramguard.*\b(Warp|Newton) \d+\.\d+")

# The MiB left on a GPU, where a million particles need at least twice as much for each.
LEFT_MIB = {"constructor": 32, "states": 0, "step": 128, "launch": 256}


def short_of_memory(place, graphs):
    """The error at that place. The same call must succeed once there is room."""
    _, capture = enter()
    from tests.programs.mpm_cube import Cube, reserved_grid

    side = 24 if is_simulated() else 100
    cube = Cube(side, **(reserved_grid(side) if graphs else {}))
    work = {"constructor": cube.make_solver, "states": cube.model.state, "step": cube.step_in_place}.get(place)
    if place == "launch":
        cube.step_in_place()
        work = capture(cube.step_in_place)
    gc.collect()
    shim.reclaim()
    with Ballast(0 if is_simulated() else LEFT_MIB[place] * MIB):
        error = shim.error_of(work)
    work()
    assert driver.context_error() == 0
    return type(error).__name__, str(error)


@pytest.mark.parametrize(
    ("place", "mode"),
    [
        ("constructor", "eager"),
        ("constructor", "graphs"),
        ("states", "eager"),
        ("step", "eager"),
        ("step", "graphs"),
        ("launch", "graphs"),
    ],
)
@pytest.mark.parametrize("sim", STAGES)
def test_the_error_says_what_would_fit_wherever_it_comes(sim, place, mode, record_property):
    done = call(short_of_memory, place, mode == "graphs", sim=sim, limit=ROOMY_LIMIT)
    kind, message = done.value
    record_property("message", message)
    assert kind in ["CapacityError", *([] if place == "launch" else ["NativeMemoryError", "SparseMemoryError"])], (
        message
    )
    assert [manner for manner, _ in ADVICE.findall(message)] == ["As graphs" if mode == "graphs" else "Without graphs"]
    if not sim and place in ("step", "launch"):
        assert NAMED_SIZE.search(message), message
    assert not ABOUT_VERSIONS.search(done.stderr)


def before_any_solver():
    """The errors of a model, of a state, and of an array that is no part of the scene."""
    enter()
    import newton
    import warp as wp

    builder = newton.ModelBuilder()
    newton.solvers.SolverImplicitMPM.register_custom_attributes(builder)
    count = 300_000
    builder.add_particles([(0.0, 0.0, 0.0)] * count, [(0.0, 0.0, 0.0)] * count, [1.0] * count, [0.01] * count)
    model = builder.finalize()
    with Ballast():
        errors = [shim.error_of(work) for work in (builder.finalize, model.state, lambda: wp.zeros(64 * MIB))]
    return list(map(str, errors))


@pytest.mark.parametrize("sim", STAGES)
def test_a_model_or_state_that_cannot_be_made_is_told_too_and_another_array_is_not(sim):
    of_model, of_state, of_array = call(before_any_solver, sim=sim, limit="512MiB").value
    assert "300000 MPM particles are predicted" in of_model
    assert ADVICE.search(of_state)
    assert (of_array.startswith("Failed to allocate"), "MPM" in of_array) == (True, False)


@pytest.mark.gpu
@pytest.mark.parametrize(("flags", "limit"), [([], "512MiB"), (["--graphs"], "1GiB")], ids=["eager", "graphs"])
def test_the_size_that_a_script_is_told_does_fit(flags, limit, record_property):
    def script(side, flags):
        program = ROOT / "tests/programs/mpm_cube.py"
        return launch.run(sys.executable, program, side, 3, *flags, warp=MAIN, limit=limit, timeout=1500)

    failed = script(100, flags)
    record_property("stderr", failed.stderr[-1500:])
    named = NAMED_SIZE.search(failed.stderr)
    assert (failed.returncode, bool(named)) == (1, True), failed.stderr
    assert not ABOUT_VERSIONS.search(failed.stderr)
    fitting = script(int(int(named[2]) ** (1 / 3)), flags if named[1] == "As graphs" else [])
    assert fitting.returncode == 0, fitting.stderr
