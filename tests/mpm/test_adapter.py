"""What vramguard uses of Newton beyond its public API, checked in seconds, with no GPU and no kernel compiled.

TEST_WARP_VERSION chooses the Newton. `pytest -v` lists each thing that is relied on.
"""

import functools

import pytest

from tests.gpu.cases.names import MAIN, OLDEST
from tests.mpm.stage import call

pytestmark = pytest.mark.unsanitized

CHECKS = ("private names", "public names", "rigid modulus", "unused key", "overflow error", "reserved-grid error")
PUBLIC_METHODS = {"__init__": ["self", "model", "config"], "step": ["self", "state_in", "state_out"]}
SETTINGS = ("voxel_size", "grid_type", "separate_worlds")


def _missing_public_names():
    import inspect

    import newton
    from newton.solvers import SolverImplicitMPM as Solver
    from vramguard._scene import CAPACITIES

    builder = newton.ModelBuilder()
    Solver.register_custom_attributes(builder)
    present = {f"Config.{name}": hasattr(Solver.Config(), name) for name in (*CAPACITIES, *SETTINGS)}
    present |= {name: hasattr(Solver, name) for name in ("check_sparse_grid_rebuild_status", "voxel_size")}
    present |= {name: builder.has_custom_attribute(name) for name in ("mpm:young_modulus", "mpm:hardening")}
    for name, leading in PUBLIC_METHODS.items():
        present[f"{name}{leading}"] = list(inspect.signature(getattr(Solver, name)).parameters)[:3] == leading
    present["Model.AttributeNamespace"] = hasattr(newton.Model, "AttributeNamespace")
    present["'mpm' in the name of the solver's module"] = "mpm" in Solver.__module__
    return [name for name, is_present in present.items() if not is_present]


def findings():
    """For each of CHECKS, what this Newton has and what vramguard expects."""
    import inspect
    import sys

    import warp as wp
    from vramguard import _newton
    from vramguard.mpm import _grid

    module = _newton.solver_module()

    def overflow_statuses():
        bits = [getattr(wp.Volume, f"REBUILD_{level}_CAPACITY_EXCEEDED") for level in "VOXEL LEAF LOWER UPPER".split()]  # noqa: SIM905
        return [_grid.overflow_status(module._sparse_grid_rebuild_error(bit)) for bit in bits]

    def refuses_reserved_grid():
        return "not supported with rebuildable" in inspect.getsource(module.SolverImplicitMPM.__init__)

    checks = (
        (_newton.differences, []),
        (_missing_public_names, []),
        (lambda: sys.modules[module.ImplicitMPMModel.__module__]._INFINITY, _newton.RIGID_MODULUS),
        (lambda: int(module.NODE_KEY_SENTINEL), _newton.NO_KEY),
        (overflow_statuses, list(_grid._STATUS_BITS)),
        (refuses_reserved_grid, True),
    )
    return {name: (_result_of(check), expected) for name, (check, expected) in zip(CHECKS, checks, strict=True)}


def _result_of(check):
    try:
        return check()
    except Exception as error:
        return repr(error)


@functools.cache
def findings_on(warp):
    return call(findings, sim=None, shim=False, warp=warp).value


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("warp", dict.fromkeys([MAIN, OLDEST]))
def test_newton_has_what_is_relied_on(warp, check):
    found, expected = findings_on(warp)[check]
    assert found == expected
