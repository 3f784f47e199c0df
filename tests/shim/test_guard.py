"""The guard on a simulated device that is really full."""

import ctypes

import pytest

from tests.programs.standin.binding import BINDINGS
from tests.shim.standin_cases import CASES, Bench, no_room_for_code, order_of, shuffled
from tests.support import driver, shim
from tests.support.driver import MIB, Ballast
from tests.support.launch import call, run
from tests.support.paths import PROGRAMS

SIM = "l4:1GiB"


def on_a_full_device(name):
    case = CASES[name](Bench())
    watch = shim.Watch()
    with Ballast():
        error = shim.error_of(case.call)
        seen = {"layers": watch.layers(), "message": error and str(error), "lost": driver.context_error()}
    if error is not None:
        seen |= {"needed": error.needed_bytes, "free": error.free_bytes, "last_error": shim.last_error()}
        case.call()
    return seen | {"right": not seen["lost"] and case.is_right(), "last_error_after": shim.last_error()}


def test_a_loan_is_announced():
    done = call(on_a_full_device, "Triplets", sim=SIM)
    assert (done.value["layers"], done.value["right"]) == (["loans"], True)
    assert done.stderr.startswith("vramguard: warning: the device is full: wp_bsr_matrix_from_triplets_device ran on")
    assert done.stderr.count("\n") == 1


def test_a_loan_that_outlives_its_call_says_so():
    assert "stays on loan until Warp frees it" in call(on_a_full_device, "Bvh", sim=SIM).stderr


def test_a_refusal_names_the_numbers_the_holders_and_the_way_out():
    done = call(on_a_full_device, "Triplets", sim=SIM, loan=0)
    seen = done.value
    assert (seen["layers"], seen["needed"], seen["free"], seen["right"]) == (["refusals"], 12000, 0, True)
    first, holders, way_out = seen["message"].splitlines()
    assert first == "wp_bsr_matrix_from_triplets_device needs at least 11.7 KiB on cuda:0; 0 bytes are free."
    assert "This process holds 1022 MiB: " in holders
    assert "libstandin.so (pool)" in holders
    assert way_out.startswith("  A pool grows by 32 MiB at a time, so it needed 32 MiB. Free 32 MiB and call again.")
    assert " No host memory was lent: VRAMGUARD_LOAN is 0" in way_out
    assert (seen["last_error"], seen["last_error_after"], done.stderr) == (seen["message"], None, "")


def test_the_guard_can_be_turned_off():
    assert call(on_a_full_device, "Triplets", sim=SIM, guard="off").value["lost"] == 700


def write_host(root, available_mib, cgroup_limit_mib):
    (root / "proc").mkdir()
    (root / "proc/meminfo").write_text(
        f"MemTotal: 16777216 kB\nMemFree: 8388608 kB\nMemAvailable: {available_mib * 1024} kB\n"
    )
    (root / "sys/fs/cgroup").mkdir(parents=True)
    (root / "sys/fs/cgroup/memory.max").write_text(f"{cgroup_limit_mib * MIB}\n")
    return root


@pytest.mark.parametrize(
    ("available", "cgroup_limit", "settings", "reason"),
    [
        (900, 8192, {}, "the host has 900 MiB available, and VRAMGUARD_HOST_FLOOR keeps 983 MiB"),
        (900, 8192, {"host_floor": "5%"}, None),
        (8192, 1, {}, "the cgroup's memory limit leaves no room"),
        (8192, 8192, {"loan": "1MiB"}, "VRAMGUARD_LOAN is 1 MiB"),
        (8192, 8192, {"sim": "gb10:1GiB"}, "this device's memory is the host's own"),
    ],
)
def test_what_stops_a_loan(tmp_path, available, cgroup_limit, settings, reason):
    root = write_host(tmp_path, available, cgroup_limit)
    seen = call(on_a_full_device, "Triplets", sysroot=root, **{"sim": SIM} | settings).value
    assert seen["right"]
    assert seen["layers"] == (["refusals"] if reason else ["loans"])
    assert reason is None or reason in seen["message"]


def test_an_unreadable_meminfo_is_named_once(tmp_path):
    done = call(on_a_full_device, "Triplets", sim=SIM, sysroot=tmp_path, host_floor=0)
    assert done.value["layers"] == ["loans"]
    assert done.stderr.count(f"cannot read {tmp_path}/proc/meminfo") == 1


