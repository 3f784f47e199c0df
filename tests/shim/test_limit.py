"""VRAMGUARD_LIMIT."""

import contextlib
import ctypes
import time
from ctypes import byref, c_size_t, c_uint64, c_void_p

import pytest

from tests.support import driver, shim
from tests.support import memory_kinds as kinds
from tests.support.driver import MIB
from tests.support.launch import call
from tests.support.memory_kinds import PIECE


def beside_each_other():
    """With three pieces held of one kind, how many kinds have room for one more, and for two."""
    driver.start()
    seen = set()
    for held in kinds.ON_DEVICE:
        give_back = held(3 * PIECE)
        # Graphs share one reserve, which is handed back for anyone else.
        others = [kind for kind in kinds.ON_DEVICE if held is not kinds.graph]
        seen |= {(kinds.fits(kind, PIECE), kinds.fits(kind, 2 * PIECE)) for kind in others}
        give_back()
        assert shim.usage().held == 0, held
    return sorted(seen)


def test_every_kind_counts_against_every_other(either_driver):
    assert call(beside_each_other, sim=either_driver, limit=4 * PIECE).value == [[True, False]]
    assert call(beside_each_other, sim=either_driver).value == [[True, True]]


def on_the_host():
    driver.start()
    return [kinds.fits(kind, PIECE) for kind in kinds.ON_HOST]


def test_host_memory_is_not_limited(either_driver):
    assert set(call(on_the_host, sim=either_driver, limit="1MiB").value) == {True}


def nvml_figures(index=0):
    nvml, device = ctypes.CDLL("libnvidia-ml.so.1"), c_void_p()
    assert nvml.nvmlInit_v2() == nvml.nvmlDeviceGetHandleByIndex_v2(index, byref(device)) == 0
    first, second = (c_uint64 * 3)(), (c_uint64 * 5)(40 | 2 << 24)
    assert nvml.nvmlDeviceGetMemoryInfo(device, first) == nvml.nvmlDeviceGetMemoryInfo_v2(device, second) == 0
    assert (first[0], second[1]) == (first[1] + first[2], sum(second[2:]))
    return [[first[1], first[0]], [second[3], second[1]]]


def figures(held):
    driver.start()
    kinds.plain(held)
    free, total = c_size_t(), c_size_t()
    driver.call("cuMemGetInfo_v2", byref(free), byref(total))
    assert driver.output_of("cuDeviceTotalMem_v2", 0, kind=c_size_t).value == total.value
    return [[free.value, total.value], *nvml_figures()]


def test_the_driver_and_nvml_agree_with_it(either_driver):
    assert call(figures, PIECE, sim=either_driver, limit="1GiB").value == 3 * [[960 * MIB, 1024 * MIB]]
    assert call(figures, PIECE, sim=either_driver, limit=PIECE).value == 3 * [[0, PIECE]]


def test_nvml_alone_agrees_with_it(either_driver):
    assert call(nvml_figures, sim=either_driver, limit="1GiB").value == 2 * [[1024 * MIB, 1024 * MIB]]


@pytest.mark.parametrize(("limit", "total"), [("25%", 256), ("8GiB", 1024), ("", 1024)])
def test_a_share_and_more_than_the_device_has(limit, total):
    assert call(figures, PIECE, sim="l4:1GiB", limit=limit).value == 3 * [[total * MIB - PIECE, total * MIB]]


def with_another_process():
    driver.start()
    driver.call("vramguard_sim_add_process", 0, 1, c_uint64(900 * MIB))
    return figures(PIECE)


def test_free_is_never_more_than_the_device_has_free():
    assert call(with_another_process, sim="l4:1GiB", limit="512MiB").value == 3 * [[60 * MIB, 512 * MIB]]


def past_the_limit():
    """The graph's reserve grows where the shim cannot refuse it."""
    driver.start()
    executable, stream = kinds.capture(PIECE, None)
    kinds.plain(PIECE)
    driver.unhooked("cuGraphUpload", c_void_p, c_void_p)(executable, stream)
    assert shim.usage().held > shim.usage().limit
    return driver.free_bytes(), nvml_figures()


