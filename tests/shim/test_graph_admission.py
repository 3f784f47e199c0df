"""A graph that does not fit, through Warp's own calls: the stand-in's, and on a GPU the real ones."""

import random
from ctypes import Structure, byref, c_int, c_size_t, c_uint64, c_void_p

import pytest

from tests.gpu.cases.names import AUDITED
from tests.programs.standin.binding import Runtime
from tests.support import driver, shim
from tests.support import memory_kinds as kinds
from tests.support.driver import MIB, Ballast
from tests.support.launch import call

COUNT = 60 * MIB  # Of four-byte items, which take eight steps of the reserve.


def standin_graph():
    """Returns what launches it, and says whether its work was done."""
    warp = Runtime()
    core, stream = warp.core, c_void_p(warp.core.wp_cuda_context_get_stream(None))
    source, result = warp.array([3, 4]), warp.array([0, 0])
    graph, executable = c_void_p(), c_void_p()
    driver.call("cuStreamBeginCapture_v2", stream, 1)
    scratch = warp.empty(COUNT)
    core.wp_array_scan_int_device(source.address, scratch.address, 2, 4, 4, 1, True)
    core.wp_array_scan_int_device(scratch.address, result.address, 2, 4, 4, 1, True)
    del scratch
    driver.call("cuStreamEndCapture", stream, byref(graph))

    def launch():
        result.assign([0, 0])
        if not executable and not core.wp_cuda_graph_create_exec(None, stream, graph, byref(executable)):
            raise RuntimeError("Graph creation error")
        if not core.wp_cuda_graph_launch(executable, stream):
            raise RuntimeError("Graph launch error")
        return source.count == 2 and result.list() != [0, 0]

    return launch


def warp_graph():
    import warp as wp

    result = wp.zeros(2, dtype=int)
    with wp.ScopedCapture() as capture:
        scratch = wp.full(COUNT, 7, dtype=int)
        wp.copy(result, scratch, src_offset=COUNT - 2, count=2)
        del scratch

    def launch():
        result.zero_()
        wp.capture_launch(capture.graph)
        return result.list() == [7, 7]

    return launch


def without_room(is_real, has_run):
    launch = warp_graph() if is_real else standin_graph()
    if has_run:
        assert launch()
        shim.reclaim()
    with Ballast(leave=128 * MIB):
        error = shim.error_of(launch)
        shim.reclaim()
        seen = {"kind": type(error).__name__, "message": str(error), "reserve": shim.usage().graph_reserved} | vars(
            error
        )
    return seen | {"lost": driver.context_error(), "again": shim.error_of(launch) is None and launch()}


ALONE = [pytest.mark.gpu, pytest.mark.whole_gpu]
WARPS = [
    pytest.param({"sim": "l4:1GiB"}, id="standin"),
    *(pytest.param({"warp": version}, id=version, marks=ALONE) for version in AUDITED),
]


@pytest.mark.parametrize("has_run", [False, True], ids=["upload", "launch"])
@pytest.mark.parametrize("how", WARPS)
def test_it_fails_cleanly_and_launches_once_there_is_room(how, has_run):
    seen = call(without_room, "warp" in how, has_run, **how).value
    assert (seen["kind"], seen["reserve"], seen["lost"], seen["again"]) == ("CapacityError", 0, 0, True)
    assert seen["needed_bytes"] == 256 * MIB
    # The ballast leaves up to 2 MiB more than it is told to. The pool's nearly idle step is of no use to a graph.
    assert 96 * MIB <= seen["free_bytes"] <= (128 + 2) * MIB
    for words in ("at least 256 MiB for the graph's allocations", "MiB are free", "and call again", "without a graph"):
        assert words in seen["message"]


@pytest.mark.parametrize("how", WARPS)
def test_with_the_check_off_memory_is_lost_and_the_graph_can_never_be_launched(how):
    seen = call(without_room, "warp" in how, False, env={"ALLOY_MPM_MEMORY_CHECK": "off"}, **how).value
    assert (seen["kind"], seen["again"]) == ("RuntimeError", False)
    assert seen["message"].startswith("Graph creation error")
    assert seen["reserve"] >= 96 * MIB


def launches_on_a_full_device(first_steps):
    """Two graphs of one size take turns, with no room for the reserve to grow."""
    driver.start()
    first, stream = kinds.capture(*first_steps)
    second, _ = kinds.capture(256 * MIB, None)
    driver.call("cuGraphLaunch", first, stream)
    with Ballast(leave=64 * MIB):
        statuses = [driver.cuda().cuGraphLaunch(second, stream) for _ in range(2)]
        driver.call("cuStreamSynchronize", stream)
        return statuses, shim.usage().graph_reserved // MIB, shim.stat("reclaims")


@pytest.mark.parametrize("sim", ["l4:1GiB", pytest.param(None, marks=ALONE, id="real")])
def test_a_graph_that_can_share_the_reserve_is_not_refused(sim):
    assert call(launches_on_a_full_device, [256 * MIB, None], sim=sim).value == [[0, 0], 256, 0]


