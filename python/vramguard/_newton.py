"""Every use of a part of Newton that is not its public API. Nothing else in the package may make one.

Where a Newton lacks what a function here needs, that function raises ImportError, naming the versions.
"""

import contextlib
import importlib
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

TESTED_NEWTONS = "1.8 and 1.9"

# The attributes that this file uses, by their class in the solver's module.
PRIVATE_ATTRIBUTES = {
    "SolverImplicitMPM": ("_mpm_model", "_scratchpad", "_last_step_data", "_sparse_rebuildable", "_warmstart_fields"),
    "ImplicitMPMModel": ("_options", "_collider_meshes", "collider_body_q", "has_compliant_colliders"),
    "ImplicitMPMScratchpad": (
        "grid",
        "collider_position_field",
        "collider_environment_offsets",
        "collider_node_count",
        "impulse_field",
    ),
    "LastStepData": ("body_q_prev", "impulse_keys", "impulse_values", "save_collider_current_position"),
}

# The functions whose parameters this file relies on, by their path in that module.
PRIVATE_SIGNATURES = {
    "SolverImplicitMPM._warmstart_fields": "self, last_step_data, scratch, pic",
    "load_values_by_lattice_key.func": (
        "positions, environment_offsets, inv_half_voxel, saved_keys, saved_values, saved_count, values"
    ),
}

# A step sets these attributes on its output state, which through them holds the solver's grid.
GRID_FIELDS = (
    "impulse_field",
    "collider_ids",
    "collider_position_field",
    "collider_distance_field",
    "collider_normal_field",
    "velocity_field",
)

RIGID_MODULUS = 1e12  # Newton takes a particle with a lower Young's modulus to be compliant.
NO_KEY = 2**63 - 1  # The key of an unused place among the saved impulses.


def mismatch(cause: str) -> ImportError:
    newton, warp = (getattr(sys.modules.get(package), "__version__", "unknown") for package in ("newton", "warp"))
    return ImportError(
        f"vramguard cannot read the MPM solver of Newton {newton} on Warp {warp}: {cause}. "
        f"It is tested on Newton {TESTED_NEWTONS}: install one of those, or a newer vramguard."
    )


@contextlib.contextmanager
def _private() -> Iterator[None]:
    try:
        yield
    except (AttributeError, TypeError) as error:
        raise mismatch(str(error)) from error


def _attribute_names(owner: type) -> set[str]:
    """Those that the class defines or its methods mention, since an instance would need a device and its kernels."""
    names = set(dir(owner))
    for member in vars(owner).values():
        code = getattr(inspect.unwrap(member), "__code__", None)
        if isinstance(code, CodeType):
            names.update(code.co_names)
    return names


def _parameters(module: Any, path: str) -> str | None:
    found = module
    for name in path.split("."):
        found = getattr(found, name, None)
    return ", ".join(inspect.signature(found).parameters) if callable(found) else None


def solver_module() -> Any:
    with _private():
        return sys.modules[importlib.import_module("newton.solvers").SolverImplicitMPM.__module__]


def differences() -> list[str]:
    """What the installed Newton lacks of the tables above. It compiles nothing, and needs no device."""
    module, found = solver_module(), []
    for owner, attributes in [*PRIVATE_ATTRIBUTES.items(), ("SolverImplicitMPM", GRID_FIELDS)]:
        known = _attribute_names(getattr(module, owner, object))
        found += [f"{owner} has no {name}" for name in attributes if name not in known]
    for path, expected in PRIVATE_SIGNATURES.items():
        if _parameters(module, path) != expected:
            found.append(f"there is no {path}({expected})")
    return found


def require_all() -> None:
    """Raises now what would otherwise be raised in the middle of a run, when memory is short."""
    if found := differences():
        raise mismatch("; ".join(found))


@_private()
def config_of(solver: Any) -> Any:
    return solver._mpm_model._options


@_private()
def collider_body_count(solver: Any) -> int:
    poses = solver._mpm_model.collider_body_q
    return 0 if poses is None else int(poses.size)


@_private()
def collider_mesh_sizes(solver: Any) -> set[int]:
    return {len(mesh.indices) for mesh in solver._mpm_model._collider_meshes}


@_private()
def has_compliant_colliders(solver: Any) -> bool:
    return bool(solver._mpm_model.has_compliant_colliders)


@_private()
def is_rebuilt_in_place(solver: Any) -> bool:
    return bool(solver._sparse_rebuildable)


@_private()
def cells_in_use(solver: Any) -> Any:
    """The coordinates of a sparse grid's cells, on the host."""
    return solver._scratchpad.grid.cell_grid.get_voxels().numpy()


@_private()
def history_arrays(solver: Any) -> dict[str, Any]:
    """The colliders' previous `poses`. On a reserved grid, the contact `impulses` too, in the order of `keys`."""
    data = solver._last_step_data
    kept = {"poses": data.body_q_prev, "keys": data.impulse_keys, "impulses": data.impulse_values}
    return {name: array for name, array in kept.items() if array is not None}


@_private()
def set_previous_poses(solver: Any, poses: Any) -> None:
    solver._last_step_data.save_collider_current_position(poses)


def load_impulses_at_next_step(solver: Any, upload: Callable[[], tuple[Any, Any]]) -> None:
    """For a solver without a reserved grid. `upload` returns the keys and the impulses, on the device."""
    import warp as wp

    @_private()
    def warm_start(last_step_data: Any, scratch: Any, pic: Any) -> None:
        del solver._warmstart_fields
        solver._warmstart_fields(last_step_data, scratch, pic)
        keys, impulses = upload()
        nodes = scratch.collider_position_field.dof_values, scratch.collider_environment_offsets
        wp.launch(
            solver_module().load_values_by_lattice_key,
            scratch.collider_node_count,
            [*nodes, 2 / solver.voxel_size, keys, impulses, len(keys), scratch.impulse_field.dof_values],
        )

    solver._warmstart_fields = warm_start


def rebuild_status(error: BaseException) -> int:
    """The bits that Newton's error gives for an overflow of the grid. Zero for any other error."""
    found = re.search(r"rebuild capacity was exceeded .*\(status (\d+)\)", str(error))
    return int(found[1]) if found else 0


def refuses_reserved_grid(error: ValueError) -> bool:
    """Whether the constructor's error is about a setting that only a grid made for each step takes."""
    return "rebuildable" in str(error)