def borrow_again_and_again():
    case = CASES["Sum"](Bench())
    shim.fail_at("1+")
    for _ in range(120):
        case.call()
    return case.is_right()


def test_loans_come_back_for_reuse_and_their_warnings_thin_out():
    done = call(borrow_again_and_again, sim=SIM, loan="2MiB")
    assert done.value
    assert len(done.stderr.splitlines()) == 11
    assert "call 100 on loan" in done.stderr
    assert len(call(borrow_again_and_again, sim=SIM, log="info").stderr.splitlines()) == 120


def after_a_caught_failure():
    warp = Bench()
    case = CASES["Sum"](warp)
    assert "Failed to allocate" in str(shim.error_of(warp.empty, 1 << 30))
    case.call()
    return case.is_right()


def test_the_stale_error_is_absorbed():
    assert call(after_a_caught_failure, sim=SIM).value
    assert not call(after_a_caught_failure, sim=SIM, guard="off").value


def fail_beside_others():
    warp = Bench()
    case = CASES["Sum"](warp)
    watch = shim.Watch()
    assert driver.cuda().cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(1 << 40)) == 2
    case.call()
    absorbed_for_a_stranger = watch["absorbed"]
    foreign = driver.output_of("cuStreamCreate", 1)
    driver.call("cuStreamBeginCapture_v2", foreign, 0)
    assert shim.error_of(warp.empty, 1 << 30)
    graph = driver.output_of("cuCtxGetCurrent")
    driver.call("cuStreamEndCapture", foreign, ctypes.byref(graph))
    return [absorbed_for_a_stranger, watch["absorbed"]]


def test_only_warps_own_error_is_absorbed_and_no_capture_is_broken():
    assert call(fail_beside_others, sim=SIM).value == [0, 1]


def captured(name, when):
    """The graph's node count, what the call raised, and whether the replay is right."""
    warp = Bench()
    case = CASES[name](warp)
    stream, graph, nodes = (
        ctypes.c_void_p(warp.core.wp_cuda_context_get_stream(None)),
        ctypes.c_void_p(),
        ctypes.c_size_t(),
    )
    driver.call("cuStreamBeginCapture_v2", stream, 1)
    shim.fail_at(when)
    error = shim.error_of(case.call)
    shim.fail_at(None)
    if error is not None:
        case.call()
    if driver.cuda().cuStreamEndCapture(stream, ctypes.byref(graph)) != 0:
        return "capture broken"
    driver.call("cuGraphGetNodes", graph, None, ctypes.byref(nodes))
    driver.call("cuGraphLaunch", driver.output_of("cuGraphInstantiateWithFlags", graph, ctypes.c_uint64(0)), stream)
    return [nodes.value, error and type(error).__name__, case.is_right()]


@pytest.mark.parametrize("name", ["Triplets", "Compress", "Scan"])
def test_a_capture_gets_no_extra_node_and_takes_no_memory(name):
    bare = call(captured, name, None, sim=SIM, guard="off").value
    assert bare[1:] == [None, True]
    assert call(captured, name, "1+", sim=SIM, loan=0).value == bare


def test_a_failed_large_fill_leaves_its_capture_running():
    assert call(captured, "Fill", 1, sim=SIM).value == [1, None, True]
    assert call(captured, "Fill", 1, sim=SIM, loan=0).value == [1, "NativeMemoryError", True]
    assert call(captured, "Fill", 1, sim=SIM, guard="off").value == "capture broken"


def kernel_without_room(name, launches, when):
    warp = Bench()
    case = CASES[name](warp)
    with no_room_for_code(warp):
        warp.core.standin_cold_kernel_after(launches, when.encode())
        error = shim.error_of(case.call)
        lost = driver.context_error()
    if error is None or lost:
        return "lost" if lost else "right" if case.is_right() else "wrong"
    assert "needs room for its kernels (cu" in str(error)
    assert (" until " in str(error)) == (name in ("Triplets", "CubqlRebuild", "HashGridGrowth"))
    case.call()
    right = case.is_right()
    case.close()
    del case
    warp.core.standin_drop_sort_cache()
    return "raised" if right and shim.stat("device_bytes") == 0 else "wrong"


