"""A card that is really full, with no injected failure."""

import ctypes
import faulthandler

import pytest

from tests.gpu.cases.names import AUDITED, MAIN, NAMES, VERSIONS, load
from tests.support import driver, shim
from tests.support.driver import MIB, Ballast
from tests.support.fault_sweep import around_native, state_after_failure
from tests.support.launch import attempt, call

pytestmark = [pytest.mark.gpu, pytest.mark.whole_gpu]

TRIPLETS = 20_000_000


def outcome(case, surroundings):
    """Calls it short of memory, and if that raises, again with room."""
    watch = shim.Watch()
    with surroundings():
        error = shim.error_of(case.call)
        if driver.context_error():
            return {"lost": True}
    seen = {"layers": watch.layers(), "error": error and type(error).__name__, "message": str(error or "")}
    if error is not None:
        seen |= {"needed": getattr(error, "needed_bytes", None), "free": getattr(error, "free_bytes", None)}
        seen["state"] = state_after_failure(case)
        case.call()
    return seen | {"right": bool(case.is_right())}


def large_build():
    bench, cases = load()
    case = cases["Triplets"](bench, TRIPLETS)
    case.call()  # Sizes the destination, so that what runs out is the native's scratch.
    seen = []
    # First with room for Python's own temporaries, then with not a byte left as the native begins.
    for surroundings in (lambda: Ballast(256 * MIB), lambda: around_native(bench.core, case.native, Ballast)):
        case.result.offsets.zero_()
        seen.append(outcome(case, surroundings))
        if "lost" in seen[-1]:
            break
    return seen


@pytest.mark.parametrize("version", VERSIONS)
class TestLargeBuild:
    def test_completes_on_loan(self, version):
        done = call(large_build, warp=version)
        for seen in done.value:  # Small scratch may take the spare.
            seen["layers"] = [layer for layer in seen["layers"] if layer != "spares"]
        assert done.value == 2 * [{"layers": ["loans"], "error": None, "message": "", "right": True}]
        assert done.stderr.count("warning: the device is full: wp_bsr_matrix_from_triplets_device ran on a loan") == 2

    def test_is_refused_before_entry_without_a_loan(self, version, record_property):
        if version not in AUDITED:
            pytest.skip("only an audited version is refused")
        for seen in call(large_build, warp=version, loan=0).value:
            assert (seen["layers"], seen["error"], seen["right"]) == (["refusals"], "SparseMemoryError", True)
            assert seen["free"] < 256 * MIB < seen["needed"] == 16 * TRIPLETS
            record_property("message", seen["message"])

    def test_loses_the_context_without_the_guard(self, version):
        assert call(large_build, warp=version, guard="off").value == [{"lost": True}]


def after_a_caught_failure():
    import warp as wp

    bench, cases = load()
    right = {}
    for name in ("ScanInt", "SortInt", "SumFloat", "Encode"):
        case = cases[name](bench)
        with Ballast(64 * MIB):
            assert "Failed to allocate" in str(shim.error_of(lambda: wp.empty(256 * MIB, dtype=wp.uint8)))
        right[name] = shim.error_of(case.call) is None and bool(case.is_right())
    return right


@pytest.mark.parametrize("version", VERSIONS)
def test_the_next_call_is_right_after_a_caught_failure(version):
    assert set(call(after_a_caught_failure, warp=version).value.values()) == {True}
    assert set(call(after_a_caught_failure, warp=version, shim=False).value.values()) == {False}


def first_uses(names):
    """Each native's first call in the process, when even its kernels' code has yet to find room."""
    bench, cases = load()
    seen = {}
    Ballast(2048 * MIB)  # The bulk is taken once, which is quicker.
    for name in names:
        with bench.fresh_sort_cache():
            case = cases[name](bench)
            seen[name] = outcome(case, lambda case=case: around_native(bench.core, case.native, Ballast))
        if "lost" in seen[name]:
            break
    return seen


@pytest.mark.parametrize("loan", ["1GiB", "0"])
def test_every_native_on_a_card_with_nothing_free(loan, record_property):
    seen = call(first_uses, NAMES, warp=MAIN, loan=loan).value
    record_property("outcomes", {name: (one.get("layers"), one.get("message", "")[:90]) for name, one in seen.items()})
    assert [name for name in NAMES if not seen.get(name, {}).get("right")] == []
    assert {one["error"] for one in seen.values()} <= {None, "SparseMemoryError", "NativeMemoryError"}
    assert all(one["layers"] for one in seen.values())
    assert {one.get("state", "intact") for one in seen.values()} <= {"intact", "refuses"}


@pytest.mark.parametrize("version", VERSIONS)
def test_a_compress_whose_kernels_find_no_room_can_be_called_again(version, record_property):
    names = ["Triplets", "Compress", "CompressLargeBlocks", "CompressTopology"]
    done = call(first_uses, names, warp=version)
    record_property("outcomes", done.value)
    assert {name: one for name, one in done.value.items() if not one["right"]} == {}, done.stderr
    assert list(done.value) == names
    assert all(done.value[name].get("state", "intact") == "intact" for name in names[1:])


