"""Functions that came after CUDA 13.0, and those still to come, on the driver of tests/programs/future_driver.cpp."""

import ctypes
import threading
from ctypes import CFUNCTYPE, byref, c_size_t, c_uint, c_uint64, c_void_p

import pytest

from tests.shim.spill import TIGHT
from tests.support import driver, shim
from tests.support import memory_kinds as kinds
from tests.support.buffers import Buffer, all_right, new_stream, several
from tests.support.driver import MIB
from tests.support.launch import call
from tests.support.paths import PROGRAMS

STOPPED = "spill stops moving memory: the program called "
NOTHING = [c_uint64(0)] * 6


def start():
    ctypes.CDLL(str(PROGRAMS / "libfuture_driver.so"))  # From now on it is what `libcuda.so.1` means.
    driver.start()


def moves_for(buffers):
    """Whether a launch on each of them moves anything."""
    before, stream = shim.stat("moved_bytes"), new_stream()
    for buffer in buffers:
        buffer.bump(stream)
    moved = shim.stat("moved_bytes") > before
    driver.call("cuStreamSynchronize", stream)
    return moved


def moves_during(name):
    start()
    buffers, seen = several(6, settled=True), []

    def launch():
        driver.start()
        seen.append(moves_for(buffers))

    @CFUNCTYPE(None)
    def meanwhile():
        other = threading.Thread(target=launch)
        other.start()
        other.join()

    driver.cuda().future_set_work(meanwhile)
    driver.call(name, *NOTHING)
    return seen


@pytest.mark.parametrize(
    ("name", "moves"),
    [
        ("cuMemcpyWithAttributesAsync", False),
        ("cuMemcpy3DWithAttributesAsync", False),
        ("cuFabricCpyBatchAsync", False),
        ("cuGraphAddNode_v3", False),
        ("cuGraphNodeSetParams_v2", False),
        ("cuLaunchHostFunc_v2", True),  # It reaches no memory, and has no hook.
    ],
)
def test_nothing_moves_under_a_call_that_may_reach_movable_memory(name, moves):
    done = call(moves_during, name, sim="l4", **TIGHT)
    assert (done.value, STOPPED in done.stderr) == ([moves], False)


def during_a_recapture():
    start()
    buffers, stream, graph = several(6, settled=True), new_stream(), c_void_p()
    driver.call("cuStreamBeginCapture_v2", stream, 2)
    driver.call("cuStreamEndCapture", stream, byref(graph))
    driver.call("cuStreamBeginRecaptureToGraph", stream, 2, graph, None, None)
    return moves_for(buffers), driver.cuda().cuStreamEndCapture(stream, byref(graph)), moves_for(buffers)


def test_a_recapture_is_a_capture():
    assert call(during_a_recapture, sim="l4", **TIGHT).value == [False, 0, True]


def after_a_capture_for_graphics():
    start()
    buffers, stream = several(6, settled=True), new_stream()
    driver.call("cuStreamBeginCaptureToCig", stream, None)
    driver.call("cuStreamEndCaptureToCig", stream)
    return moves_for(buffers), all_right(buffers)


def test_work_that_a_graphics_api_will_run_stops_moves():
    done = call(after_a_capture_for_graphics, sim="l4", **TIGHT)
    assert (done.value, done.stderr.count(STOPPED + "cuStreamBeginCaptureToCig")) == ([False, True], 1)


def on_the_device_throughout(name, position):
    start()
    bound, *others = several(8, settled=True)
    memory_type, seen = c_uint(), set()
    ask = driver.unhooked("cuPointerGetAttribute", c_void_p, c_uint, c_uint64)
    driver.call(name, *NOTHING[:position], bound.address, c_size_t(64 * MIB), c_uint64(0))
    for _ in range(2):
        moves_for(others)
        assert ask(byref(memory_type), 2, bound.address) == 0
        seen.add(memory_type.value)
    return seen == {2}, bound.is_right()


