"""Moves under closed kernels, and the way back to stalls."""

import ctypes
import functools
import re
from ctypes import addressof, c_size_t, c_uint32, c_uint64, c_void_p

import pytest

from tests.shim.spill.test_liveness import Cache, sweep
from tests.support import driver, memory_kinds, shim
from tests.support.buffers import CLOSED, OPEN, Buffer, Signal, all_right, new_stream
from tests.support.command import read_record, vramguard
from tests.support.driver import MIB
from tests.support.launch import attempt, call
from tests.support.paths import PROGRAMS

EIGHT_EXTENTS = {"limit": "260MiB", "spill": "on", "log": "debug"}
BEGINS, ENDS, STALLS = "spill moves under the kernels", "spill maps everything again", "spill makes"
SIMULATED = "l4:4GiB"


def twelve_tensors():
    cache = Cache(12)
    return [cache.tensor(segment, value=100 * segment) for segment in range(12)]


def a_loop(kernel):
    tensors = twelve_tensors()
    sweep(tensors, kernel, 8)
    return shim.stat("moved_bytes") > 0, all_right(tensors)


def test_a_loop_of_closed_kernels_never_drains_the_device(either_driver):
    done = call(a_loop, CLOSED, sim=either_driver, **EIGHT_EXTENTS)
    _, began, later = done.stderr.partition(BEGINS)
    assert (done.value, began) == ([True, True], BEGINS)
    assert STALLS not in later
    assert ENDS not in later


def test_the_exit_line_and_the_report_say_what_was_paid(tmp_path):
    record = tmp_path / "run.vg"
    said = call(a_loop, CLOSED, sim=SIMULATED, **EIGHT_EXTENTS, report=record).stderr.partition("warning: spilled")[2]
    line = said.splitlines()[0]
    assert re.fullmatch(r" (.+) at the peak, .*; a step moved .+; the link carried .+ GB/s; \1 more device .*", line)
    assert f"It spilled{line}." in vramguard("report", record).stdout
    cost = read_record(record)["spill"]
    assert 0 < cost["bytes_per_step"] < cost["moved_bytes"]
    assert min(cost["seconds_lost"], cost["link_bytes_per_second"], cost["peak_bytes"] - 96 * MIB) > 0


def test_a_kernel_that_is_not_listed_is_open(either_driver):
    done = call(a_loop, OPEN, sim=either_driver, **EIGHT_EXTENTS)
    assert (done.value[1], BEGINS in done.stderr) == (True, False)


def interrupted(by):
    tensors, stream = twelve_tensors(), new_stream()
    sweep(tensors, CLOSED)
    if by == "an open kernel":
        sweep(tensors, OPEN, 1)
    elif by == "a capture":
        graph = c_void_p()
        driver.call("cuStreamBeginCapture_v2", stream, 0)
        for tensor in tensors:
            tensor.bump(stream, CLOSED)
        driver.call("cuStreamEndCapture", stream, ctypes.byref(graph))
        driver.call("cuGraphLaunch", driver.output_of("cuGraphInstantiateWithFlags", graph, c_uint64(0)), stream)
        driver.call("cuStreamSynchronize", stream)
    elif by == "a kernel that reaches too much":
        tensors.append(Buffer(320, address=c_uint64(Cache(0).allocator.make_segment(320))))
        tensors.pop().bump(kernel=CLOSED)
    elif by == "a need of the driver's":
        memory_kinds.array(64 * MIB)
    elif by == "a stream's end":
        for tensor in tensors:
            tensor.bump(stream, CLOSED)
        driver.call("cuStreamDestroy_v2", stream)
        driver.call("cuCtxSynchronize")
    elif by == "a look at each address":
        for tensor in tensors:
            is_mapped = c_uint64()
            driver.call("cuPointerGetAttribute", ctypes.byref(is_mapped), 13, tensor.address)
            assert is_mapped.value == 1
    sweep(tensors, CLOSED)
    return all_right(tensors)


@pytest.mark.parametrize(
    ("by", "ends"),
    [
        ("an open kernel", True),
        ("a capture", True),
        ("a kernel that reaches too much", True),
        ("a need of the driver's", False),
        ("a stream's end", False),
        ("a look at each address", False),
    ],
)
def test_other_work_between_closed_kernels(either_driver, by, ends):
    done = call(interrupted, by, sim=either_driver, **EIGHT_EXTENTS)
    assert (done.value, ENDS in done.stderr.partition(BEGINS)[2]) == (True, ends)


