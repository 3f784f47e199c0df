"""Memory that work may still be using when the program frees it."""

import threading
from ctypes import byref, c_void_p

import pytest

from tests.shim.spill import TIGHT, once_gone
from tests.support import driver, shim
from tests.support.buffers import Buffer, Signal, all_right, new_stream, several
from tests.support.driver import MIB
from tests.support.launch import call


def in_another_thread(function):
    def body():
        driver.start()
        function()

    thread = threading.Thread(target=body)
    thread.start()
    thread.join()


def freed_during_a_capture(pool_keeps_memory):
    driver.start()
    signal, busy, capturing = Signal(), new_stream(), new_stream()
    if pool_keeps_memory:
        driver.call("cuMemPoolSetAttribute", driver.default_pool(), 4, byref(driver.c_uint64(2**63)))
        Buffer(32, stream=busy)
    others = shim.usage().vmm
    buffer = Buffer(128)
    driver.call("cuCtxSynchronize")
    buffer.bump(busy)  # Loads the kernel, which would wait for a stream that is held.
    signal.hold(busy)
    buffer.bump(busy)
    driver.call("cuStreamBeginCapture_v2", capturing, 2)
    in_another_thread(buffer.free)
    ended = driver.cuda().cuStreamEndCapture(capturing, byref(c_void_p()))
    driver.free_bytes()
    while_in_use = shim.usage().vmm - others
    signal.give()
    return ended, while_in_use, once_gone(lambda: shim.usage().vmm - others), driver.context_error()


@pytest.mark.parametrize("pool_keeps_memory", [False, True])
def test_a_plain_free_during_a_capture_is_given_back_once_its_work_has_run(either_driver, pool_keeps_memory):
    assert call(freed_during_a_capture, pool_keeps_memory, sim=either_driver, spill="on").value == [0, 128 * MIB, 0, 0]


def freed_in_a_green_context():
    driver.start()
    Buffer(1)
    stream = new_stream()
    driver.start_green()
    buffer = Buffer(64)
    driver.call("cuCtxSynchronize")
    in_another_thread(lambda: buffer.bump(stream))
    buffer.free()
    driver.start()
    return driver.context_error()


def test_a_free_in_a_green_context_waits_for_the_primary_ones_work(either_driver):
    assert call(freed_in_a_green_context, sim=either_driver, **TIGHT).value == 0


def after_a_green_context():
    driver.start()
    Buffer(1).free()
    green = driver.start_green()
    buffers = several(6, settled=True)
    driver.start()
    driver.call("cuGreenCtxDestroy", green)
    before = shim.stat("moved_bytes")
    for buffer in buffers:
        buffer.bump()
    seen = shim.stat("moved_bytes") > before, all_right(buffers)
    for buffer in buffers:
        buffer.free()
    return *seen, shim.usage().vmm


def test_memory_outlives_its_green_context_and_still_moves(either_driver):
    assert call(after_a_green_context, sim=either_driver, **TIGHT).value == [True, True, 0]
