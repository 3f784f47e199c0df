"""A program's states: Newton's State objects, and any of Warp's arrays that its periods carry over."""

from collections.abc import Iterable, Iterator
from typing import Any

from vramguard._newton import GRID_FIELDS


def _is_array(value: object) -> bool:
    import warp as wp

    return isinstance(value, wp.array)


def _arrays_of(state: Any) -> Iterator[Any]:
    import newton

    if _is_array(state):
        yield state
        return
    for name, value in sorted(vars(state).items()):
        if name not in GRID_FIELDS and (_is_array(value) or isinstance(value, newton.Model.AttributeNamespace)):
            yield from _arrays_of(value)


def positions_in(states: list[Any]) -> Any:
    """Those of the first state that has particles. Checks the list, too."""
    for state in states:
        if not (_is_array(state) or hasattr(state, "particle_q")):
            raise TypeError(f"states holds Newton's State objects and Warp's arrays, not {type(state).__name__}")
    for state in states:
        if getattr(state, "particle_q", None) is not None:
            return state.particle_q
    raise ValueError("states must hold the state that has the MPM particles")


def release_grid(states: list[Any]) -> None:
    for state in states:
        for name in GRID_FIELDS:
            vars(state).pop(name, None)


def swap_back(states: list[Any], order: list[Any]) -> None:
    """Gives the list its earlier `order`, and each place the contents that it has now.

    A graph reads and writes the same arrays at every launch, so a period that swaps its states must end this way.
    """
    import warp as wp

    moved = [(now, before) for now, before in zip(states, order, strict=True) if now is not before]
    contents = [[wp.clone(array) for array in _arrays_of(now)] for now, _ in moved]
    fields = [{name: vars(now)[name] for name in GRID_FIELDS if name in vars(now)} for now, _ in moved]
    for (_, before), arrays, own in zip(moved, contents, fields, strict=True):
        for target, array in zip(_arrays_of(before), arrays, strict=True):
            wp.copy(target, array)
        vars(before).update(own)
    states[:] = order


class Snapshot:
    """A copy, on the device, of the states and of some of the solver's own arrays."""

    def __init__(self, states: list[Any]) -> None:
        self._states = states
        self._order = list(states)
        self._arrays: list[Any] = []
        self._copies: list[Any] = []

    def save(self, solver_arrays: Iterable[Any]) -> None:
        """If it runs out of memory, there is nothing to restore."""
        import warp as wp

        arrays = [*solver_arrays, *(array for state in self._states for array in _arrays_of(state))]
        self._arrays, self._order = [], list(self._states)
        if [(one.shape, one.dtype) for one in arrays] != [(one.shape, one.dtype) for one in self._copies]:
            self._copies = [wp.empty_like(array, requires_grad=False) for array in arrays]
        for copy, array in zip(self._copies, arrays, strict=True):
            wp.copy(copy, array)
        self._arrays = arrays

    def restore(self) -> None:
        import warp as wp

        self._states[:] = self._order
        for array, copy in zip(self._arrays, self._copies, strict=False):
            wp.copy(array, copy)