@pytest.mark.parametrize("when", ["launch", "lookup"])
@pytest.mark.parametrize(
    ("name", "launches"),
    [("Triplets", 1), ("Compress", 2), ("Sort", 0), ("Bvh", 2), ("CubqlRebuild", 1), ("HashGridGrowth", 0)],
)
def test_a_kernel_that_cannot_be_loaded_raises(name, launches, when):
    sim = "l4:1024.5MiB"  # The ballast leaves the odd half, and the kernel needs 1 MiB.
    assert call(kernel_without_room, name, launches, when, sim=sim).value == "raised"
    assert call(kernel_without_room, name, launches, when, sim=sim, guard="off").value in ("wrong", "lost")


def first_use_on_a_full_device(kernel):
    """What a call gives on the full device, and then with room."""
    warp = Bench()
    warm, on_full, with_room = (CASES["Sort"](warp) for _ in range(3))
    warm.call()

    def attempt(sort):
        warp.core.wp_cuda_context_check(None)
        warp.core.standin_cold_kernel_after(0, kernel.encode())
        error = shim.error_of(sort.call)
        return type(error).__name__ if error else sort.is_right()

    with Ballast(leave=1):
        first = attempt(on_full)
    return first, attempt(with_room)


def test_a_kernel_gets_room_before_the_driver_can_fail_to_load_it():
    assert call(first_use_on_a_full_device, "launch", sim="l4:1024.5MiB").value == [True, True]
    assert call(first_use_on_a_full_device, "launch", sim="l4:1024.5MiB", guard="off").value == [False, False]


def test_a_kernel_that_the_driver_will_never_load_again_raises_each_time():
    done = call(first_use_on_a_full_device, "huge", sim="l4:1024.5MiB")
    assert done.value == ["NativeMemoryError", "NativeMemoryError"]
    assert "the driver will not load it until the process ends" in done.stderr


def first_scan_on_a_full_device(when_full, declares_a_way_to_start=True):
    if not declares_a_way_to_start:
        BINDINGS["wp_array_scan_int_device_temp_storage_size"][1].append(ctypes.c_int)
    warp = Bench()
    if when_full == "from the start":  # The pool has room for arrays, and the device none for code.
        driver.call("cuMemAllocAsync", ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(1), None)
        ballast, case = Ballast(leave=1), CASES["Sum"](warp)
    else:
        case, ballast = CASES["Sum"](warp), Ballast(leave=1)
    first = shim.error_of(case.call)
    ballast.release()
    warp.core.wp_cuda_context_check(None)
    case.output.assign([0])
    again = shim.error_of(case.call)
    return [first and type(first).__name__, str(again) if again else case.is_right()]


def test_cub_never_keeps_a_first_failure():
    how = {"sim": "l4:1024.5MiB", "env": {"STANDIN_CUB_NEEDS_ROOM": "1"}}
    assert call(first_scan_on_a_full_device, "later", **how).value == [None, True]
    assert call(first_scan_on_a_full_device, "from the start", **how).value == ["NativeMemoryError", True]
    assert call(first_scan_on_a_full_device, "later", guard="off", **how).value == [None, False]


def first_scan_on_a_large_device(leave_mib):
    warp = Bench()
    for attribute, value in ((16, 132), (39, 2048)):  # An H200's multiprocessors, and the threads of each.
        driver.call("vramguard_sim_set_attribute", 0, attribute, value)
    driver.call("cuMemAllocAsync", ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(1), None)
    ballast, case = Ballast(leave=leave_mib << 20), CASES["Sum"](warp)
    first = shim.error_of(case.call)
    ballast.release()
    warp.core.wp_cuda_context_check(None)
    case.output.assign([0])
    case.call()
    return [first and "Free 26 MiB and call again" in str(first), case.is_right()]


def test_cub_is_not_started_without_room_for_every_threads_share():
    how = {"sim": "l4:1GiB", "env": {"STANDIN_CUB_NEEDS_ROOM": "64"}}
    assert call(first_scan_on_a_large_device, 48, **how).value == [True, True]
    assert call(first_scan_on_a_large_device, 80, **how).value == [None, True]
    assert call(first_scan_on_a_large_device, 48, guard="off", **how).value == [None, False]


def test_where_cub_cannot_be_started_early_its_failure_is_never_silent():
    how = {"sim": "l4:1024.5MiB", "env": {"STANDIN_CUB_NEEDS_ROOM": "1", "STANDIN_VERSION": "9.9.0"}}
    done = call(first_scan_on_a_full_device, "later", False, **how)
    assert done.value[0] == "NativeMemoryError"
    assert "none can work until the process ends" in done.value[1]
    assert "if the first sort or scan finds no room for its code, all later natives raise" in done.stderr