@pytest.mark.gpu
@pytest.mark.whole_gpu
def test_it_cannot_share_what_another_graphs_survivors_hold():
    """The simulated driver trims survivors too."""
    assert call(launches_on_a_full_device, [256 * MIB]).value == [[2, 2], 256, 0]


def after_its_survivor_was_freed():
    driver.start()
    with kinds.Capture() as first:
        survivor = first.allocate(256 * MIB)
    second, _ = kinds.capture(256 * MIB)
    driver.call("cuGraphLaunch", first.executable, first.stream)
    driver.call("cuMemFreeAsync", survivor, first.stream)
    driver.call("cuGraphLaunch", second, first.stream)
    with Ballast(leave=64 * MIB):
        driver.cuda().cuGraphLaunch(first.executable, first.stream)
    return shim.stat("reclaims")


def test_a_freed_survivor_does_not_hide_another_graphs():
    """Simulated, where the reclaim that the check asks for succeeds."""
    assert call(after_its_survivor_was_freed, sim="l4:1GiB").value == 1


def graph_on_two_devices(first, second):
    with kinds.Capture() as graph:
        pool = driver.output_of("cuDeviceGetDefaultMemPool", 1)
        buffers = graph.allocate(first), kinds.take("cuMemAllocFromPoolAsync", c_size_t(second), pool, graph.stream)
        for buffer in buffers:
            driver.call("cuMemFreeAsync", buffer, graph.stream)
    return graph.executable, graph.stream


