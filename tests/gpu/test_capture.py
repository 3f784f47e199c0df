"""The guard during graph capture."""

import ctypes
import gc

import pytest

from tests.gpu.cases.names import MAIN, VERSIONS, load
from tests.support import driver, shim
from tests.support.launch import call

pytestmark = pytest.mark.gpu


def node_counts():
    import warp as wp

    bench, cases = load()
    counts = {}
    for name, make_case in cases.items():
        if not make_case.capturable:
            continue
        make_case(bench).call()  # Loads its kernels.
        case = make_case(bench)
        with wp.ScopedCapture() as capture:
            case.call()
        count = ctypes.c_size_t()
        driver.call("cuGraphGetNodes", capture.graph.graph, None, ctypes.byref(count))
        wp.capture_launch(capture.graph)
        counts[name] = [count.value, bool(case.is_right())]
    return counts


@pytest.mark.parametrize("version", VERSIONS)
def test_adds_no_node_and_replays_right(version):
    guarded = call(node_counts, warp=version).value
    assert guarded == call(node_counts, warp=version, shim=False).value
    assert len(guarded) > 25
    assert all(nodes > 0 and right for nodes, right in guarded.values())


def fail_real_memory_in_a_capture(name):
    """A large fill, and a sort in a conditional body, take real memory while capturing."""
    import warp as wp

    bench, cases = load()
    case, always, errors = cases[name](bench), wp.ones(1, dtype=int), []
    cases[name](bench).call()

    def body():
        shim.fail_at(1)
        errors.append(shim.error_of(case.call))
        if errors[0] is not None:
            case.call()

    def capture_and_replay():
        with wp.ScopedCapture() as capture:
            body() if name == "Fill" else wp.capture_if(always, body)
        wp.capture_launch(capture.graph)
        return {"right": bool(case.is_right()), "on_loan": shim.stat("loan_bytes") > 0}

    try:
        seen = capture_and_replay()
    except RuntimeError:
        return {"right": False}
    gc.collect()
    for _ in range(100):  # The driver tells Warp that a graph is gone from a thread of its own.
        wp.synchronize()
        with wp.ScopedCapture():
            pass
        wp.synchronize()
        if shim.stat("loan_bytes") == 0:
            break
    return seen | {"error": errors[0] and type(errors[0]).__name__, "left_on_loan": shim.stat("loan_bytes")}


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("name", ["Fill", "SortInt"])
def test_real_memory_in_a_capture(name, version):
    lent = call(fail_real_memory_in_a_capture, name, warp=version).value
    assert lent == {"right": True, "error": None, "on_loan": True, "left_on_loan": 0}
    refused = call(fail_real_memory_in_a_capture, name, warp=version, loan=0).value
    assert refused == {"right": True, "error": "NativeMemoryError", "on_loan": False, "left_on_loan": 0}
    assert not call(fail_real_memory_in_a_capture, name, warp=version, guard="off").value["right"]


def fail_beside_a_foreign_capture():
    import warp as wp

    load()
    target = wp.empty(16, dtype=int)
    foreign = driver.output_of("cuStreamCreate", 1)
    driver.call("cuStreamBeginCapture_v2", foreign, 2)
    driver.call("cuMemsetD8Async", ctypes.c_uint64(target.ptr), 1, ctypes.c_size_t(64), foreign)
    watch = shim.Watch()
    assert shim.error_of(lambda: wp.empty((1 << 20, 1 << 20), dtype=wp.uint8)) is not None
    return [watch["absorbed"], driver.cuda().cuStreamEndCapture(foreign, ctypes.byref(ctypes.c_void_p()))]


def test_absorbing_leaves_another_librarys_capture_alone():
    assert call(fail_beside_a_foreign_capture, warp=MAIN).value == [1, 0]