@pytest.mark.parametrize(
    ("name", "position", "stays"),
    [
        ("cuMulticastBindAddr", 2, True),
        ("cuMulticastBindAddr_v2", 3, True),
        ("cuLogicalEndpointBindAddr", 3, True),
        ("cuLaunchHostFunc_v2", 3, False),
    ],
)
def test_memory_that_is_bound_to_a_second_address_stays_on_the_device(name, position, stays):
    assert call(on_the_device_throughout, name, position, sim="l4", **TIGHT).value == [stays, True]


def look_up(name, version):
    """By dlsym without a version, and else as a runtime would."""
    if version is None:
        return ctypes.cast(getattr(driver.cuda(), name), c_void_p)
    address = c_void_p()
    driver.call("cuGetProcAddress_v2", name.encode(), byref(address), version, c_uint64(0), None)
    return address


def around_a_call(name, version):
    start()
    function = CFUNCTYPE(ctypes.c_int, *[c_uint64] * 6)(look_up(name, version).value)
    buffers = several(6, settled=True)
    before = moves_for(buffers)
    for _ in range(2):
        function(*NOTHING)
    buffers += several(1, settled=True)
    return before, kinds.fits(kinds.array, 64 * MIB), all_right(buffers)  # An array needs others moved out.


UNKNOWN = [
    ("cuTeleportAsync", None),
    ("cuTeleportAsync", 14000),
    ("cuMemsetD8Async_v2", None),
    ("cuMemsetD8Async", 14000),
    ("cuStreamQuery", 14000),
]


@pytest.mark.parametrize(("name", "version"), UNKNOWN)
def test_the_first_call_of_an_unknown_function_stops_moves_with_one_line(name, version):
    done = call(around_a_call, name, version, sim="l4", **TIGHT)
    assert done.value == [True, False, True]
    assert done.stderr.count(STOPPED) == done.stderr.count(f"{STOPPED}{name}, which is newer than") == 1


@pytest.mark.parametrize(
    ("name", "version"), [("cuMemsetD8Async", 13050), ("cuStreamQuery", 13050), ("cuStreamSynchronize", 14000)]
)
def test_a_known_function_does_not_whatever_the_runtime(name, version):
    done = call(around_a_call, name, version, sim="l4", **TIGHT)
    assert (done.value, STOPPED in done.stderr) == ([True, True, True], False)


def around_loading(library):
    start()
    ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
    buffers = several(6, settled=True)
    before = moves_for(buffers)
    ctypes.CDLL(str(PROGRAMS / library))
    return before, kinds.fits(kinds.array, 64 * MIB), all_right(buffers)


def test_a_library_that_is_linked_against_an_unknown_function_stops_moves():
    done = call(around_loading, "libnewer.so", sim="l4", **TIGHT)
    assert (done.value, done.stderr.count("is linked against cuTeleportAsync")) == ([True, False, True], 1)
    assert call(around_loading, "liblookalike.so", sim="l4", **TIGHT).value == [True, True, True]


def given_as_they_are():
    start()
    own = {
        ctypes.cast(driver.unhooked(symbol), c_void_p).value
        for symbol in ("cuTeleportAsync", "cuMemsetD8Async_v2", "cuStreamQuery_v2")
    }
    return [look_up(*lookup).value in own for lookup in UNKNOWN]


def test_with_spill_off_the_program_gets_the_drivers_own():
    assert set(call(given_as_they_are, sim="l4").value) == {True}
    assert set(call(given_as_they_are, sim="l4", spill="on").value) == {False}


def from_a_locality_domain():
    driver.start()
    pool = kinds.new_pool((kinds.LOCALITY_DOMAIN, 1 << 8))
    Buffer(64, address=kinds.take("cuMemAllocFromPoolAsync", c_size_t(64 * MIB), pool, None))
    return shim.usage().pool_reserved


def test_a_locality_domains_pool_stays_the_drivers():
    assert call(from_a_locality_domain, sim="l4", **TIGHT).value == 64 * MIB
