"""What the plan needs to know of one of Newton's implicit-MPM solvers."""

import dataclasses
import hashlib
import sys
from typing import Any, NamedTuple

from . import _newton
from ._plan import Flag, Question

CAPACITIES = ("max_active_cell_count", "max_leaf_node_count", "max_lower_node_count", "max_upper_node_count")


class Material(NamedTuple):
    is_compliant: bool
    hardens: bool


def ordinal_of(device: Any) -> int | None:
    """None for the CPU."""
    return int(device.ordinal) if device.is_cuda else None


def is_capturing(device: Any) -> bool:
    return bool(device.is_capturing)


def material_of(model: Any) -> Material:
    """It reads the device, and so must not be called during a capture. Nothing else here does."""
    is_compliant = (model.mpm.young_modulus.numpy() < _newton.RIGID_MODULUS).any()
    return Material(bool(is_compliant), bool((model.mpm.hardening.numpy() > 0).any()))


def _has_body(solver: Any) -> bool:
    """The colliders may be another model's."""
    return bool(solver.model.body_count > 0 or _newton.collider_body_count(solver) > 0)


def name_of(solver: Any, material: Material, label: str = "") -> str:
    """The same at any count of particles or worlds, and different for other settings, colliders or materials."""
    model = solver.model
    settings = dataclasses.asdict(_newton.config_of(solver))
    settings["voxel_size"] = f"{solver.voxel_size / (model.particle_max_radius or 1.0):.2g} radii"
    for name in CAPACITIES[:2]:
        if settings.get(name, -1) > 0:
            settings[name] = f"{settings[name] / model.particle_count:.2g} for each particle"
    description = (
        type(solver).__qualname__,
        sorted(settings.items()),
        solver.temporary_store is not None,
        sorted(_newton.collider_mesh_sizes(solver)),
        _has_body(solver),
        [_newton.has_compliant_colliders(solver), *material],
        [sys.modules[package].__version__ for package in ("warp", "newton")],
    )
    return f"{label or 'newton'}-{hashlib.sha256(repr(description).encode()).hexdigest()[:12]}"


def question_for_model(model: Any, flags: Flag) -> Question:
    """By the default rates. It needs no solver, and only Newton's public API."""
    flags |= Flag.TOTAL | (Flag.BODY if model.body_count > 0 else Flag.NONE)
    return Question(model.particle_count, max(model.world_count, 1), flags, None)


def question_for(solver: Any, material: Material, flags: Flag, label: str = "") -> Question:
    question = question_for_model(solver.model, flags | (Flag.BODY if _has_body(solver) else Flag.NONE))
    return dataclasses.replace(question, scene=name_of(solver, material, label))
