"""When memory moves, and when it does not."""

import ctypes
import re
import threading
from ctypes import byref, c_uint64, c_void_p
from pathlib import Path

import pytest

from tests.shim.spill import SYNC_MEMOPS, TIGHT
from tests.support import driver, memory_kinds, shim
from tests.support.buffers import Buffer, Signal, all_right, new_stream, several
from tests.support.driver import MIB
from tests.support.launch import call


def moved_by_a_launch(is_blocked):
    driver.start()
    signal, stream = Signal(), new_stream()
    buffers = several(6, settled=True)
    before = shim.stat("moved_bytes")
    if is_blocked:
        signal.hold(new_stream())
    for buffer in buffers:
        buffer.bump(stream)
    moved = shim.stat("moved_bytes") - before
    signal.give()
    driver.call("cuCtxSynchronize")
    return moved > 0, all_right(buffers)


def test_a_device_that_does_not_drain_gets_no_move(either_driver):
    assert call(moved_by_a_launch, True, sim=either_driver, **TIGHT).value == [False, True]
    assert call(moved_by_a_launch, False, sim=either_driver, **TIGHT).value == [True, True]


def small_slices_of_a_huge_buffer():
    driver.start()
    huge = Buffer(1024)
    slices = [Buffer(1, 1, address=c_uint64(huge.address.value + mib * MIB)) for mib in range(0, 1024, 128)]
    for turn in range(6):
        before = shim.stat("moved_bytes")  # The first turns show what the kernel costs.
        for piece in slices:
            piece.bump()
            assert piece.is_right(), turn
    return shim.stat("moved_bytes") - before


def test_small_slices_are_read_in_place(either_driver):
    assert call(small_slices_of_a_huge_buffer, sim=either_driver, **TIGHT).value == 0


def in_the_place_of_what_was_freed():
    """The new buffer's addresses are partly on the host, and those that must give way are on the device."""
    driver.start()
    stream = new_stream()
    for buffer in several(5, stream=stream):
        buffer.free()
    before = shim.stat("moved_bytes")
    buffer = Buffer(192, stream=stream)
    buffer.bump()
    return shim.stat("moved_bytes") - before, buffer.is_right()


def test_what_was_freed_is_not_copied(either_driver):
    assert call(in_the_place_of_what_was_freed, sim=either_driver, **TIGHT).value == [0, True]


def copies_that_bypass_the_shim():
    """Asks for each function that the driver has by a name that queues a copy or a fill, as a runtime would."""

    class Found(ctypes.Structure):
        _fields_ = (("file", ctypes.c_char_p), ("rest", c_void_p * 3))

    def file_of(address):
        found = Found()
        ctypes.CDLL(None).dladdr(address, byref(found))
        return found.file.decode()

    driver.start()
    library = file_of(ctypes.cast(driver.cuda().cuInit, c_void_p))
    names = set(re.findall(r"\0(cuMem(?:cpy|set)[A-Za-z0-9]*)", Path(library).read_text("latin-1")))
    bypassing = set()
    for name in (name for name in names if not re.search("Ato[AH]|HtoA", name)):  # Those touch no linear memory.
        for per_thread in (1, 2):
            address = c_void_p()
            driver.cuda().cuGetProcAddress_v2(name.encode(), byref(address), 13000, c_uint64(per_thread), None)
            if address and "libvramguard" not in file_of(address):
                bypassing.add(name)
    return len(names), sorted(bypassing)


def test_every_copy_and_fill_is_seen(either_driver):
    count, bypassing = call(copies_that_bypass_the_shim, sim=either_driver, spill="on").value
    assert (count > 5, bypassing) == (True, [])
    assert "cuMemcpyAsync" in call(copies_that_bypass_the_shim, sim=either_driver, shim=False).value[1]


def while_the_device_waits_for_another_thread(need):
    driver.start()
    signal, buffers = Signal(), several(5)
    driver.call("cuCtxSynchronize")
    signal.hold(new_stream())

    def give():
        driver.start()
        signal.give()

    threading.Timer(1.5, give).start()
    if need == "array":
        memory_kinds.array(64 * MIB)
    for buffer in buffers[:2] if need == "registration" else ():
        driver.call("cuPointerSetAttribute", byref(c_uint64(1)), SYNC_MEMOPS, buffer.address)
    return all_right(buffers)


@pytest.mark.parametrize("need", ["array", "registration"])
def test_what_only_the_device_can_hold_outwaits_a_move_that_is_given_up(either_driver, need):
    assert call(while_the_device_waits_for_another_thread, need, sim=either_driver, **TIGHT).value


def a_hopeless_array():
    driver.start()
    several(3)
    return memory_kinds.fits(memory_kinds.array, 1024 * MIB), shim.stat("spilled_peak")


def test_nothing_moves_for_a_request_that_could_never_fit():
    assert call(a_hopeless_array, sim="l4:512MiB", spill="on").value == [False, 0]


def first_launch_on_a_full_device():
    """Making room afterwards would not do: the driver never loads a kernel that has found none."""
    from tests.shim.standin_cases import Bench

    warp = Bench()
    buffers = several(6, settled=True)
    scraps = []
    while driver.free_bytes() >= 2 * MIB:
        scraps.append(memory_kinds.take("cuMemAlloc_v2", ctypes.c_size_t(2 * MIB)))
    warp.core.standin_cold_kernel_after(0, b"launch")
    return warp.core.wp_cuda_launch_kernel(0, None, buffers[0].address.value, 0), all_right(buffers)


def test_a_kernel_gets_room_for_its_code_before_its_first_launch():
    assert call(first_launch_on_a_full_device, sim="l4:256.5MiB", spill="on").value == [0, True]
