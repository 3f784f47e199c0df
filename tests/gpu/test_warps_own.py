"""The tests that ship in Warp's wheel give the same results bare, with the shim, and in spilled memory."""

import importlib
import io
import re
import unittest

import pytest

from tests.gpu.cases.names import MAIN, load
from tests.support.buffers import Buffer
from tests.support.launch import call

pytestmark = pytest.mark.gpu

# Each module, and into how many parts it is cut so that its kernels compile side by side.
MODULES = {
    "test_sparse": 4,
    "test_graph": 1,
    "test_utils": 1,
    "test_array_reduce": 1,
    "test_runlength_encode": 1,
    "test_allocator": 1,
    "test_allocation_tracker": 1,
    "test_apic_mesh": 1,
    "test_apic_utility_algorithms": 1,
    "cuda.test_mempool": 1,
    "cuda.test_array_fill_capture": 1,
    "cuda.test_capture_mode": 1,
    "test_conditional_captures": 1,
    "geometry.test_bvh": 1,
    "geometry.test_grouped_bvh": 1,
    "geometry.test_hash_grid": 1,
    "geometry.test_mesh": 1,
    "geometry.test_mesh_query_aabb": 1,
    "geometry.test_mesh_query_point": 1,
    "geometry.test_mesh_query_ray": 1,
    "geometry.test_volume": 3,
    "geometry.test_volume_write": 1,
}


# These look for a graph's allocation nodes, of which spill makes none.
NODE_COUNTERS = re.compile(r"test_cuda_graph_topo_alloc_|test_error_alloc_\w+_subgraph")


def outcomes(module, part, crowd_mib=0):
    """The variants for the CPU device are left out: they never reach the shim."""
    load()
    suites = unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module(f"warp.tests.{module}"))
    tests = [test for suite in suites for test in suite if not test.id().endswith("_cpu")][part :: MODULES[module]]
    if crowd_mib:
        Buffer(crowd_mib)
        tests = [test for test in tests if not NODE_COUNTERS.search(test.id())]
    seen = {test.id(): "passed" for test in tests}
    result = unittest.TextTestRunner(io.StringIO()).run(unittest.TestSuite(tests))
    for outcome in ("skipped", "failures", "errors"):
        seen |= {test.id(): outcome for test, _ in getattr(result, outcome)}
    return seen


@pytest.mark.parametrize(("module", "part"), [(name, part) for name, parts in MODULES.items() for part in range(parts)])
def test_same_results(module, part, record_property):
    bare = call(outcomes, module, part, warp=MAIN, shim=False, timeout=900).value
    guarded = call(outcomes, module, part, warp=MAIN, timeout=900)
    record_property("outcomes", {outcome: list(bare.values()).count(outcome) for outcome in set(bare.values())})
    assert "passed" in bare.values()
    assert guarded.value == bare
    assert "vramguard:" not in guarded.stderr

    spilled = call(outcomes, module, part, 128, warp=MAIN, timeout=900, limit="64MiB", spill="on")
    assert "goes on partly in host memory" in spilled.stderr
    assert spilled.value == {name: outcome for name, outcome in bare.items() if not NODE_COUNTERS.search(name)}
