"""A cube of sand falls on the ground, in Newton's implicit MPM. The script knows nothing of vramguard.

Usage: mpm_cube.py PARTICLES_PER_SIDE STEPS [--graphs]
"""

import argparse
import gc

import newton
import numpy as np
import warp as wp
from newton.solvers import SolverImplicitMPM

SPACING, DT = 0.01, 1.0 / 240.0
PARTICLES_PER_CELL_SIDE = 2


def reserved_grid(side):
    """The settings for a graph: a third as many cells as particles, and nodes to hold them."""
    cells = max(side**3 // 3, 512)
    nodes = {"max_leaf_node_count": max(cells // 128, 64), "max_lower_node_count": 32, "max_upper_node_count": 8}
    return {"max_active_cell_count": cells, "warmstart_mode": "particles", **nodes}


class Cube:
    def __init__(self, side, **options):
        gc.disable()  # The builder makes millions of lists, and collecting meanwhile triples its time.
        builder = newton.ModelBuilder()
        SolverImplicitMPM.register_custom_attributes(builder)
        builder.add_particle_grid(
            pos=wp.vec3(0.5 * SPACING),
            rot=wp.quat_identity(),
            vel=wp.vec3(0.0, 0.0, -0.5),
            dim_x=side,
            dim_y=side,
            dim_z=side,
            cell_x=SPACING,
            cell_y=SPACING,
            cell_z=SPACING,
            mass=1500.0 * SPACING**3,
            jitter=0.0,
            radius_mean=0.5 * SPACING,
        )
        builder.add_ground_plane()
        self.model = builder.finalize()
        builder.particle_q.clear()
        builder.particle_qd.clear()
        gc.enable()
        self.config = SolverImplicitMPM.Config(voxel_size=PARTICLES_PER_CELL_SIDE * SPACING, **options)
        self.make_solver()
        self.state, self.next_state = self.model.state(), self.model.state()

    def make_solver(self):
        self.solver = SolverImplicitMPM(self.model, config=self.config)

    def step(self):
        self.solver.step(self.state, self.next_state, None, None, DT)
        self.state, self.next_state = self.next_state, self.state

    def step_in_place(self):
        self.solver.step(self.state, self.state, None, None, DT)

    def mean_height(self):
        return float(self.state.particle_q.numpy()[:, 2].mean(dtype=np.float64))


def run_eagerly(side, steps):
    cube = Cube(side)
    for _ in range(steps):
        cube.step()
    return cube


def run_as_graphs(side, steps):
    """The first step is not captured, since Newton builds some things at their first use."""
    cube = Cube(side, **reserved_grid(side))
    cube.step_in_place()
    with wp.ScopedCapture() as captured:
        cube.step_in_place()
    for _ in range(steps - 1):
        wp.capture_launch(captured.graph)
    cube.solver.check_sparse_grid_rebuild_status()
    return cube


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("side", type=int)
    parser.add_argument("steps", type=int)
    parser.add_argument("--graphs", action="store_true")
    given = parser.parse_args()
    wp.config.log_level = wp.LOG_WARNING
    cube = (run_as_graphs if given.graphs else run_eagerly)(given.side, given.steps)
    print(f"{cube.model.particle_count} particles on {wp.get_device()}, mean height {cube.mean_height():.7f}")