@pytest.mark.parametrize("table", ["on", "off"])
@pytest.mark.parametrize("version", VERSIONS)
def test_a_first_scan_that_finds_no_room_does_not_spoil_the_later_ones(version, table):
    """CUB keeps the outcome of its first call for good."""
    names = ["ScanInt", "SortInt", "Triplets", "Voxels"]
    seen = call(first_uses, names, warp=version, warp_table=table).value
    assert [name for name in names if not seen.get(name, {}).get("right")] == []


def first_scan_of_a_process_that_began_short(leave_mib):
    """Too little is free for the guard to start CUB early."""
    bench, cases = load()
    ballast = Ballast(leave_mib * MIB)
    case = cases["ScanInt"](bench)
    error = shim.error_of(case.call)
    first = type(error).__name__ if error else bool(case.is_right())
    ballast.release()
    case.call()
    return first, bool(case.is_right())


@pytest.mark.parametrize("leave_mib", [48, 64, 96])
def test_a_first_scan_with_little_room_does_not_spoil_the_later_ones(leave_mib, record_property):
    first, with_room = call(first_scan_of_a_process_that_began_short, leave_mib, warp=MAIN).value
    record_property("first", first)
    assert (first in (True, "NativeMemoryError"), with_room) == (True, True)


def scan_again_with_room():
    bench, cases = load()
    case = cases["SumFloat"](bench)
    with around_native(bench.core, case.native, Ballast):
        shim.error_of(case.call)
    bench.core.wp_cuda_context_check(None)
    return shim.error_of(case.call) is None and bool(case.is_right())


def test_without_the_guard_it_does():
    assert [call(scan_again_with_room, warp=MAIN, guard=guard).value for guard in ("on", "off")] == [True, False]


def levels_completed(name, count):
    """Leaves less and less free as the native begins, and prints each level, in MiB, until one fails."""
    bench, cases = load()
    case = cases[name](bench, count)
    case.call()
    Ballast(1024 * MIB)  # The bulk is taken once, which is quicker.
    for level in range(512, -1, -16):
        faulthandler.dump_traceback_later(5, exit=True)  # Bare, cuBQL may never return from a failure.
        for made in () if "Rebuild" in name else ("tree", "mesh", "volume"):
            vars(case).pop(made, None)
        with around_native(bench.core, case.native, lambda level=level: Ballast(level * MIB)):
            error = shim.error_of(case.call)
        if error is not None or driver.context_error() or b"out of memory" in bench.core.wp_get_error_string():
            return
        print(level, flush=True)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("Triplets", 9_000_000),
        ("PaddedTranspose", 6_000_000),
        ("Voxels", 3_000_000),
        ("Lbvh", 1_500_000),
        ("WindingMesh", 500_000),
        ("VoxelRebuild", 3_000_000),
        ("CubqlBvh", 400_000),
    ],
)
def test_a_reservation_never_refuses_what_bare_warp_completes(name, count, record_property):
    runs = [attempt(levels_completed, name, count, warp=MAIN, **how) for how in ({"shim": False}, {"loan": 0})]
    bare, guarded = ([int(line) for line in done.stdout.split() if line.isdigit()] for done in runs)
    record_property("bare status", (runs[0].returncode, runs[0].stderr[-300:]))
    assert runs[1].returncode == 0, runs[1].stderr[-3000:]
    record_property("least MiB, bare and guarded", (bare[-1:], guarded[-1:]))
    assert bare, "the levels start too low"
    assert 0 not in bare, "the levels never reach the limit"
    assert set(bare) <= set(guarded)


def allocate_past_a_reserve(kind):
    """Leaves 512 MiB idle in the pool or in the graph reserve, and 64 MiB free, and asks for 256 MiB."""
    import warp as wp

    load()
    wp.empty(1)  # The first array has a kernel loaded, which takes memory of its own.
    wp.set_mempool_release_threshold("cuda:0", 2 << 30)
    with Ballast(576 * MIB):
        if kind == "pool":
            wp.zeros(512 * MIB, dtype=wp.uint8)
        else:
            with wp.ScopedCapture() as capture:
                wp.zeros(512 * MIB, dtype=wp.uint8)
            wp.capture_launch(capture.graph)
            wp.synchronize()
        return driver.cuda().cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(256 * MIB))


@pytest.mark.parametrize("kind", ["pool", "graph"])
def test_idle_reserves_are_reclaimed(kind):
    assert call(allocate_past_a_reserve, kind, warp=MAIN).value == 0
    if kind == "pool":  # The driver trims the graph reserve by itself, but not a pool.
        assert call(allocate_past_a_reserve, kind, warp=MAIN, shim=False).value == 2
