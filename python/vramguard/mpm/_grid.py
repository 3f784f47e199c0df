"""The four capacities of a sparse grid that is rebuilt in place."""

from dataclasses import astuple, dataclass
from typing import Any

from vramguard import _newton
from vramguard._scene import CAPACITIES

PER_STEP = dict.fromkeys(CAPACITIES, -1)

# In the order of CAPACITIES.
_NAMES = ("cells", "leaf nodes", "lower nodes", "upper nodes")
_STATUS_BITS = (8, 1, 2, 4)
_ACROSS = (1, 8, 16, 32)  # How many of the level below.
_GAP = 3  # Cells between separate worlds.


def _count_levels(cells: Any) -> list[int]:
    import numpy as np

    counts = []
    for across in _ACROSS:
        cells = np.unique(cells // across, axis=0)
        counts.append(len(cells))
    return counts


def _cells_at(positions: Any, solver: Any) -> Any:
    """Each particle's cell. Separate worlds stand in a row along x, in one grid, so they share its nodes."""
    import numpy as np

    cells = np.floor(np.nan_to_num(positions, posinf=0, neginf=0) / solver.voxel_size + 0.5).astype(np.int64)
    if not _newton.config_of(solver).separate_worlds or solver.model.world_count <= 1:
        return cells
    _, first, worlds = np.unique(solver.model.particle_world.numpy(), return_index=True, return_inverse=True)
    low, high = cells[first, 0], cells[first, 0]
    np.minimum.at(low, worlds, cells[:, 0])
    np.maximum.at(high, worlds, cells[:, 0])
    widths = high - low + 1 + _GAP
    cells[:, 0] += (np.cumsum(widths) - widths - low)[worlds]
    return cells


@dataclass(frozen=True)
class Capacity:
    cells: int
    leaves: int
    lower: int
    upper: int

    @staticmethod
    def _nested(*counts: int) -> "Capacity":
        """Newton wants each level to have at least as many as the one above."""
        return Capacity(*(max(counts[level:]) for level in range(len(counts))))

    def for_scene(self, solver: Any, positions: Any) -> "Capacity":
        """At least this, and twice what is in use: by a new eager solver, or at `positions`."""
        import numpy as np

        in_use = _count_levels(_newton.cells_in_use(solver))
        now = positions.numpy()
        if now.shape == (solver.model.particle_count, 3) and not np.array_equal(now, solver.model.particle_q.numpy()):
            in_use = list(map(max, in_use, _count_levels(_cells_at(now, solver))))
        return self._nested(*map(max, astuple(self), (2 * count for count in in_use)))

    def doubled(self, status: int) -> "Capacity":
        return self._nested(
            *(count * (2 if status & bit else 1) for count, bit in zip(astuple(self), _STATUS_BITS, strict=True))
        )

    def describe_growth(self, status: int) -> str:
        levels = zip(_NAMES, _STATUS_BITS, astuple(self), astuple(self.doubled(status)), strict=True)
        return ", ".join(f"{before} to {after} {name}" for name, bit, before, after in levels if status & bit)

    def as_config(self) -> dict[str, int]:
        return dict(zip(CAPACITIES, astuple(self), strict=True))


# Material that starts inside one node is in several as soon as it crosses a border.
SMALLEST = Capacity(64, 32, 8, 4)


def overflow_status(error: BaseException) -> int:
    """Which capacities Newton's error says were exceeded. Zero for any other error."""
    return _newton.rebuild_status(error) & sum(_STATUS_BITS)
