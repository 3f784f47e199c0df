"""Buffers that know what they should hold, and a kernel that changes them, on either driver."""

import functools
from ctypes import CFUNCTYPE, POINTER, addressof, byref, c_size_t, c_uint32, c_uint64, c_void_p

from tests.support.driver import MIB, call, cuda, output_of
from tests.support.memory_kinds import take

_PTX = b"""
.version 7.0
.target sm_75
.address_size 64
.visible .entry bump(.param .u64 address, .param .u64 mib) {
  .reg .u32 %block, %value;
  .reg .u64 %at;
  ld.param.u64 %at, [address];
  mov.u32 %block, %ctaid.x;
  mad.wide.u32 %at, %block, 1048576, %at;
  ld.u32 %value, [%at];
  add.u32 %value, %value, 1;
  st.u32 [%at], %value;
  ret;
}"""


@CFUNCTYPE(None, POINTER(c_uint64))
def _bump_simulated(words):
    for mib in range(words[1]):
        c_uint32.from_address(words[0] + mib * MIB).value += 1


CLOSED, OPEN = "triton_poi_fused_bump", "bump"  # Spill goes by a kernel's name.


@functools.cache
def _kernel(name):
    if not hasattr(cuda(), "vramguard_simulated_driver"):
        module = output_of("cuModuleLoadData", _PTX.replace(b"bump", name.encode()))
        return output_of("cuModuleGetFunction", module, name.encode())
    call("vramguard_sim_set_fill_stride", c_size_t(MIB // 4))
    function = output_of("vramguard_sim_make_function", _bump_simulated, c_size_t(2), None)
    call("vramguard_sim_name_function", function, name.encode())
    return function


def new_stream():
    return output_of("cuStreamCreate", 1)


class Buffer:
    """With a stream it is stream-ordered, and all work on it goes there. The first word of each MiB counts."""

    def __init__(self, mib, value=1, stream=None, address=None):
        _kernel(OPEN)
        self.mib, self.value, self.stream, size = mib, value, stream, c_size_t(mib * MIB)
        self.address = address or (take("cuMemAllocAsync", size, stream) if stream else take("cuMemAlloc_v2", size))
        call("cuMemsetD32Async", self.address, value, c_size_t(size.value // 4), stream)

    def bump(self, stream=None, kernel=OPEN):
        words = self.address, c_uint64(self.mib)
        parameters = (c_void_p * 2)(*map(addressof, words))
        call("cuLaunchKernel", _kernel(kernel), self.mib, 1, 1, 1, 1, 1, 0, stream or self.stream, parameters, None)
        self.value += 1

    def is_right(self):
        call("cuStreamSynchronize", self.stream)
        word, seen = c_uint32(), set()
        for mib in range(self.mib):
            call("cuMemcpyDtoH_v2", byref(word), c_uint64(self.address.value + mib * MIB), c_size_t(4))
            seen.add(word.value)
        return seen == {self.value}

    def free(self):
        call("cuMemFreeAsync", self.address, self.stream) if self.stream else call("cuMemFree_v2", self.address)


class Signal:
    """Holds a stream up, as a kernel that waits for another would."""

    def __init__(self):
        self.word, self.giver = take("cuMemAlloc_v2", c_size_t(4)), new_stream()
        self._write(0)
        call("cuCtxSynchronize")

    def _write(self, value):
        call("cuStreamWriteValue32_v2", self.giver, self.word, c_uint32(value), 0)

    def hold(self, stream):
        call("cuStreamWaitValue32_v2", stream, self.word, c_uint32(1), 0)

    def give(self):
        self._write(1)


def several(count, mib=64, stream=None, *, settled=False):
    """A test that needs a move wants them settled: a slow fill could outlast spill's patience, and make it pause."""
    buffers = []
    for index in range(count):
        buffers.append(Buffer(mib, 1000 * index, stream))
        if settled:
            call("cuStreamSynchronize", stream)
    return buffers


def all_right(buffers):
    return all(buffer.is_right() for buffer in buffers)
