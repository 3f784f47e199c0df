"""Many worlds of balls and capsules that land and roll, in Newton's XPBD, as graphs. It knows nothing of vramguard."""

import newton
import numpy as np
import warp as wp

ROWS, RADIUS, SUBSTEPS, DT = 4, 0.1, 4, 1.0 / 400.0


def one_world():
    """No two bodies meet and none has over two contacts, so the order of atomic sums hardly matters."""
    world = newton.ModelBuilder()
    for index in range(ROWS * ROWS):
        place = wp.vec3(index % ROWS, index // ROWS, RADIUS + 0.002 * (1 + index))
        body = world.add_body(xform=wp.transform(place, wp.quat_from_axis_angle(wp.vec3(1.0, 0.0, 0.0), np.pi / 2)))
        if index % 2:
            world.add_shape_capsule(body, radius=RADIUS, half_height=RADIUS)
        else:
            world.add_shape_sphere(body, radius=RADIUS)
    return world


class Worlds:
    def __init__(self, count):
        builder = newton.ModelBuilder()
        builder.add_ground_plane()
        builder.replicate(one_world(), count)
        self.model = builder.finalize()
        self.solver = newton.solvers.SolverXPBD(self.model, enable_restitution=True)
        self.states, self.control = [self.model.state(), self.model.state()], self.model.control()
        self.pipeline = newton.CollisionPipeline(self.model)
        self.contacts = self.pipeline.contacts()
        velocities = np.zeros((self.model.body_count, 6), dtype=np.float32)
        velocities[:, 0] = np.linspace(0.5, 1.0, self.model.body_count)  # So that no two worlds are alike.
        self.states[0].body_qd.assign(velocities)

    def frame(self):
        """An even number of substeps, so that it ends in the state that it began with."""
        for _ in range(SUBSTEPS):
            self.states[0].clear_forces()
            self.pipeline.collide(self.states[0], self.contacts)
            self.solver.step(*self.states, self.control, self.contacts, DT)
            self.states.reverse()

    def run_as_graphs(self, frames):
        with wp.ScopedCapture() as self.captured:
            self.frame()
        for _ in range(frames):
            wp.capture_launch(self.captured.graph)

    def positions(self):
        return self.states[0].body_q.numpy()[:, :3].copy()
