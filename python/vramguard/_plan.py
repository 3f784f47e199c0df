"""Graphs, eager or refused. The rules are the C++ planner's."""

import ctypes
import enum
import operator
from dataclasses import dataclass, replace
from typing import Literal

from . import _memory
from ._errors import shared_classes
from ._native import PlanStruct, SceneStruct, library, log

Basis = Literal["default", "measured", "extrapolated"]
Mode = Literal["graphs", "eager"]

_BASES: tuple[Basis, ...] = ("default", "measured", "extrapolated")
_MODES: tuple[Mode, ...] = ("graphs", "eager")
_REFUSED = len(_MODES)


class Flag(enum.IntFlag):
    NONE = 0
    BODY = 1
    EAGER = 2
    TOTAL = 4
    UNASKED = 8


@dataclass(frozen=True)
class Estimate:
    """What a scene's solver needs beyond the model and its states, and where each figure comes from."""

    graph_bytes: int
    eager_bytes: int
    graph_basis: Basis
    eager_basis: Basis


@dataclass(frozen=True)
class Plan(Estimate):
    """With ALLOY_MPM_MEMORY_CHECK off, the mode is the one asked for, and the last two figures are None."""

    mode: Mode
    notes: tuple[str, ...]
    free_bytes: int | None
    worlds_that_fit: int | None


def _whole(name: str, value: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not -(2**63) <= operator.index(value) < 2**63:
        raise ValueError(f"{name} overflows: {value}")
    return operator.index(value)


def device_number(device: int) -> int:
    if not 0 <= _whole("device", device) < 2**31:
        raise ValueError(f"device must be a CUDA device's number, not {device}")
    return operator.index(device)


@dataclass(frozen=True)
class Question:
    particles: int
    worlds: int
    flags: Flag
    scene: str | None

    def with_graphs(self, wanted: bool) -> "Question":
        return replace(self, flags=self.flags & ~Flag.EAGER if wanted else self.flags | Flag.EAGER)

    def ask(self, free_bytes: int = -1) -> PlanStruct:
        if self.scene is not None and (not isinstance(self.scene, str) or "\0" in self.scene):
            raise ValueError(f"a scene's name is text without control characters, not {self.scene!r}")
        name = None if self.scene is None else self.scene.encode(errors="surrogateescape")
        counts = _whole("particles", self.particles), _whole("worlds", self.worlds), _whole("free_bytes", free_bytes)
        scene, answer = SceneStruct(*counts, name, self.flags), PlanStruct()
        if library().vramguard_plan(
            ctypes.byref(scene), ctypes.sizeof(scene), ctypes.byref(answer), ctypes.sizeof(answer)
        ):
            raise ValueError(answer.message.decode())
        return answer

    def decide(self, device: int, free_bytes: int | None = None, held_bytes: int = 0) -> Plan:
        """`held_bytes` is what the scene's solver has already, and so can count on."""
        answer = self.ask()
        if not answer.is_checked:
            return _plan_from(answer, None)
        if free_bytes is None:
            _memory.tidy(device)
            free_bytes = _memory.free_bytes(device) + held_bytes
        return _plan_from(self.ask(free_bytes), free_bytes)


def refusal(message: str, needed_bytes: int, free_bytes: int, worlds_that_fit: int | None = None) -> Exception:
    error: Exception = shared_classes().MPMMemoryError(message, needed_bytes, free_bytes)
    vars(error)["worlds_that_fit"] = worlds_that_fit
    return error


def _estimate_from(answer: PlanStruct) -> Estimate:
    return Estimate(answer.graph_bytes, answer.eager_bytes, _BASES[answer.graph_basis], _BASES[answer.eager_basis])


def _plan_from(answer: PlanStruct, free_bytes: int | None) -> Plan:
    notes = tuple(answer.notes.decode().splitlines())
    for note in notes:
        log(note.removeprefix("warning: "), warning=True)
    if answer.mode == _REFUSED:
        raise refusal(answer.message.decode(), answer.needed_bytes, free_bytes or 0, answer.worlds_that_fit)
    return Plan(
        **vars(_estimate_from(answer)),
        mode=_MODES[answer.mode],
        notes=notes,
        free_bytes=free_bytes,
        worlds_that_fit=None if free_bytes is None else answer.worlds_that_fit,
    )


def estimate(particles: int, worlds: int = 1, *, body: bool = False, scene: str | None = None) -> Estimate:
    """The need of `particles` in each of `worlds`, by the rates measured for `scene`, or the defaults. Needs no GPU."""
    return _estimate_from(Question(particles, worlds, Flag.BODY if body else Flag.NONE, scene).ask())


def plan(
    particles: int,
    worlds: int = 1,
    *,
    body: bool = False,
    graphs: bool = True,
    scene: str | None = None,
    device: int = 0,
    free_bytes: int | None = None,
) -> Plan:
    """Graphs if they are wanted and fit, or else eager. Raises MPMMemoryError if neither fits.

    Without `free_bytes` it collects garbage, trims pools and graph memory, and asks the device. So call it once the
    model and its states are made, and before the solver is.
    """
    if free_bytes is not None and _whole("free_bytes", free_bytes) < 0:
        raise ValueError(f"free_bytes must be 0 or more, not {free_bytes}")
    device = device_number(device)
    flags = (Flag.BODY if body else Flag.NONE) | (Flag.NONE if graphs else Flag.EAGER)
    return Question(particles, worlds, flags, scene).decide(device, free_bytes)
