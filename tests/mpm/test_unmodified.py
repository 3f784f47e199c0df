"""A Newton program that knows nothing of vramguard is planned and measured."""

import json
import re
import sys

import pytest

from tests.gpu.cases.names import OLDEST
from tests.mpm.stage import STAGES, call, enter
from tests.support import rates, shim
from tests.support.command import vramguard
from tests.support.driver import MIB

pytestmark = pytest.mark.unsanitized

SIDE, WORLDS = 8, 4
PARTICLES = SIDE**3 * WORLDS


def program(captures=False, **options):
    scenes, capture = enter()
    scene = scenes["Cube"](SIDE, WORLDS)
    solver = scene.make_solver(**({"max_active_cell_count": PARTICLES // 3} if captures else {}), **options)

    def work():
        scene.run_period(solver, scene.states, 2)

    capture(work)() if captures else work()


def with_other_settings():
    return program(transfer_scheme="pic")


def measured():
    return json.loads(vramguard("plan", "--list", "--json").stdout)["measurements"]


def claim(cache_folder, sample, particles, mib):
    rates.write(cache_folder, (sample["mode"], particles, mib * MIB, sample["scene"]))


@pytest.mark.parametrize("mode", ["eager", "graphs"])
@pytest.mark.parametrize("sim", STAGES)
def test_an_earlier_run_only_warns(sim, mode, cache_folder):
    def run(**how):
        return call(program, mode == "graphs", sim=sim, limit="3GiB", **how)

    first = run()
    assert first.stderr == ""
    (sample,) = measured()
    assert (sample["mode"], sample["particles"]) == (mode, PARTICLES)
    assert 300 * PARTICLES < sample["bytes"] < 320 * MIB  # Most of it a reserved grid's inner nodes.

    claim(cache_folder, sample, PARTICLES, 3500)
    warned = run().stderr
    assert warned.count("may not fit") == 1
    assert "an earlier run with these settings took 3.4 GiB" in warned

    claim(cache_folder, sample, PARTICLES // 2, 8000)
    assert run(env={"ALLOY_MPM_MEMORY_CHECK": "off"}).stderr == ""
    assert len(measured()) == 1

    claim(cache_folder, sample, PARTICLES // 2, 2600)
    assert run().stderr.count("may not fit: other sizes") == 1


@pytest.mark.parametrize("sim", STAGES)
def test_other_settings_are_another_scene(sim, cache_folder):
    call(program, sim=sim)
    claim(cache_folder, measured()[0], PARTICLES, 2**20)
    assert "may not fit" not in call(with_other_settings, sim=sim).stderr
    assert "may not fit" in call(program, sim=sim).stderr


def test_the_oldest_newton_is_measured_under_the_name_that_stored_rates_have(cache_folder):
    call(program, sim="l4:4GiB", warp=OLDEST)
    (sample,) = measured()
    assert re.search(rf"^eager {PARTICLES} \d+ {sample['scene']}$", rates.VERSION_1.read_text(), re.MULTILINE)


def keeping_states(count):
    scenes, _ = enter()
    scene = scenes["Cube"](SIDE)
    solver, states = scene.make_solver(), [scene.model.state() for _ in range(count)]
    for n in range(12):
        solver.step(states[n % count], states[(n + 1) % count], None, None, 1e-4)


@pytest.mark.parametrize("sim", STAGES)
def test_a_program_that_keeps_every_state_does_not_raise_the_rate(sim):
    call(keeping_states, 2, sim=sim)
    usual = measured()
    call(keeping_states, 13, sim=sim)
    assert measured() == usual != []


def failing():
    scenes, _ = enter()
    scene = scenes["Cube"](SIDE, WORLDS)
    solver = scene.make_solver()
    shim.fail_at("5+")
    return str(shim.error_of(scene.run_period, solver, scene.states, 1))


@pytest.mark.parametrize("sim", STAGES)
def test_the_default_rates_speak_in_a_real_failure_which_is_no_measurement(sim):
    assert (
        "23.4 MiB (default rate) as graphs and 5.9 MiB (default rate) without" in call(failing, sim=sim, loan=0).value
    )
    assert measured() == []


def imports(warp_starts_first):
    import warp as wp

    finders = list(sys.meta_path)
    if warp_starts_first:
        wp.init()
    from newton.solvers import SolverImplicitMPM

    wp.init()
    loader = type(sys.modules[SolverImplicitMPM.__module__].__loader__).__name__
    return hasattr(SolverImplicitMPM.step, "__wrapped__"), sys.meta_path == finders, loader, "vramguard" in sys.modules


@pytest.mark.parametrize("warp_starts_first", [True, False])
def test_the_solver_is_found_in_either_order_and_nothing_else_changes(warp_starts_first):
    how = {"sim": None, "package": False}
    assert call(imports, warp_starts_first, **how).value == [True, True, "SourceFileLoader", False]
    assert call(imports, warp_starts_first, env={"ALLOY_MPM_MEMORY_CHECK": "off"}, **how).value[0] is False
