"""What a failed native leaves half built raises when it is used, and bad arguments are not taken for a full device."""

import ctypes

import pytest

from tests.programs.standin.binding import LBVH, SAH
from tests.shim.standin_cases import CASES, COUNT, Bench, order_of, shuffled
from tests.shim.test_graph_admission import standin_graph
from tests.support import driver, shim
from tests.support.driver import Ballast
from tests.support.launch import attempt, call

HOW = {"sim": "l4:1GiB", "loan": 0}


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except RuntimeError as error:
        return f"{type(error).__name__}: {error}"


def ids_of(warp, identity):
    return warp.array([ctypes.c_int(identity).value, identity >> 32])


def use_a_mesh_after_a_failed_refit():
    warp = Bench()
    case, other = CASES["MeshSetPoints"](warp), CASES["Mesh"](warp)
    other.call()
    ids, filled_later = ids_of(warp, case.id), ids_of(warp, other.id)
    shim.fail_at(1)
    shim.error_of(case.call)
    seen = {"by id": outcome(case.is_right), "in an array": outcome(warp.order, 0, COUNT, ids)}
    seen["another mesh"] = outcome(warp.order, 0, COUNT, filled_later) == order_of(shuffled())
    filled_later.assign(ids.list())
    seen["in an array that was filled later"] = outcome(warp.order, 0, COUNT, filled_later)
    warp.core.wp_mesh_refit_device(case.id)
    return seen | {"after a refit": warp.order(0, COUNT, ids) == order_of(shuffled(seed=2))}


def test_a_mesh_raises_until_it_is_refitted():
    seen = call(use_a_mesh_after_a_failed_refit, **HOW).value
    assert (seen.pop("another mesh"), seen.pop("after a refit")) == (True, True)
    (message,) = set(seen.values())
    assert message.startswith("RuntimeError: A kernel was refused. wp_mesh_set_points_device failed earlier.")
    assert call(use_a_mesh_after_a_failed_refit, guard="off", **HOW).value["by id"] is False


def use_a_tree_that_lost_its_buffers(request, ending):
    warp = Bench()
    launch_graph, case = standin_graph(), CASES["CubqlRebuild"](warp)
    shim.fail_at(request)
    assert shim.error_of(case.call)
    seen = [outcome(warp.core.wp_bvh_refit_device, case.id), outcome(launch_graph)]
    neighbours = [warp.array([7] * COUNT) for _ in range(8)]  # They take the addresses that the tree still names.
    case.call() if ending == "rebuilt" else case.close()
    return [*seen, launch_graph(), all(one.list() == [7] * COUNT for one in neighbours), driver.context_error()]


@pytest.mark.parametrize("ending", ["rebuilt", "deleted"])
@pytest.mark.parametrize("request_number", [1, 4], ids=["ran dry", "left at a read"])
def test_natives_and_graphs_are_refused_too(request_number, ending):
    refit, graph, *afterwards = call(use_a_tree_that_lost_its_buffers, request_number, ending, **HOW).value
    assert refit.startswith("RuntimeError: wp_bvh_refit_device was refused. wp_bvh_rebuild_device failed earlier.")
    assert graph.startswith("RuntimeError: The graph was refused")
    assert afterwards == [True, True, 0]


def lose_the_room_for_a_kernel_midway():
    """The third kernel finds no room once the second has rewritten the offsets, which a second call would trust."""
    warp = Bench()
    CASES["Compress"](warp).call()
    case = CASES["Compress"](warp)
    with Ballast(leave=1):
        warp.core.standin_cold_kernel_after(2, b"launch")
        first = outcome(case.call)
    warp.core.wp_cuda_context_check(None)
    seen = [first, outcome(case.call), outcome(case.is_right)]
    warp.core.wp_memset_device(None, case.offsets.address, 0, 12, None)
    case.offsets.assign([0, 3, 5])
    case.columns.assign([1, -1, 4, -1, 2])
    case.call()
    return [*seen, case.is_right()]


def test_a_half_compressed_matrix_raises_until_it_is_cleared():
    first, again, read, after_clearing = call(lose_the_room_for_a_kernel_midway, sim="l4:1024.5MiB").value
    assert first.startswith("SparseMemoryError: wp_bsr_compress_inplace_device needs room for its kernels")
    assert again.startswith("RuntimeError: wp_bsr_compress_inplace_device was refused.")
    assert read.startswith("RuntimeError: A copy was refused.")
    assert all("is half rewritten" in message for message in (first, again, read))
    assert after_clearing
    assert call(lose_the_room_for_a_kernel_midway, sim="l4:1024.5MiB", guard="off").value[:3] == [None, None, False]


def build_from_nothing(name, builder):
    warp = Bench()
    case = CASES[name](warp)
    case.builder, case.count = builder, 0
    held = shim.stat("device_bytes")
    with warp.fresh_sort_cache():
        error = shim.error_of(case.call)
    return [type(error).__name__, str(error), driver.context_error(), shim.stat("device_bytes") - held]


@pytest.mark.parametrize(
    ("name", "builder", "table", "cause"),
    [
        ("Mesh", LBVH, "on", "no triangles or boxes"),
        ("Mesh", SAH, "unaudited", "no triangles or boxes"),
        ("Bvh", SAH, "on", "no triangles or boxes"),
        ("Bvh", LBVH, "on", "no triangles or boxes"),
        ("Bvh", LBVH, "off", "asked for 16 EiB, which no machine has"),
    ],
)
def test_a_builder_with_nothing_in_it_is_a_bad_argument(name, builder, table, cause):
    kind, message, *after = call(build_from_nothing, name, builder, sim=HOW["sim"], warp_table=table).value
    assert (kind, after) == ("BadArgumentError", [0, 0])
    assert cause in message
    bare = attempt(build_from_nothing, name, builder, sim=HOW["sim"], guard="off")
    assert bare.value is None or bare.value[2] != 0
