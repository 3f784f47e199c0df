"""One solver, from its construction to its end. A solver cannot be resized, so each change of plan makes a new one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from vramguard import _newton
from vramguard._meter import Meter
from vramguard.mpm import _states
from vramguard.mpm._gpu import Gpu
from vramguard.mpm._grid import PER_STEP, Capacity
from vramguard.mpm._history import History


@dataclass
class Program:
    """What the user handed over."""

    make_solver: Callable[..., Any]
    run_period: Callable[[Any, list[Any], int], object]
    states: list[Any]
    substeps: int
    gpu: Gpu
    scene: str = ""


class NoGraphs(Exception):
    """The solver cannot be captured, for the reason given."""


class Runner:
    """Steps eagerly, on a grid that is made anew for the cells in use at each step."""

    def __init__(self, program: Program, history: History, grid: dict[str, int] = PER_STEP) -> None:
        self.program = program
        self.meter = Meter()
        with self.meter:
            self.solver = program.make_solver(**grid)
        if not hasattr(self.solver, "check_sparse_grid_rebuild_status"):
            raise TypeError(f"make_solver must return a SolverImplicitMPM, not {type(self.solver).__name__}")
        if self.solver.max_active_cell_count != grid["max_active_cell_count"]:
            raise ValueError("make_solver must pass its keyword arguments on to SolverImplicitMPM.Config")
        with self.meter:
            history.give_to(self.solver)

    def history(self) -> History:
        return History.of(_newton.history_arrays(self.solver))

    def _run(self, substeps: int) -> None:
        with self.meter:
            self.program.run_period(self.solver, self.program.states, substeps)

    def _note_step(self, *, captured: bool) -> None:
        self.meter.step_completed(self.program.scene, self.solver.model.particle_count, captured=captured)

    def run_period(self) -> None:
        self._run(self.program.substeps)
        self._note_step(captured=False)


class GraphRunner(Runner):
    """Launches one graph of `substeps` as often as a period takes. Each period is saved first."""

    def __init__(self, program: Program, history: History, capacity: Capacity, substeps: int) -> None:
        try:
            super().__init__(program, history, capacity.as_config())
        except ValueError as refusal:
            if not _newton.refuses_reserved_grid(refusal):
                raise
            raise NoGraphs(str(refusal)) from None
        # A fixed grid can be captured, but does not report an overflow.
        if not _newton.is_rebuilt_in_place(self.solver):
            raise NoGraphs("the grid cannot be rebuilt in place with this padding or these bases")
        self.snapshot = _states.Snapshot(program.states)
        self._substeps = substeps
        self._launch: Callable[[], None] | None = None

    def _run_in_place(self) -> None:
        order = list(self.program.states)
        self._run(self._substeps)
        with self.meter:
            _states.swap_back(self.program.states, order)

    def _capture(self) -> Callable[[], None]:
        self._run(1)  # Newton builds some things at their first use, which must be outside a capture.
        self.snapshot.restore()
        self.solver.check_sparse_grid_rebuild_status()
        self.program.gpu.tidy()
        launch = self.program.gpu.capture(self._run_in_place)
        self._note_step(captured=True)
        return launch

    def run_period(self) -> None:
        with self.meter:
            self.snapshot.save(_newton.history_arrays(self.solver).values())
        if self._launch is None:
            self._launch = self._capture()
        for _ in range(self.program.substeps // self._substeps):
            self._launch()
        self.solver.check_sparse_grid_rebuild_status()  # A launch that overflows only prints a warning.
