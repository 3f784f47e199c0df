"""The little of the CUDA driver, real or simulated, that tests call themselves."""

import ctypes
import functools
from ctypes import byref, c_size_t, c_uint64, c_void_p

MIB = 1 << 20


@functools.cache
def cuda():
    return ctypes.CDLL("libcuda.so.1")


def call(name, *arguments):
    status = getattr(cuda(), name)(*arguments)
    assert status == 0, f"{name} gave CUDA error {status}"


def output_of(name, *arguments, kind=c_void_p):
    """For a function whose first argument receives its result."""
    result = kind()
    call(name, byref(result), *arguments)
    return result


def unhooked(name, *argument_types):
    """The driver's own entry, behind the shim's back."""
    dlvsym = ctypes.CDLL(None).dlvsym
    dlvsym.restype = c_void_p
    dlsym = ctypes.CFUNCTYPE(c_void_p, c_void_p, ctypes.c_char_p)(dlvsym(None, b"dlsym", b"GLIBC_2.34"))
    return ctypes.CFUNCTYPE(ctypes.c_int, *argument_types)(dlsym(cuda()._handle, name.encode()))


def start(device=0):
    call("cuInit", 0)
    call("cuCtxSetCurrent", output_of("cuDevicePrimaryCtxRetain", device))


def start_green():
    """Makes a green context over all of device 0 current, and returns it."""
    resource = ctypes.create_string_buffer(1024)
    call("cuDeviceGetDevResource", 0, resource, 1)
    green = output_of("cuGreenCtxCreate", output_of("cuDevResourceGenerateDesc", resource, 1), 0, 1)
    call("cuCtxSetCurrent", output_of("cuCtxFromGreenCtx", green))
    return green


def context_error():
    """0 while the context is alive."""
    return cuda().cuCtxSynchronize()


def free_bytes():
    return output_of("cuMemGetInfo_v2", byref(c_size_t()), kind=c_size_t).value


def default_pool():
    return output_of("cuDeviceGetDefaultMemPool", 0)


def pool_used_bytes():
    used = c_uint64()
    call("cuMemPoolGetAttribute", default_pool(), 7, byref(used))
    return used.value


class Ballast:
    """Holds all of the device's memory but `leave` bytes. With none to leave, it fills the pool's gaps too."""

    def __init__(self, leave=0):
        self.plain, self.pooled = [], []
        call("cuCtxSynchronize")
        call("cuMemPoolTrimTo", default_pool(), c_size_t(0))
        step = (free_bytes() - leave) // (2 * MIB) * 2 * MIB
        while step >= 2 * MIB:
            if free_bytes() - leave < step or not self._take(self.plain, "cuMemAlloc_v2", step):
                step = step // (4 * MIB) * 2 * MIB
        for shift in range(25, 8, -1) if leave == 0 else ():
            while self._take(self.pooled, "cuMemAllocAsync", 1 << shift, None):
                pass

    @staticmethod
    def _take(held, function, size, *rest):
        address = c_uint64()
        if getattr(cuda(), function)(byref(address), c_size_t(size), *rest) != 0:
            return False
        held.append(address)
        return True

    def release(self):
        while self.pooled:
            cuda().cuMemFreeAsync(self.pooled.pop(), None)
        while self.plain:
            cuda().cuMemFree_v2(self.plain.pop())

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.release()
