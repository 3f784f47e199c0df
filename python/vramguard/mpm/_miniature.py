"""A solver of a particle or two, with the settings of the real one.

Warp's caches of generated code hold on to the first grid that each piece of it meets, and to the arrays of its latest
launch. A step of the miniature before a real solver, and another after it, leaves them holding the miniature's.
"""

import contextlib
import dataclasses
import traceback
from collections.abc import Callable
from typing import Any

from vramguard import _scene
from vramguard._meter import Meter
from vramguard.mpm._grid import PER_STEP, Capacity


class Miniature:
    def __init__(self, make_solver: Callable[..., Any]) -> None:
        """Learns the model and the settings without making a grid: Newton refuses a capacity of zero before that."""
        from newton.solvers import SolverImplicitMPM

        self._config: Any = None
        self._is_compliant = False
        self._has_run: set[bool] = set()
        self.worlds = 1
        try:
            with Meter():
                make_solver(**PER_STEP | {"max_leaf_node_count": 0})
        except (ValueError, RuntimeError) as refusal:
            for frame, _ in traceback.walk_tb(refusal.__traceback__):
                solver, model, config = map(frame.f_locals.get, ("self", "model", "config"))
                if isinstance(solver, SolverImplicitMPM) and model is not None and config is not None:
                    self._learn(model, config)

    def _learn(self, model: Any, config: Any) -> None:
        self.worlds = max(model.world_count, 1)
        self._config = dataclasses.replace(config) if config.grid_type == "sparse" else None
        self._is_compliant = hasattr(model, "mpm") and _scene.material_of(model).is_compliant

    def step_once(self, *, reserved: bool) -> None:
        if reserved not in self._has_run:
            self.step(reserved=reserved)

    def step(self, *, reserved: bool) -> None:
        """On a reserved grid, or on one made for the step. It only saves memory, so it may fail."""
        from newton.solvers import SolverImplicitMPM

        if self._config is None:
            return
        nodes = min(self.worlds, 2)  # The caches keep these, and an upper node comes to 6 MiB in all of its grids.
        config = dataclasses.replace(
            self._config, **(Capacity(16, 8, nodes, nodes).as_config() if reserved else PER_STEP)
        )
        with Meter(), contextlib.suppress(RuntimeError, ValueError):  # Its own meter, so it is not planned or counted.
            model = self._model()
            state = model.state()
            SolverImplicitMPM(model, config).step(state, state, None, None, 1e-3)
            self._has_run.add(reserved)

    def _model(self) -> Any:
        import newton

        world, builder = newton.ModelBuilder(), newton.ModelBuilder()
        for one in (world, builder):
            newton.solvers.SolverImplicitMPM.register_custom_attributes(one)
        cell = self._config.voxel_size
        world.add_particle((cell / 2,) * 3, (0.0,) * 3, mass=100 * cell**3, radius=cell / 4)
        builder.replicate(world, min(self.worlds, 2))
        builder.add_ground_plane()
        model = builder.finalize()
        if self._is_compliant:
            model.mpm.young_modulus.fill_(1e5)
        return model