def while_earlier_open_work_waits():
    tensors, signal, stream = twelve_tensors(), Signal(), new_stream()
    tensors[0].bump(kernel=CLOSED)  # The driver would wait for the device to load it.
    driver.call("cuCtxSynchronize")
    signal.hold(new_stream())
    for tensor in 2 * tensors:
        tensor.bump(stream, CLOSED)
    signal.give()
    driver.call("cuCtxSynchronize")
    return all_right(tensors)


def test_closed_work_does_not_wait_for_good_on_work_that_waits_for_it(either_driver):
    assert call(while_earlier_open_work_waits, sim=either_driver, **EIGHT_EXTENTS).value


def test_a_host_with_no_room_for_a_copy_leaves_the_work_in_place(either_driver):
    done = call(a_loop, CLOSED, sim=either_driver, **EIGHT_EXTENTS | {"spill": "128MiB"})
    assert done.value[1]


def operators():
    return ctypes.CDLL(str(PROGRAMS / "libtorch_cuda.so"))


@functools.cache
def adder(by_table, name=OPEN):
    kernel = operators().add_through_table if by_table else operators().add_directly
    function = driver.output_of("vramguard_sim_make_function", kernel, c_size_t(3), None)
    driver.call("vramguard_sim_name_function", function, name.encode())
    return function


def table_of(tensors):
    table = memory_kinds.take("cuMemAlloc_v2", c_size_t(8 * len(tensors)))
    addresses = (c_uint64 * len(tensors))(*(tensor.address.value for tensor in tensors))
    driver.call("cuMemcpyHtoD_v2", table, addresses, c_size_t(ctypes.sizeof(addresses)))
    return [c_uint64(table.value + 8 * index) for index in range(len(tensors))]


def products(by_tables):
    """Adds up weights that do not fit, changes them, and adds them up again. Counts those that were protected."""
    weights, total = twelve_tensors(), Buffer(1, 0)
    multiply = operators().multiply
    factors = table_of(weights) if by_tables else [weight.address for weight in weights]

    def rounds(count):
        for _ in range(count):
            for weight, factor in zip(weights, factors, strict=True):
                assert multiply(adder(by_tables), factor, factor, total.address, by_tables)
                total.value += weight.value
                for _ in range(16):
                    scratch.bump(kernel=CLOSED)
                assert total.is_right()

    scratch = Buffer(1)
    rounds(6)
    read_only = sum(is_read_only(weight) for weight in weights)
    sweep(weights, CLOSED, 1)
    rounds(2)
    sweep(weights, OPEN, 1)
    return read_only, all_right(weights)


def is_read_only(tensor):
    flags, device = c_uint64(), (c_uint32 * 2)(1, 0)
    return driver.cuda().cuMemGetAccess(ctypes.byref(flags), device, tensor.address) == 0 and flags.value == 1


def test_what_products_only_read_is_protected_and_can_still_be_written_later():
    read_only, is_right = call(products, False, sim=SIMULATED, **EIGHT_EXTENTS).value
    assert (read_only > 0, is_right) == (True, True)


def test_products_of_tables_of_pointers_are_open():
    assert call(products, True, sim=SIMULATED, **EIGHT_EXTENTS).value == [0, True]


def wrongly_taken_for_closed(name, rounds):
    tensors, total = twelve_tensors(), Buffer(1, 0)
    table = table_of(tensors)
    sweep(tensors, CLOSED, rounds)
    for tensor, entry in zip(tensors, table, strict=True):
        parameters = (c_void_p * 3)(*map(addressof, (entry, entry, total.address)))
        driver.cuda().cuLaunchKernel(adder(True, name), 1, 1, 1, 1, 1, 1, 0, None, parameters, None)
        total.value += tensor.value
    return driver.context_error() or total.is_right()


def test_a_kernel_that_is_wrongly_taken_for_closed_faults_and_never_reads_stale_bytes():
    outcomes = [
        attempt(wrongly_taken_for_closed, name, 3, sim=SIMULATED, **EIGHT_EXTENTS).value for name in (OPEN, CLOSED)
    ]
    assert outcomes == [True, 700]


def test_the_audit_names_such_a_kernel_while_there_is_room():
    plain, audited, innocent = (
        attempt(wrongly_taken_for_closed, name, 1, sim=SIMULATED, spill="on", spill_audit=audit)
        for name, audit in ((CLOSED, "off"), (CLOSED, "on"), (OPEN, "on"))
    )
    assert [done.value for done in (plain, audited, innocent)] == [True, 700, True]
    assert audited.stderr.count(f"the audit fails: the kernel {CLOSED} faults") == 1
