"""Every kind of memory is in the side table for as long as it lives."""

import ctypes
import os
from ctypes import byref, c_size_t, c_uint64, c_void_p

from tests.support import driver, shim
from tests.support import memory_kinds as kinds
from tests.support.command import read_record
from tests.support.driver import MIB
from tests.support.launch import call
from tests.support.memory_kinds import PIECE

TWO = "l4:1GiB,l4:1GiB"


def each_kind():
    driver.start()
    for kind, figure in kinds.ON_DEVICE.items():
        give_back = kind(PIECE)
        usage = shim.usage()
        assert (getattr(usage, figure), usage.held, usage.pinned) == (PIECE, PIECE, 0), kind
        outside = usage.other_processes + usage.unattributed
        assert usage.driver_total - usage.driver_free == usage.held - usage.managed + outside, kind
        give_back()
        assert shim.usage().held == 0, kind
    for kind in kinds.ON_HOST:
        give_back = kind(PIECE)
        assert (shim.usage().held, shim.usage().pinned) == (0, PIECE), kind
        give_back()
        assert shim.usage().pinned == 0, kind
    return shim.stat("requests")


def test_each_kind_is_counted_until_it_is_given_back(either_driver):
    done = call(each_kind, sim=either_driver)
    assert done.value == len(kinds.ON_DEVICE) - 1  # Neither a graph nor host memory is a request.
    assert done.stderr == ""


def virtual_lifetimes():
    driver.start()
    handles = [kinds.create_virtual(PIECE) for _ in range(2)]
    both, alias = kinds.map_virtual(handles, PIECE), kinds.map_virtual(handles[:1], PIECE)
    retained = driver.output_of("cuMemRetainAllocationHandle", c_void_p(both.value + PIECE), kind=c_uint64)
    steps = [
        *(("cuMemRelease", handle) for handle in handles),
        ("cuMemUnmap", both, c_size_t(2 * PIECE)),
        ("cuMemUnmap", alias, c_size_t(PIECE)),
        ("cuMemRelease", retained),
    ]
    return [driver.call(*step) or shim.usage().vmm // PIECE for step in steps]


def test_virtual_memory_lives_until_its_last_reference_and_mapping(either_driver):
    assert call(virtual_lifetimes, sim=either_driver).value == [2, 2, 2, 1, 0]


def destroyed_pool():
    driver.start()
    pool = kinds.new_pool()
    address = kinds.take("cuMemAllocFromPoolAsync", c_size_t(PIECE), pool, None)
    driver.call("cuMemPoolDestroy", pool)
    before = shim.usage().held
    driver.call("cuMemFreeAsync", address, None)
    driver.call("cuCtxSynchronize")
    return before, shim.usage().held


def test_a_destroyed_pools_buffers_count_until_they_are_freed(either_driver):
    assert call(destroyed_pool, sim=either_driver).value == [PIECE, 0]


def reserve_for(graph):
    driver.call("cuGraphLaunch", *graph)
    reserve = shim.usage().graph_reserved // MIB
    driver.call("cuCtxSynchronize")
    shim.reclaim()
    return reserve


def footprints():
    driver.start()
    large = kinds.capture(100 * MIB, None, 200 * MIB, MIB, None, None)
    small = kinds.capture(8 * MIB, 2 * MIB, None)
    seen = shim.usage().held, [reserve_for(large), reserve_for(small)]
    driver.call("cuGraphExecDestroy", small[0])
    return seen


def test_each_graph_has_its_footprint_and_holds_nothing_before_a_launch(either_driver, tmp_path):
    held, reserves = call(footprints, sim=either_driver, report=tmp_path / "run").value
    assert held == 0
    assert reserves == [128 + 224, 32]
    sites = read_record(tmp_path / "run")["sites"]
    assert [(site["kind"], site["peak_bytes"] // MIB, site["live_count"]) for site in sites] == [
        ("graph", reserves[0], 1),
        ("graph", reserves[1], 0),
    ]


def end_of_a_context(how):
    driver.start()
    kinds.plain(2 * PIECE)
    if how == "destroy":
        context = driver.output_of("cuCtxCreate_v4", None, 0, 0)
    kept = [
        kind(PIECE) for kind in (kinds.plain, kinds.managed, kinds.array, kinds.pinned, kinds.pooled, kinds.virtual)
    ]
    driver.call("cuCtxSynchronize")
    if how == "destroy":
        driver.call("cuCtxDestroy_v2", context)
    else:
        driver.call("cuDevicePrimaryCtxReset_v2", 0)
    usage = shim.usage()
    assert kept
    return [getattr(usage, name) // PIECE for name in ("plain", "managed", "array", "pinned", "pool_reserved", "vmm")]


def test_a_context_takes_its_own_memory_with_it(either_driver):
    assert call(end_of_a_context, "destroy", sim=either_driver).value == [2, 0, 0, 0, 1, 1]
    assert call(end_of_a_context, "reset", sim=either_driver).value == [0, 0, 0, 0, 1, 1]


def through_a_green_context():
    driver.call("cuInit", 0)
    green = driver.start_green()
    kinds.plain(PIECE)
    before = shim.usage().plain
    driver.call("cuCtxSetCurrent", None)
    driver.call("cuGreenCtxDestroy", green)
    return before, shim.usage().plain


def test_memory_ends_with_a_primary_context_that_only_a_green_one_held(either_driver):
    assert call(through_a_green_context, sim=either_driver).value == [PIECE, 0]


def across_devices():
    driver.start(0)
    kinds.virtual(PIECE, (kinds.DEVICE, 1))
    kinds.own_pool(2 * PIECE, (kinds.DEVICE, 1))
    kinds.take("cuMemAllocFromPoolAsync", c_size_t(PIECE), driver.output_of("cuDeviceGetDefaultMemPool", 1), None)
    kinds.plain(PIECE)
    active = ctypes.c_int()
    seen = [shim.usage(device).held // PIECE for device in (0, 1)]
    driver.call("cuDevicePrimaryCtxGetState", 1, byref(ctypes.c_uint()), byref(active))
    return seen, active.value


def test_memory_counts_on_its_own_device_and_asking_creates_no_context():
    assert call(across_devices, sim=TWO).value == [[1, 4], 0]


def outsiders():
    driver.start()
    kinds.plain(PIECE)
    driver.call("vramguard_sim_add_process", 0, os.getppid(), c_uint64(3 * PIECE))
    driver.unhooked("cuMemAlloc_v2", c_void_p, c_size_t)(byref(c_uint64()), 2 * PIECE)  # As a context takes memory.
    usage = shim.usage()
    return [figure // PIECE for figure in (usage.held, usage.unattributed, usage.other_processes, usage.driver_free)]


def test_what_the_table_cannot_attribute_is_shown_as_such():
    assert call(outsiders, sim=TWO).value == [1, 2, 3, 10]
