"""The guard on a Warp that is newer than its table, or that is built or linked in another way."""

import ctypes
import os
import shutil

import pytest

from tests.programs.standin.binding import BINDINGS, LIBRARY, Runtime, Wide
from tests.shim.standin_cases import CASES, Bench
from tests.shim.test_guard import SIM, on_a_full_device
from tests.support import driver, shim
from tests.support.launch import call, run
from tests.support.paths import PROGRAMS

LATER = {"STANDIN_VERSION": "9.9.0"}
TRIPLETS = CASES["Triplets"].native


def reserved_for_triplets(changed=None):
    if changed:
        BINDINGS[changed][1].append(ctypes.c_int)
    warp = Bench()
    if changed:
        getattr(warp.core, changed).argtypes = BINDINGS[changed][1][:-1]
    case, watch = CASES["Triplets"](warp), shim.Watch()
    case.call()
    return [watch["reserved"], case.is_right()]


def test_a_later_version_is_reserved_for_while_it_declares_the_same():
    same, changed = (call(reserved_for_triplets, name, sim=SIM, env=LATER) for name in (None, TRIPLETS))
    assert (same.value, changed.value) == ([3, True], [0, True])
    assert same.stderr == changed.stderr == ""


def test_a_warning_names_what_is_lost_with_a_changed_allocator():
    done = call(reserved_for_triplets, "wp_alloc_device_async", sim=SIM, env=LATER, spill="on")
    assert done.value[1]
    (warning,) = done.stderr.splitlines()
    assert "in Warp 9.9.0, wp_alloc_device_async has new arguments. So a native that" in warning
    assert warning.endswith("what graphs allocate may not spill.")


def test_a_later_version_is_entered_where_an_audited_one_is_refused():
    seen = call(on_a_full_device, "Triplets", sim=SIM, loan=0, env=LATER).value
    assert (seen["layers"], seen["lost"], seen["right"]) == (["nulls"], 0, True)


def borrow_two_gib():
    warp = Bench()
    grid = warp.core.wp_hash_grid_create_device(None, 1, 4, 4, 4)
    error = shim.error_of(warp.core.wp_hash_grid_reserve_device, grid, 1, 90 << 20, False)
    return error and str(error)


@pytest.mark.parametrize(
    ("env", "settings", "cap"), [(LATER, {}, None), ({}, {}, "1 GiB"), (LATER, {"loan": "1GiB"}, "1 GiB")]
)
def test_only_a_cap_that_the_user_set_holds_on_a_later_version(env, settings, cap):
    error = call(borrow_two_gib, sim=SIM, env=env, **settings).value
    assert error is None if cap is None else f"VRAMGUARD_LOAN is {cap}" in error


def call_future_natives():
    warp = Runtime()
    ends = warp.core.wp_future_ends_device(Wide(tuple(range(1, 81))))
    shim.fail_at(1)
    total = warp.core.wp_future_device(0.5, *range(1, 10), 0.25)
    return [ends.first, ends.last, total, shim.stat("loans"), driver.context_error()]


def test_a_native_of_unknown_signature_keeps_its_arguments_and_result():
    assert call(call_future_natives, sim=SIM, env=LATER).value == [1, 80, 285.75, 1, 0]


def two_warps(copy):
    first = Bench()
    os.environ.update(LATER)
    second = Bench(copy)
    layers = []
    for warp in (first, second, first):
        case, watch = CASES["Triplets"](warp), shim.Watch()
        shim.fail_at("1+")
        assert shim.error_of(case.call).native == case.native
        shim.fail_at(None)
        layers += watch.layers()
        case.call()
        assert case.is_right()
    return layers


def test_two_copies_of_warp_are_told_apart(tmp_path):
    copy = shutil.copy(LIBRARY, tmp_path / "other.so")
    assert call(two_warps, str(copy), sim=SIM, loan=0).value == ["refusals", "nulls", "refusals"]


def test_a_build_that_binds_its_own_calls_is_told_what_it_loses():
    done = run(PROGRAMS / "c_caller", PROGRAMS / "libstandin_symbolic.so", sim=SIM)
    assert done.returncode == 0
    assert done.stderr.count("is called directly, where the guard cannot see it. So a native that") == 1


@pytest.mark.parametrize("env", [{}, LATER], ids=["audited", "later"])
@pytest.mark.parametrize(("loan", "said"), [("1GiB", "right"), ("0", "reported, and then right")])
def test_a_program_that_is_linked_against_warp(loan, said, env):
    done = run(PROGRAMS / "linked_to_warp", sim=SIM, loan=loan, env=env)
    assert (done.returncode, done.stdout) == (0, said + "\n"), done.stderr


def test_without_the_guard_it_loses_its_context():
    assert run(PROGRAMS / "linked_to_warp", sim=SIM, guard="off").stdout == "lost\n"


def load_an_extension_later():
    Runtime()
    return ctypes.CDLL(str(PROGRAMS / "liblinked_to_warp.so")).build_on_a_full_device()


@pytest.mark.parametrize(("guard", "said"), [("on", "right"), ("off", "lost")])
def test_a_library_that_is_linked_against_warp_and_loaded_later(guard, said):
    assert call(load_an_extension_later, sim=SIM, guard=guard).stdout.startswith(said + "\n")
