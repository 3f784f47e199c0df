"""What is free in PyTorch's cache is not copied, and nothing else is ever dropped."""

from ctypes import byref, c_uint64, c_void_p

import pytest

from tests.support import driver, shim
from tests.support.buffers import CLOSED, OPEN, Buffer, all_right, new_stream
from tests.support.driver import MIB
from tests.support.launch import call
from tests.support.mock_torch import Allocator

THREE_EXTENTS = {"limit": "96MiB", "spill": "on"}


class Cache:
    """Segments of one extent each."""

    def __init__(self, count, *, reports=True):
        self.allocator, self.reports = Allocator(), reports
        self.allocator.report(0, 0)  # Binds the function, as PyTorch's first tensor does.
        self.segments = [self.allocator.make_segment(32) for _ in range(count)]

    def tensor(self, segment, mib=2, at=0, value=1):
        address = self.segments[segment] + at * MIB
        if self.reports:
            self.allocator.report(address, mib)
        return Buffer(mib, value, address=c_uint64(address))

    def drop(self, tensor):
        if self.reports:
            self.allocator.report(tensor.address.value, -tensor.mib)


def sweep(tensors, kernel, rounds=3):
    for _ in range(rounds):
        for tensor in tensors:
            tensor.bump(kernel=kernel)
    driver.call("cuCtxSynchronize")


def mostly_idle_segments(kernel, reports):
    cache = Cache(6, reports=reports)
    kept = [cache.tensor(segment, value=100 * segment) for segment in range(6)]
    for segment in range(6):
        cache.drop(cache.tensor(segment, 8, at=16))
    sweep(kept, kernel, 1)
    before = shim.stat("moved_bytes")
    sweep(kept, kernel)
    return (shim.stat("moved_bytes") - before) // MIB, all_right(kept)


@pytest.mark.parametrize("kernel", [OPEN, CLOSED])
def test_only_live_tensors_are_copied(either_driver, kernel):
    moved, is_right = call(mostly_idle_segments, kernel, True, sim=either_driver, **THREE_EXTENTS).value
    assert is_right
    assert moved <= 18 * 2 * 2  # Two tensors for each launch, at the very most.


def test_with_no_reports_everything_is_live(either_driver):
    moved, is_right = call(mostly_idle_segments, CLOSED, False, sim=either_driver, **THREE_EXTENTS).value
    assert (moved % 32, moved > 18 * 2 * 2, is_right) == (0, True, True)


def freed_and_still_needed(how):
    cache, stream = Cache(6), new_stream()
    others = [cache.tensor(segment) for segment in range(1, 6)]
    sweep(others, CLOSED)
    tensor, result = cache.tensor(0, value=7), Buffer(2)
    driver.call("cuCtxSynchronize")

    def read():
        driver.call("cuMemcpyDtoDAsync_v2", result.address, tensor.address, c_uint64(2 * MIB), stream)

    if how == "graph":
        driver.call("cuStreamBeginCapture_v2", stream, 0)
        read()
        graph = driver.output_of("cuGraphInstantiateWithFlags", end_capture(stream), c_uint64(0))
    elif how == "another stream":
        read()
    else:
        sweep(others, CLOSED)  # That sends it to the host.
    cache.drop(tensor)
    if how == "launch after the free":
        read()
    sweep(others, CLOSED)
    if how == "graph":
        driver.call("cuGraphLaunch", graph, stream)
    result.value, result.stream = 7, stream
    return all_right([result, *others])


def end_capture(stream):
    graph = c_void_p()
    driver.call("cuStreamEndCapture", stream, byref(graph))
    return graph


@pytest.mark.parametrize("how", ["another stream", "graph", "launch after the free"])
def test_a_freed_tensor_keeps_its_data_for_work_that_still_reads_it(either_driver, how):
    assert call(freed_and_still_needed, how, sim=either_driver, limit="100MiB", spill="on").value


def a_segment_from_before_the_first_report():
    allocator = Allocator()
    early = allocator.make_segment(32)
    unheard = Buffer(2, 7, address=c_uint64(early + 16 * MIB))
    cache = Cache(5)
    allocator.report(early, 2)
    others = [cache.tensor(segment) for segment in range(5)]
    sweep(others, CLOSED)
    return all_right([unheard, *others])


def test_a_segment_that_is_older_than_the_listening_stays_live(either_driver):
    assert call(a_segment_from_before_the_first_report, sim=either_driver, **THREE_EXTENTS).value