def test_free_never_wraps_below_zero():
    assert call(past_the_limit, sim="l4:1GiB", limit=PIECE).value == [0, 2 * [[0, PIECE]]]


def growth_beyond_what_was_asked():
    driver.start()
    kinds.plain(70 * MIB)
    seen = [kinds.fits(kinds.pooled, MIB), shim.usage().held // MIB]
    # It holds 24 MiB at most, but the reserve grows by whole steps.
    steps = (20 * MIB, None, 24 * MIB, None)
    return [*seen, kinds.fits(lambda _: kinds.graph(0, steps), 0), shim.usage().held // MIB]


def test_it_holds_by_what_pools_and_graphs_really_reserve(either_driver):
    assert call(growth_beyond_what_was_asked, sim=either_driver, limit="100MiB").value == [False, 70, False, 70]
    assert call(growth_beyond_what_was_asked, sim=either_driver, limit="200MiB").value == [True, 70, True, 70]


def past_idle_reserves():
    driver.start()
    driver.call("cuMemPoolSetAttribute", driver.default_pool(), 4, byref(c_uint64(2**63)))
    driver.call("cuMemFreeAsync", kinds.take("cuMemAllocAsync", c_size_t(2 * PIECE), None), None)
    kinds.graph(PIECE)
    seen = [shim.usage().held // PIECE, kinds.fits(kinds.plain, 5 * PIECE), shim.usage().held // PIECE]
    return [*seen, kinds.fits(kinds.plain, 4 * PIECE), shim.stat("reclaims")]


def test_idle_reserves_give_way_only_when_that_helps(either_driver):
    assert call(past_idle_reserves, sim=either_driver, limit=4 * PIECE).value == [3, False, 3, True, 1]


def relaunches():
    driver.start()
    driver.call("cuMemPoolSetAttribute", driver.default_pool(), 4, byref(c_uint64(2**63)))
    driver.call("cuMemFreeAsync", kinds.take("cuMemAllocAsync", c_size_t(PIECE), None), None)
    executable, stream = kinds.capture(PIECE, None)
    for _ in range(5):
        driver.call("cuGraphLaunch", executable, stream)
    return shim.usage().pool_reserved


def test_a_graph_that_fits_reclaims_nothing(either_driver):
    assert call(relaunches, sim=either_driver, limit=2 * PIECE).value == PIECE


def during_a_capture():
    driver.start()
    stream, other = (driver.output_of("cuStreamCreate", 1) for _ in range(2))
    driver.call("cuStreamBeginCapture_v2", stream, 2)
    kinds.take("cuMemAllocAsync", c_size_t(PIECE), other)
    refused = not kinds.fits(kinds.plain, PIECE)
    return refused, driver.free_bytes(), driver.cuda().cuStreamEndCapture(stream, byref(c_void_p()))


def test_a_refusal_leaves_a_capture_alone(either_driver):
    assert call(during_a_capture, sim=either_driver, limit=PIECE).value == [True, 0, 0]


def on_two_devices():
    seen = []
    for device in (0, 1):
        driver.start(device)
        kinds.plain((device + 1) * PIECE)
        seen.append([driver.free_bytes() // PIECE, nvml_figures(device)[0][0] // PIECE])
    return seen


def test_it_is_for_each_device():
    assert call(on_two_devices, sim="l4:1GiB,l4:1GiB", limit=3 * PIECE).value == [[2, 2], [1, 1]]


def native_at_the_limit():
    from tests.shim.standin_cases import CASES, Bench

    case = CASES["Triplets"](Bench())
    with driver.Ballast():
        error = shim.error_of(case.call)
        return type(error).__name__, shim.usage().held <= shim.usage().limit, error is None and case.is_right()


def test_a_native_borrows_or_raises_at_the_limit():
    assert call(native_at_the_limit, sim="l4", limit=PIECE).value == ["NoneType", True, True]
    assert call(native_at_the_limit, sim="l4", limit=PIECE, loan=0).value == ["SparseMemoryError", True, False]


def in_a_locality_domain(kind):
    """Device 1, in its domain 1."""
    driver.start()
    take = {"virtual": kinds.virtual, "pool": kinds.own_pool}[kind]
    location = kinds.LOCALITY_DOMAIN, 1 | 1 << 8
    take(PIECE, location)
    held, pinned = [shim.usage(device).held for device in (0, 1)], shim.usage().pinned
    return kinds.fits(lambda size: take(size, location), 8 * PIECE), held, pinned


@pytest.mark.parametrize("kind", ["virtual", "pool"])
def test_a_locality_domain_is_its_devices_memory(kind):
    assert call(in_a_locality_domain, kind, sim="l4,l4", limit=PIECE).value == [False, [0, PIECE], 0]
    assert call(in_a_locality_domain, kind, sim="l4,l4").value == [True, [0, PIECE], 0]


def at_a_location_of_the_future():
    driver.start()
    return kinds.fits(lambda size: kinds.virtual(size, (kinds.LOCALITY_DOMAIN + 1, 0)), 2 * PIECE)


def test_an_unknown_location_is_not_taken_for_the_host():
    assert not call(at_a_location_of_the_future, sim="l4", limit=PIECE).value
    assert call(at_a_location_of_the_future, sim="l4").value


def behind_destroyed_pools():
    """Each pool keeps a whole step of its reserve for one small buffer."""
    driver.start()
    before, buffers = driver.free_bytes(), []
    with contextlib.suppress(kinds.Full):
        for _ in range(8):
            pool = kinds.new_pool()
            driver.call("cuMemPoolSetAttribute", pool, 4, byref(c_uint64(2**63)))
            buffers.append(kinds.take("cuMemAllocFromPoolAsync", c_size_t(MIB), pool, None))
            driver.call("cuMemPoolDestroy", pool)
    seen = [len(buffers), shim.usage().held, before - driver.free_bytes()]
    for address in buffers:
        driver.call("cuMemFreeAsync", address, None)
    return [*seen, kinds.fits(kinds.plain, 2 * PIECE), shim.usage().held]


def test_all_that_a_destroyed_pool_keeps_counts(either_driver):
    assert call(behind_destroyed_pools, sim=either_driver, limit=2 * PIECE).value == [4, 2 * PIECE, 2 * PIECE, True, 0]


def frees_behind_destroyed_pools(*counts):
    """The processor time of the same frees, after each further count of pools was destroyed while in use."""
    driver.start()
    seconds = []
    for count in counts:
        for pool in [kinds.new_pool() for _ in range(count)]:
            kinds.take("cuMemAllocFromPoolAsync", c_size_t(512), pool, None)
            driver.call("cuMemPoolDestroy", pool)
        start = time.process_time()
        for _ in range(1000):
            driver.call("cuMemFree_v2", c_uint64(0))  # Any other makes the simulated driver visit each pool.
        seconds.append(time.process_time() - start)
    return seconds


def test_a_free_does_not_visit_every_destroyed_pool():
    few, many = call(frees_behind_destroyed_pools, 10, 1000, sim="l4:64GiB").value
    assert many < 5 * few


def after_the_current_pool_is_destroyed():
    driver.start()
    pool = kinds.new_pool()
    driver.call("cuDeviceSetMemPool", 0, pool)
    kinds.pooled(MIB)
    driver.call("cuMemPoolDestroy", pool)
    is_default = driver.output_of("cuDeviceGetMemPool", 0).value == driver.default_pool().value
    return is_default, driver.cuda().cuMemPoolDestroy(driver.default_pool())


@pytest.mark.parametrize("guarded", [False, True])
def test_the_default_pool_takes_over_and_cannot_be_destroyed(either_driver, guarded):
    assert call(after_the_current_pool_is_destroyed, sim=either_driver, shim=guarded).value == [True, 1]


def on_the_second_card():
    driver.start()
    kinds.plain(PIECE)
    return [nvml_figures(card)[0] for card in (0, 1)]


def test_nvml_finds_the_limited_device_among_hidden_ones():
    seen = call(on_the_second_card, sim="l4:1GiB,l4:2GiB", limit="50%", env={"CUDA_VISIBLE_DEVICES": "1"}).value
    assert seen == [[512 * MIB, 512 * MIB], [1024 * MIB - PIECE, 1024 * MIB]]
