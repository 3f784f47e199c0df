"""What can reach a half-built object of real Warp is refused, and nothing else."""

import ctypes
from contextlib import contextmanager

import pytest

from tests.gpu.cases.names import MAIN, VERSIONS, load
from tests.support import driver, shim
from tests.support.fault_sweep import around_native
from tests.support.launch import call

pytestmark = pytest.mark.gpu


def fail(bench, case, request=1):
    @contextmanager
    def failing():
        shim.fail_at(request)
        yield

    with around_native(bench.core, case.native, failing):
        error = shim.error_of(case.call)
    shim.fail_at(None)
    assert error


def is_refused(function, *arguments):
    error = shim.error_of(function, *arguments)
    assert error is None or "is half built" in str(error), error
    return error is not None


def two_meshes():
    """A case whose refit can fail, and for its mesh and for another one: the id, and an array that holds it."""
    import warp as wp

    bench, cases = load()
    case = cases["MeshRefit"](bench)
    case.other = cases["MeshRefit"](bench)
    return bench, case, [(one.mesh.id, wp.array([one.mesh.id], dtype=wp.uint64)) for one in (case, case.other)]


def launch_graphs():
    import warp as wp

    from tests.gpu.cases.geometry import query

    bench, case, meshes = two_meshes()
    sums, graphs = wp.zeros(1, dtype=int), []
    for mesh in (way for ways in meshes for way in ways):
        query(mesh, sums)
        with wp.ScopedCapture() as capture:
            query(mesh, sums)
            wp.copy(case.other.points, case.other.moved)
        wp.capture_launch(capture.graph)
        graphs.append(capture.graph)

    def outcomes():
        stream = ctypes.c_void_p(wp.get_stream().cuda_stream)
        direct = [
            driver.cuda().cuGraphLaunch(ctypes.cast(graph.graph_exec, ctypes.c_void_p), stream) != 0 for graph in graphs
        ]
        return [direct, [is_refused(wp.capture_launch, graph) for graph in graphs]]

    fail(bench, case)
    before = outcomes()
    case.call()
    return [before, outcomes(), driver.context_error()]


@pytest.mark.parametrize("version", VERSIONS)
def test_only_graphs_that_reach_the_mesh_are_refused(version):
    before, after, lost = call(launch_graphs, warp=version, loan=0).value
    assert (before, after, lost) == (2 * [[True, True, False, False]], 2 * [4 * [False]], 0)


def launch_loops():
    """The body of a conditional node cannot be seen."""
    import warp as wp

    from tests.gpu.cases.geometry import query

    bench, case, ((mesh, _), _) = two_meshes()
    matrix, sums, never = load()[1]["GrowingTriplets"](bench), wp.zeros(1, dtype=int), wp.zeros(1, dtype=int)
    query(mesh, sums)

    def loop():
        with wp.ScopedCapture() as capture:
            wp.capture_while(never, lambda: query(mesh, sums))
        return capture.graph

    older = loop()
    fail(bench, matrix)
    seen = [is_refused(wp.capture_launch, graph) for graph in (older, loop())]
    matrix.call()
    seen.append(is_refused(wp.capture_launch, older))
    fail(bench, case)
    return [*seen, is_refused(wp.capture_launch, older)]


def test_a_loop_is_refused_unless_its_capture_showed_that_it_is_safe():
    assert call(launch_loops, warp=MAIN, loan=0).value == [True, False, False, True]


def query_by_arrays():
    import numpy as np
    import warp as wp

    from tests.gpu.cases.geometry import query

    bench, case, ((bad, ids), (good, _)) = two_meshes()
    sums, block = wp.zeros(1, dtype=int), driver.output_of("cuMemAlloc_v2", ctypes.c_size_t(16 << 20)).value
    foreign = wp.array(ptr=block + 512, shape=2, dtype=wp.uint64)
    foreign.assign(np.uint64([good, bad]))
    query(ids, sums)
    fail(bench, case)
    seen = {"foreign": is_refused(query, foreign[1:], sums), "next to it": is_refused(query, foreign[:1], sums)}
    stream = driver.output_of("cuStreamCreate", 1)
    driver.call("cuStreamBeginCapture_v2", stream, 0)
    seen["beside a capture"] = is_refused(query, ids, sums)
    driver.call("cuStreamEndCapture", stream, ctypes.byref(ctypes.c_void_p()))
    with wp.ScopedCapture():
        seen["in a capture"] = is_refused(query, ids, sums)
    ids.fill_(good)
    return seen | {"overwritten": is_refused(query, ids, sums), "lost": driver.context_error() != 0}


def test_an_id_is_found_in_any_array_and_only_while_it_is_there():
    seen = call(query_by_arrays, warp=MAIN, loan=0).value
    assert [name for name in seen if seen[name]] == ["foreign", "beside a capture", "in a capture"]


def build_from_no_points():
    import warp as wp

    bench, cases = load()
    grid, volume = cases["HashGridUpdate"](bench), cases["VoxelRebuild"](bench)
    fail(bench, grid, 2)
    seen = [is_refused(grid.is_intact)]
    grid.grid.build(wp.empty(0, dtype=wp.vec3), 0.05)
    seen.append(is_refused(grid.is_intact))
    for request in range(2, 20):  # Until it fails after its first kernel.
        fail(bench, volume, f"{request}+")
        if is_refused(volume.is_intact):
            break
    shim.error_of(lambda: volume.volume.rebuild(wp.empty(0, dtype=wp.vec3i), status=wp.zeros(1, dtype=wp.uint32)))
    seen.append(is_refused(volume.is_intact))
    volume.call()
    return [*seen, bool(volume.is_right())]


def test_no_points_make_a_grid_whole_but_leave_a_volume_as_it_was():
    assert call(build_from_no_points, warp=MAIN, loan=0, warp_table="unaudited").value == [True, False, True, True]


def sort_after_an_error_before_the_first_array():
    import warp as wp

    bench, _ = load()
    error = shim.error_of(lambda: wp.empty((1 << 25, 1 << 25), dtype=wp.uint8, device="cpu", pinned=True))
    assert "Failed to allocate" in str(error)
    return bool(bench.sorts())


@pytest.mark.parametrize("version", VERSIONS)
def test_a_stale_error_is_not_taken_for_cubs_own(version):
    assert call(sort_after_an_error_before_the_first_array, warp=version).value
