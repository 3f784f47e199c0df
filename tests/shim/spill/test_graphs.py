"""Captures and graphs. The stand-in plays Warp here, and tests/gpu has the real one."""

from ctypes import c_size_t, c_uint64

from tests.programs.standin.binding import Runtime
from tests.shim.spill import TIGHT, once_gone
from tests.support import driver, memory_kinds, shim
from tests.support.buffers import Buffer, all_right, new_stream, several
from tests.support.driver import MIB
from tests.support.launch import call


def graph_over_spilled_memory():
    driver.start()
    buffers = several(8, settled=True)
    with memory_kinds.Capture(forks=1) as captured:
        before = shim.stat("moved_bytes")
        for index, buffer in enumerate(buffers):
            buffer.bump(captured.streams[index % 2])
    during = shim.stat("moved_bytes") - before
    for turn in range(3):
        driver.call("cuGraphLaunch", captured.executable, captured.stream)
        driver.call("cuStreamSynchronize", captured.stream)
        for buffer in buffers:
            buffer.value += turn > 0
        Buffer(192).free()  # Pushes the graph's memory out.
    return during, shim.stat("moved_bytes") > before, all_right(buffers)


def test_a_graph_replays_over_memory_that_moves_but_never_during_its_capture(either_driver):
    assert call(graph_over_spilled_memory, sim=either_driver, **TIGHT).value == [0, True, True]


def an_array_during_a_capture():
    driver.start()
    several(8)
    stream = new_stream()
    driver.call("cuStreamBeginCapture_v2", stream, 2)
    return memory_kinds.fits(memory_kinds.array, 32 * MIB)


def test_a_capture_begins_with_some_room_for_the_driver():
    assert call(an_array_during_a_capture, sim="l4:320MiB", spill="on").value


def captured_buffer(warp, stream, value):
    return Buffer(64, value, stream, c_uint64(warp.core.wp_alloc_device_async(None, 64 * MIB, stream, None)))


def reused_in_a_forked_capture():
    warp = Runtime()
    driver.start()
    with memory_kinds.Capture(forks=1) as captured:
        own, fork = captured.streams
        first = captured_buffer(warp, own, 1)
        warp.core.wp_free_device(None, first.address.value)
        beside, after = captured_buffer(warp, fork, 2), captured_buffer(warp, own, 3)
    outside = several(4)
    driver.call("cuGraphLaunch", captured.executable, own)
    driver.call("cuCtxSynchronize")
    reuses = [buffer.address.value == first.address.value for buffer in (beside, after)]
    return reuses, all_right([beside, after, *outside]), shim.usage().graph_reserved


def test_captured_memory_is_reused_only_by_what_follows_its_free():
    assert call(reused_in_a_forked_capture, sim="l4", **TIGHT).value == [[False, True], True, 0]


def movable_bytes():
    return shim.usage().vmm + shim.stat("spilled_bytes")


def passed_between_graphs_after_its_free():
    warp = Runtime()
    driver.start()
    result = Buffer(1)
    with memory_kinds.Capture() as writer:
        between = captured_buffer(warp, writer.stream, 77)
    with memory_kinds.Capture() as reader:
        driver.call("cuMemcpyDtoDAsync_v2", result.address, between.address, c_size_t(4), reader.stream)
    warp.core.wp_free_device(None, between.address.value)
    for captured in (writer, reader):
        driver.call("cuGraphLaunch", captured.executable, captured.stream)
        driver.call("cuCtxSynchronize")
        Buffer(256).free()  # Pushes it out.
    result.value = 77
    while_alive = movable_bytes()
    driver.call("cuGraphExecDestroy", writer.executable)
    return result.is_right(), while_alive, once_gone(movable_bytes)


def test_captured_memory_keeps_its_data_for_as_long_as_its_graph_lives():
    assert call(passed_between_graphs_after_its_free, sim="l4", **TIGHT).value == [True, 64 * MIB, 0]


def beside_a_large_graph_on_another_device():
    driver.start(1)
    memory_kinds.capture(192 * MIB, None)
    driver.start(0)
    buffers = several(3, settled=True)
    executable, stream = memory_kinds.capture(128 * MIB, None)
    driver.call("cuGraphLaunch", executable, stream)
    driver.call("cuCtxSynchronize")
    driver.call("cuGraphExecDestroy", executable)
    return shim.stat("spilled_peak") > 0, once_gone(lambda: shim.stat("spilled_bytes")), all_right(buffers)


def test_another_devices_graph_keeps_nothing_on_the_host():
    assert call(beside_a_large_graph_on_another_device, sim="l4,l4", **TIGHT).value == [True, 0, True]
