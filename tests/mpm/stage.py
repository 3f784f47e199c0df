"""Where real Newton runs: on a GPU, or on the CPU with a simulated GPU's memory."""

import gc
import os

import pytest

from tests.gpu.cases.names import MAIN
from tests.support import driver, launch, shim

STAGES = [pytest.param("l4:4GiB", id="simulated"), pytest.param(None, marks=pytest.mark.gpu, id="real")]

# With this limit a ballast fills only the limit, so that tests can share a card.
ROOMY_LIMIT = "8GiB"


def call(function, *arguments, sim, **how):
    return launch.call(function, *arguments, sim=sim, timeout=1500, **{"package": True, "warp": MAIN} | how)


def is_simulated():
    return "VRAMGUARD_SIM" in os.environ


def enter():
    """In the test's own process, before any scene is made. Returns the scenes, and what captures a function."""
    gc.disable()  # Importing Newton makes a million lasting objects. Collections would walk them again and again.
    if is_simulated():
        from tests.support.mirror import Mirror

        capture = Mirror().capture
    else:
        import warp as wp

        wp.config.log_level = wp.LOG_WARNING
        wp.init()
        driver.start()

        def capture(work):
            with wp.ScopedCapture() as captured:
                work()
            return lambda: wp.capture_launch(captured.graph)

    from tests.programs.mpm_scenes import SCENES

    gc.freeze()
    gc.enable()
    return SCENES, capture


def stepper_for(scene, mode, **options):
    from vramguard.mpm import Stepper

    return Stepper(scene.make_solver, scene.run_period, scene.states, mode, **options)


def in_use():
    """By Warp's arrays and by graphs. A ballast is neither."""
    usage = shim.usage()
    return usage.pool_used + usage.graph_reserved
