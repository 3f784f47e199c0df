"""What only the simulated driver can show: kernels made from Python, and work that is surely still queued."""

from ctypes import CFUNCTYPE, POINTER, addressof, byref, c_int, c_size_t, c_uint32, c_uint64, c_void_p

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
