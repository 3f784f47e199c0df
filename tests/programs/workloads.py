"""Real programs of a given size, for `vramguard fit`. They know nothing of vramguard.

Usage: python -m tests.programs.workloads NAME SIZE [--steps N] [--leak]
"""

import argparse

MIB = 1 << 20


def warp_loop(step, given):
    import warp as wp

    kept = []
    for _ in range(given.steps):
        step()
        if given.leak:
            kept.append(wp.zeros(MIB, dtype=wp.uint8))  # The leak of the Warp programs.
    wp.synchronize()


def rigid_by_worlds(given):
    """As in reinforcement learning, each frame ends with a fresh observation."""
    import warp as wp

    from tests.programs.rigid_worlds import Worlds

    wp.config.log_level = wp.LOG_WARNING
    worlds = Worlds(given.size)
    worlds.run_as_graphs(frames=1)

    def step():
        wp.capture_launch(worlds.captured.graph)
        wp.clone(worlds.states[0].body_q).numpy()

    warp_loop(step, given)


def mpm_by_particles(given):
    import warp as wp

    from tests.programs.mpm_cube import Cube

    wp.config.log_level = wp.LOG_WARNING
    warp_loop(Cube(round(given.size ** (1 / 3))).step, given)


def train(batch, length, given):
    import torch

    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(512, 8, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 4).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    kept = []
    for _ in range(given.steps):
        optimizer.zero_grad()
        model(torch.randn(batch, length, 512, device="cuda")).square().mean().backward()
        optimizer.step()
        if given.leak:
            kept.append(torch.zeros(MIB, dtype=torch.uint8, device="cuda"))  # The leak of the PyTorch programs.
    torch.cuda.synchronize()


def transformer_by_batch(given):
    train(given.size, 128, given)


def transformer_by_length(given):
    train(8, given.size, given)


def jax_by_rows(given):
    import jax.numpy as jnp

    jnp.ones((given.size, 4096), jnp.float32).block_until_ready()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("name")
    parser.add_argument("size", type=int)
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--leak", action="store_true")
    arguments = parser.parse_args()
    globals()[arguments.name](arguments)
