"""What a solver remembers from one step to the next beyond the states, and a new solver would lose."""

from dataclasses import dataclass
from typing import Any

from vramguard import _newton


@dataclass(frozen=True)
class History:
    """On the host, so that it outlasts a full device."""

    poses: Any = None
    keys: Any = None
    impulses: Any = None

    @classmethod
    def of(cls, arrays: dict[str, Any]) -> "History":
        poses = arrays["poses"].numpy().copy() if "poses" in arrays else None
        if "impulses" not in arrays:
            return cls(poses)
        impulses = arrays["impulses"].numpy()
        keys = arrays["keys"].numpy()[: len(impulses)]
        in_contact = impulses.any(axis=1) & (keys != _newton.NO_KEY)
        return cls(poses, keys[in_contact], impulses[in_contact])

    def give_to(self, solver: Any) -> None:
        import warp as wp

        if self.poses is not None:
            _newton.set_previous_poses(solver, wp.array(self.poses, dtype=wp.transform))
        if self.keys is None:
            return
        own = _newton.history_arrays(solver)
        if "impulses" not in own:
            # An eager solver takes its impulses from its previous grid, so these must wait for its next one.
            _newton.load_impulses_at_next_step(solver, self._upload)
            return
        count = min(len(self.keys), len(own["impulses"]))
        own["keys"].fill_(_newton.NO_KEY)
        if count:
            own["keys"][:count].assign(self.keys[:count])
            own["impulses"][:count].assign(self.impulses[:count])

    def _upload(self) -> tuple[Any, Any]:
        import warp as wp

        return wp.array(self.keys, dtype=wp.int64), wp.array(self.impulses, dtype=wp.vec3)
