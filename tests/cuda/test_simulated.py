"""What only the simulated driver can show: kernels made from Python, and work that is surely still queued."""

import random
from ctypes import (
    CFUNCTYPE,
    POINTER,
    addressof,
    byref,
    c_int,
    c_size_t,
    c_uint8,
    c_uint32,
    c_uint64,
    c_void_p,
    string_at,
)

import pytest

from tests.support import driver
from tests.support.driver import MIB
from tests.support.launch import call

KERNEL = CFUNCTYPE(None, POINTER(c_uint64))
DEVICE, HOST_NUMA = 1, 3


def words_of_a_launch():
    driver.start()
    seen = []
    run = KERNEL(lambda words: seen.extend(words[:4]))
    function = driver.output_of("vramguard_sim_make_function", run, c_size_t(3), (c_uint32 * 3)(4, 16, 8))
    arguments = [c_uint32(1), (c_uint64 * 2)(2, 3), c_uint64(4)]
    pointers = (c_void_p * 3)(*map(addressof, arguments))
    driver.call("cuLaunchKernel", function, 1, 1, 1, 1, 1, 1, 0, None, pointers, None)
    driver.call("cuCtxSynchronize")
    return seen


def test_each_parameter_starts_a_word():
    assert call(words_of_a_launch, sim="l4", shim=False).value == [1, 2, 3, 4]


def unmapped_under_queued_work(location):
    driver.start()
    size, zero, before = c_size_t(2 * MIB), c_uint64(), driver.free_bytes()
    address = driver.output_of("cuMemAddressReserve", size, zero, zero, zero)
    handle = driver.output_of("cuMemCreate", size, (c_int * 8)(1, 0, location, 0), zero)
    taken = before - driver.free_bytes()
    driver.call("cuMemMap", address, size, zero, handle, zero)
    driver.call("cuMemSetAccess", address, size, byref((c_int * 3)(DEVICE, 0, 3)), c_size_t(1))
    driver.call("cuMemsetD8Async", address, 1, size, None)
    driver.call("cuMemUnmap", address, size)
    return taken, driver.context_error()


def test_an_unmap_does_not_wait_and_host_handles_leave_the_device_free():
    assert call(unmapped_under_queued_work, DEVICE, sim="l4", shim=False).value == [2 * MIB, 700]
    assert call(unmapped_under_queued_work, HOST_NUMA, sim="l4", shim=False).value == [0, 700]


def new_range(is_virtual, size):
    if not is_virtual:
        return driver.output_of("cuMemAlloc_v2", c_size_t(size)).value
    size, zero = c_size_t(size), c_uint64()
    address = driver.output_of("cuMemAddressReserve", size, zero, zero, zero)
    handle = driver.output_of("cuMemCreate", size, (c_int * 8)(1, 0, DEVICE, 0), zero)
    driver.call("cuMemMap", address, size, zero, handle, zero)
    driver.call("cuMemSetAccess", address, size, byref((c_int * 3)(DEVICE, 0, 3)), c_size_t(1))
    return address.value


def differences_from_a_model(kinds):
    """Large copies and clears, at any alignment, among ranges that are mostly zeros."""
    driver.start()
    chance, size, wrong = random.Random(1), 4 * MIB, 0
    for _ in range(8):
        ranges = [(new_range(is_virtual, size), bytearray(size)) for is_virtual in kinds]
        for _ in range(4):
            for address, model in ranges:
                for at in chance.sample(range(size), 40):
                    c_uint8.from_address(address + at).value = model[at] = chance.randrange(1, 256)
            (to, to_model), (source, source_model) = chance.choices(ranges, k=2)
            count = chance.randrange(MIB // 4, 3 * MIB // 4) * 4
            here, there = chance.randrange(MIB // 4) * 4, chance.randrange(MIB)
            if chance.random() < 0.75:
                driver.call("cuMemcpyAsync", c_uint64(to + here), c_uint64(source + there), c_size_t(count), None)
                to_model[here : here + count] = source_model[there : there + count]
            else:
                driver.call("cuMemsetD32Async", c_uint64(to + here), 0, c_size_t(count // 4), None)
                to_model[here : here + count] = bytes(count)
            driver.call("cuCtxSynchronize")
        wrong += sum(string_at(address, size) != model for address, model in ranges)
    return wrong


@pytest.mark.parametrize("kinds", [(False, False), (False, True), (True, True)], ids=["plain", "both", "virtual"])
def test_passing_over_zeros_changes_no_byte(kinds):
    assert call(differences_from_a_model, kinds, sim="l4", shim=False).value == 0


def copy_that_ends_out_of_reach(end):
    """Nothing was ever written there, so it is all zeros."""
    driver.start()
    ends = [new_range(True, 4 * MIB), new_range(True, 4 * MIB)]
    size, zero = c_size_t(2 * MIB), c_uint64()
    ends[end] = driver.output_of("cuMemAddressReserve", c_size_t(4 * MIB), zero, zero, zero).value
    for start in (ends[end], ends[end] + 2 * MIB):
        handle = driver.output_of("cuMemCreate", size, (c_int * 8)(1, 0, DEVICE, 0), zero)
        driver.call("cuMemMap", c_uint64(start), size, zero, handle, zero)
    driver.call("cuMemSetAccess", c_uint64(ends[end]), size, byref((c_int * 3)(DEVICE, 0, 3)), c_size_t(1))
    driver.call("cuMemcpyAsync", *(c_uint64(address + 3 * MIB // 2) for address in ends), c_size_t(MIB), None)
    return driver.context_error()


@pytest.mark.parametrize("end", [0, 1], ids=["to", "from"])
def test_passing_over_zeros_hides_no_fault(end):
    assert call(copy_that_ends_out_of_reach, end, sim="l4", shim=False).value == 700


def filled_with_a_stride():
    driver.start()
    address = new_range(False, 32)
    driver.call("vramguard_sim_set_fill_stride", c_size_t(3))
    driver.call("cuMemsetD32Async", c_uint64(address), 5, c_size_t(8), None)
    driver.call("cuCtxSynchronize")
    return list((c_uint32 * 8).from_address(address))


def test_a_fill_with_a_stride_still_reaches_its_last_word():
    assert call(filled_with_a_stride, sim="l4", shim=False).value == [5, 0, 0, 5, 0, 0, 5, 5]


def visible_sizes():
    if status := driver.cuda().cuInit(0):
        return status
    count = driver.output_of("cuDeviceGetCount", kind=c_int).value
    return [driver.output_of("cuDeviceTotalMem_v2", device, kind=c_size_t).value >> 30 for device in range(count)]


@pytest.mark.parametrize(
    ("setting", "seen"),
    [
        ("2", [3]),
        ("2,0", [3, 1]),
        (" 1, 2 ", [2, 3]),
        ("0,2,-1,1", [1, 3]),
        ("1,7,0", [2]),
        ("GPU-73696d01-0000-0000-0000-000000000000,GPU-73696d00", [2, 1]),
        ("GPU-73696d", 100),
        ("", 100),
        ("-1", 100),
        ("1,1", 101),
    ],
)
def test_cuda_visible_devices_chooses_and_orders_the_devices(setting, seen):
    done = call(visible_sizes, sim="l4:1GiB,l4:2GiB,l4:3GiB", shim=False, env={"CUDA_VISIBLE_DEVICES": setting})
    assert done.value == seen