def sort_after_an_error_before_the_first_array():
    warp = Bench()
    warp.core.standin_allocate_behind_the_guard(ctypes.c_size_t(1 << 40))
    return warp.sorts()


def test_a_stale_error_is_not_taken_for_cubs_own():
    assert call(sort_after_an_error_before_the_first_array, sim=SIM).value


def compress_on_a_full_device_twice():
    warp = Bench()
    seen = []
    for _ in range(2):
        case, watch = CASES["Compress"](warp), shim.Watch()
        with Ballast():
            error = shim.error_of(case.call)
        if error is not None:
            assert case.is_intact()
            assert "its kernels have yet to be loaded" in str(error)
            case.call()
        seen.append([watch["refusals"], watch["loans"] > 0, case.is_right()])
    return seen


def test_a_compress_borrows_only_once_its_kernels_are_loaded():
    assert call(compress_on_a_full_device_twice, sim=SIM).value == [[1, False, True], [0, True, True]]


def grow_a_large_grid(leave_mib, when, retry=False):
    """From 576 MiB of buffers to 960 MiB, and then builds it again from a few points."""
    warp = Bench()
    grid, few = warp.core.wp_hash_grid_create_device(None, 1, 4, 4, 4), warp.array(shuffled())
    warp.core.wp_hash_grid_reserve_device(grid, 1, 24 << 20, False)
    with Ballast(leave_mib * MIB):
        shim.fail_at(when)
        growth = shim.error_of(warp.core.wp_hash_grid_reserve_device, grid, 1, 40 << 20, False)
    build = shim.error_of(warp.core.wp_hash_grid_update_device, grid, 1, 0.5, ctypes.byref(few.struct()), None)
    assert build is not None or warp.order(grid, few.count) == order_of(shuffled())
    if retry:
        warp.core.wp_hash_grid_reserve_device(grid, 1, 40 << 20, False)
        warp.core.wp_hash_grid_update_device(grid, 1, 0.5, ctypes.byref(few.struct()), None)
        assert warp.order(grid, few.count) == order_of(shuffled())
    warp.core.wp_hash_grid_destroy_device(grid, 1)
    warp.core.standin_drop_sort_cache()
    assert (driver.context_error(), shim.stat("device_bytes")) == (0, 4 * few.count)
    return [error and str(error).splitlines()[-1].strip() for error in (growth, build)]


def test_a_growth_that_fits_only_after_its_frees_completes():
    assert call(grow_a_large_grid, 560, None, sim="l4:2GiB", loan=0).value == [None, None]


def test_a_growth_that_only_just_fits_takes_no_loan():
    done = call(grow_a_large_grid, 420, None, sim="l4:2GiB")
    assert (done.value, done.stderr) == ([None, None], "")


def test_a_growth_that_does_not_fit_keeps_the_old_buffers():
    growth, build = call(grow_a_large_grid, 300, None, sim="l4:2GiB", loan=0).value
    assert (growth[:4], build) == ("Free", None)


@pytest.mark.parametrize("retry", [False, True], ids=["destroyed", "grown again"])
def test_a_grid_that_loses_a_race_for_its_room_gets_its_memory_at_its_next_build(retry):
    done = call(grow_a_large_grid, 560, 2, retry, sim="l4:2GiB", loan=0)
    growth, build = done.value
    assert ("is half built" in growth, build, done.stderr) == (True, None, "")


def fail_inside_a_replay():
    warp = Bench()
    keys = warp.array(shuffled())
    shim.fail_at(3)
    return [shim.error_of(warp.core.wp_apic_launch, keys.address, keys.count).native, driver.context_error()]


def test_a_native_that_warp_calls_itself_is_guarded():
    assert call(fail_inside_a_replay, sim=SIM, loan=0).value == ["wp_bvh_create_device", 0]


@pytest.mark.parametrize("library", ["libstandin.so", "libstandin_now.so"], ids=["lazy", "read-only slots"])
@pytest.mark.parametrize("loan", ["1GiB", "0"])
def test_c_callers_in_many_threads(loan, library):
    done = run(PROGRAMS / "c_caller", PROGRAMS / library, sim=SIM, loan=loan, log="off")
    assert (done.returncode, done.stderr) == (0, "")
    right, reported, loans = map(int, done.stdout.split())
    assert right > 0
    assert (reported > 0, loans > 0) == (loan == "0", loan != "0")