def reserves():
    return [shim.usage(device).graph_reserved // MIB for device in (0, 1)]


def short_on_the_second_device():
    driver.start(1)
    give_back = kinds.plain(896 * MIB)
    driver.start(0)
    graph = graph_on_two_devices(64 * MIB, 256 * MIB)
    seen = [driver.cuda().cuGraphLaunch(*graph), reserves(), "out of memory on cuda:1" in shim.last_report()]
    give_back()
    return [*seen, driver.cuda().cuGraphLaunch(*graph), reserves()]


@pytest.mark.parametrize("how", [{"sim": "l4:1GiB,l4:1GiB"}, {"sim": "l4,l4", "limit": "1GiB"}], ids=["full", "limit"])
def test_a_graph_is_checked_on_each_of_its_devices(how):
    assert call(short_on_the_second_device, **how).value == [2, [0, 0], True, 0, [64, 256]]


def test_with_the_check_off_the_second_device_loses_memory():
    seen = call(short_on_the_second_device, sim="l4:1GiB,l4:1GiB", env={"ALLOY_MPM_MEMORY_CHECK": "off"}).value
    assert (seen[:2], seen[4]) == ([2, [64, 128]], [64, 384])


def beside_what_can_give_way_on_both_devices(spills):
    for device in (1, 0):
        driver.start(device)
        if spills:
            kinds.plain(192 * MIB)
            continue
        pool = driver.output_of("cuDeviceGetDefaultMemPool", device)
        driver.call("cuMemPoolSetAttribute", pool, 4, byref(driver.c_uint64(2**63)))
        driver.call("cuMemFreeAsync", kinds.take("cuMemAllocAsync", c_size_t(192 * MIB), None), None)
        driver.call("cuCtxSynchronize")
    return driver.cuda().cuGraphLaunch(*graph_on_two_devices(128 * MIB, 160 * MIB)), reserves()


@pytest.mark.parametrize("spill", ["off", "on"])
def test_room_is_made_on_each_of_its_devices(spill):
    seen = call(beside_what_can_give_way_on_both_devices, spill == "on", sim="l4:256MiB,l4:256MiB", spill=spill).value
    assert seen == [0, [128, 160]]


class Instantiation(Structure):
    _fields_ = (("flags", c_uint64), ("stream", c_void_p), ("failed_node", c_void_p), ("result", c_int))


def uploaded_by_its_instantiation():
    driver.start()
    stream, graph, executable = driver.output_of("cuStreamCreate", 1), c_void_p(), c_void_p()
    driver.call("cuStreamBeginCapture_v2", stream, 0)
    driver.call("cuMemFreeAsync", kinds.take("cuMemAllocAsync", c_size_t(256 * MIB), stream), stream)
    driver.call("cuStreamEndCapture", stream, byref(graph))

    def instantiate():
        wish = Instantiation(2, stream)
        status = driver.cuda().cuGraphInstantiateWithParams(byref(executable), graph, byref(wish))
        return status, wish.flags, wish.result, bool(executable), shim.usage().graph_reserved // MIB

    with Ballast(leave=128 * MIB):
        refused = instantiate()
    return refused, instantiate(), driver.cuda().cuGraphLaunch(executable, stream)


@pytest.mark.parametrize(
    "how",
    [{"sim": "l4:1GiB"}, {"sim": "l4", "limit": "1GiB"}, pytest.param({"limit": "1GiB"}, marks=pytest.mark.gpu)],
    ids=["full", "limit", "real"],
)
def test_an_upload_by_instantiation_is_checked_too(how):
    assert call(uploaded_by_its_instantiation, **how).value == [[2, 2, 1, False, 0], [0, 2, 0, True, 256], 0]


def test_with_the_check_off_an_upload_by_instantiation_loses_memory():
    refused, _, _ = call(uploaded_by_its_instantiation, sim="l4:1GiB", env={"ALLOY_MPM_MEMORY_CHECK": "off"}).value
    assert refused == [2, 2, 1, False, 128]


def largest_as_graphs_go():
    driver.start()
    graphs, seen = [kinds.capture(mib * MIB, None)[0] for mib in (64, 128, 32, 128)], []
    for index in (1, 3, 2, 0):
        driver.call("cuGraphExecDestroy", graphs[index])
        seen.append(shim.stat("graph_footprint") // MIB)
    return seen


def test_the_largest_footprint_follows_the_live_graphs():
    assert call(largest_as_graphs_go, sim="l4").value == [128, 64, 64, 0]


def random_graph(draw, forks):
    with kinds.Capture(forks) as graph:
        live = []
        for _ in range(draw.randint(1, 24)):
            if live and draw.random() < 0.45:
                driver.call("cuMemFreeAsync", *live.pop(draw.randrange(len(live))))
            else:
                stream = draw.choice(graph.streams)
                live.append((graph.allocate(draw.randint(1, 2 ** draw.choice([12, 22, 25, 27])), stream), stream))
        for buffer in live:
            driver.call("cuMemFreeAsync", *buffer)
    return graph


def footprints_and_reserves(forks):
    driver.start()
    draw, seen = random.Random(1), []
    for _ in range(100):
        graph = random_graph(draw, forks)
        driver.call("cuGraphLaunch", graph.executable, graph.stream)
        driver.call("cuCtxSynchronize")
        seen.append((shim.stat("graph_footprint"), shim.usage().graph_reserved))
        driver.call("cuGraphExecDestroy", graph.executable)
        driver.call("cuDeviceGraphMemTrim", 0)
    return seen


@pytest.mark.parametrize(
    ("sim", "forks"), [("l4:4GiB", 0), *(pytest.param(None, forks, marks=pytest.mark.gpu) for forks in (0, 2))]
)
def test_no_footprint_exceeds_the_drivers_reserve(sim, forks, record_property):
    """Or a graph that fits could be refused."""
    seen = call(footprints_and_reserves, forks, sim=sim).value
    record_property("exact", sum(footprint == reserve for footprint, reserve in seen))
    assert [(footprint, reserve) for footprint, reserve in seen if not 0 < footprint <= reserve] == []


def leave_idle_in_the_pool(size):
    driver.call("cuMemPoolSetAttribute", driver.default_pool(), 4, byref(driver.c_uint64(2**64 - 1)))
    driver.call("cuMemFreeAsync", kinds.take("cuMemAllocAsync", c_size_t(size), None), None)


def without_a_current_context():
    driver.start()
    graph = kinds.capture(512 * MIB, None)
    leave_idle_in_the_pool(768 * MIB)
    driver.call("cuCtxSetCurrent", None)
    return driver.cuda().cuGraphLaunch(*graph), shim.stat("reclaims")


def test_room_is_made_from_a_thread_without_a_context():
    assert call(without_a_current_context, sim="l4:1GiB").value == [0, 1]


def refused_without_a_current_context():
    driver.start()
    with kinds.Capture() as graph:
        pool = driver.output_of("cuDeviceGetDefaultMemPool", 1)
        kinds.take("cuMemAllocFromPoolAsync", c_size_t(1024 * MIB), pool, graph.stream)
    driver.output_of("cuDevicePrimaryCtxRetain", 1)
    driver.call("cuCtxSetCurrent", None)
    return driver.cuda().cuGraphLaunch(graph.executable, graph.stream), shim.last_report()


def test_a_refusal_describes_the_graphs_own_device():
    status, report = call(refused_without_a_current_context, sim="l4:2GiB,l4:512MiB").value
    assert status == 2
    assert report.startswith("out of memory on cuda:1")
    assert "512 MiB were free" in report


def beside_an_idle_pool():
    driver.start()
    leave_idle_in_the_pool(768 * MIB)
    return kinds.fits(kinds.graph, 512 * MIB)


@pytest.mark.parametrize(("switch", "fits"), [("on", True), ("off", False)])
def test_idle_reserves_are_reclaimed_for_it(either_driver, switch, fits):
    assert (
        call(beside_an_idle_pool, sim=either_driver, limit="1GiB", env={"ALLOY_MPM_MEMORY_CHECK": switch}).value == fits
    )


def report_beside_an_idle_pool():
    assert not beside_an_idle_pool()
    return shim.last_report()


def test_with_the_check_off_an_untrimmed_pool_counts_as_free():
    report = call(report_beside_an_idle_pool, sim="l4:2GiB", limit="1GiB", env={"ALLOY_MPM_MEMORY_CHECK": "off"}).value
    assert "; 1 GiB of the limit of 1 GiB were free" in report
