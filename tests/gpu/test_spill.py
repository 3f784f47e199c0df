"""Other people's programs in a part of the memory that they need."""

import importlib
import importlib.util
import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.bench.spill_workloads import WORKLOADS
from tests.gpu.cases.names import MAIN
from tests.support import shim
from tests.support.launch import attempt, call

pytestmark = pytest.mark.gpu

MIB, GIB = 1 << 20, 1 << 30
SPILLED = "goes on partly in host memory"


def needs(package):
    if importlib.util.find_spec(package) is None:
        pytest.skip(f"no {package}")


def side_by_side(function, *arguments, hows):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda how: attempt(function, *arguments, timeout=900, **how), hows))


def two_steps(name):
    workload = WORKLOADS[name]()
    workload.step()
    workload.step()
    workload.synchronize()
    return workload.need(), workload.result()


@pytest.mark.whole_gpu
@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_at_a_quarter_of_its_need(name, record_property):
    if not name.startswith("mpm"):
        needs("torch")
    (held, need), expected = call(two_steps, name, warp=MAIN, shim=False).value
    short = {"warp": MAIN, "limit": held + need // 4}
    hows = {"warp": MAIN, "shim": False}, short | {"spill": "on"}, short | {"loan": 0}
    again, spilled, refused = side_by_side(two_steps, name, hows=hows)
    assert spilled.returncode == 0, spilled.stderr
    digest, total = spilled.value[1]
    record_property("figures", (expected, again.value[1], spilled.value[1], spilled.stderr))
    assert SPILLED in spilled.stderr
    assert refused.returncode == 1
    # Atomic sums come out in another order when the timing changes, even where two bare runs happen to agree.
    is_repeatable = name in ("mlp", "inference")
    assert digest == expected[0] if is_repeatable else total == pytest.approx(expected[1], rel=1e-6)


def repeatable_training(how):
    """Batches of many lengths, with gradients that accumulate, a second stream, and an evaluation in between."""
    import torch
    from torch import nn

    torch.use_deterministic_algorithms(True)
    torch.manual_seed(1)
    layers = [layer for _ in range(8) for layer in (nn.Linear(2048, 2048), nn.LayerNorm(2048), nn.GELU())]
    model, side, results = nn.Sequential(*layers).cuda(), torch.cuda.Stream(), []
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    forward = torch.compile(model, dynamic=True) if how == "compiled" else model
    for step, rows in enumerate([4096, 3000, 4096, 2500, 8192, 4096, 3500, 4096]):
        with torch.cuda.stream(side):
            batch = torch.randn(rows, 2048, device="cuda")
        torch.cuda.current_stream().wait_stream(side)
        batch.record_stream(torch.cuda.current_stream())
        forward(batch).square().mean().backward()
        del batch
        if step % 2:
            optimizer.step()
            optimizer.zero_grad()
        if step == 3:
            with torch.no_grad():
                results += [model(torch.ones(512, 2048, device="cuda")).sum().item() for _ in range(4)]
    return results + [weight.double().sum().item() for weight in model.parameters()]


@pytest.mark.parametrize("how", ["eager", "compiled"])
def test_training_under_overlapped_moves_is_bit_identical_and_never_drains(how):
    needs("torch")
    env = {"CUBLAS_WORKSPACE_CONFIG": ":4096:8"}
    hows = {"env": env, "shim": False}, {"env": env, "spill": "on", "limit": "768MiB", "log": "info"}
    bare, spilled = side_by_side(repeatable_training, how, hows=hows)
    assert (bare.returncode, spilled.returncode) == (0, 0), bare.stderr + spilled.stderr
    assert spilled.value == bare.value
    # cuBLAS's first kernel is open, since that is when its caller is found.
    during = spilled.stderr.partition("warning: spilled")[0]
    assert (during.count("spill moves under") > 0, during.count("spill maps everything") <= 1) == (True, True), during


def rigid_worlds():
    """The peak is of what is in use, which is no more than the driver reserves."""
    import warp as wp

    from tests.programs.rigid_worlds import Worlds

    worlds = Worlds(4096)
    start = worlds.positions()
    worlds.run_as_graphs(frames=20)
    end = worlds.positions()
    peak = max(wp.get_mempool_used_mem_high(), wp.get_mempool_used_mem_current() + shim.usage().graph_reserved)
    return {"peak": peak, "moved": float(abs(end - start).max()), "positions": end.ravel().tolist()}


def test_rigid_worlds_as_graphs_in_65_percent_of_their_peak(record_property):
    roomy = call(rigid_worlds, warp=MAIN, timeout=900).value
    short = {"warp": MAIN, "limit": roomy["peak"] * 65 // 100}
    spilled, refused = side_by_side(rigid_worlds, hows=(short | {"spill": "on"}, short | {"loan": 0}))
    assert spilled.returncode == 0, spilled.stderr
    differences = [abs(a - b) for a, b in zip(spilled.value["positions"], roomy["positions"], strict=True)]
    record_property("figures", (roomy["peak"], roomy["moved"], max(differences), spilled.stderr))
    assert roomy["peak"] > 300 * MIB
    assert roomy["moved"] > 0.1
    assert all(difference < 1e-5 for difference in differences)
    assert SPILLED in spilled.stderr
    assert (refused.returncode, "MemoryError" in refused.stderr or "CapacityError" in refused.stderr) == (1, True)


def in_torch():
    import torch

    kept = [torch.full((GIB // 16,), index, dtype=torch.int32, device="cuda") for index in range(8)]
    for earlier, later in 2 * list(itertools.pairwise(kept)):
        later += earlier + 1
    return [int(tensor[::4096].sum()) for tensor in kept]


def in_a_torch_graph():
    import torch

    kept = [torch.ones(GIB // 16, dtype=torch.int32, device="cuda") for _ in range(6)]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for earlier, later in itertools.pairwise(kept):
            later += 2 * earlier
    for tensor in kept:
        graph.replay()
        tensor += 1
    return [int(tensor[::4096].sum()) for tensor in kept]


def in_cupy(has_pool=True):
    import cupy

    if not has_pool:
        cupy.cuda.set_allocator(None)
    kept = [cupy.arange(GIB // 16, dtype=cupy.int32) % (1009 + index) for index in range(8)]
    return [int(cupy.sort(array)[::4096].sum()) for array in kept]


def in_cupy_without_its_pool():
    return in_cupy(has_pool=False)


def in_jax():
    import jax.numpy as jnp

    kept = [(jnp.arange(GIB // 16, dtype=jnp.int32) % (1009 + index)).block_until_ready() for index in range(8)]
    return [int((array * array)[::4096].max()) for array in kept]


# JAX sizes its pool from the device, and so never asks for more unless it is told to.
FRAMEWORKS = {
    "torch-expandable": ("torch", in_torch, {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}),
    "torch-async": ("torch", in_torch, {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}),
    "torch-graph": ("torch", in_a_torch_graph, {}),
    "cupy": ("cupy", in_cupy, {}),
    "cupy-bare": ("cupy", in_cupy_without_its_pool, {}),
    "jax-platform": ("jax", in_jax, {"XLA_PYTHON_CLIENT_ALLOCATOR": "platform"}),
    "jax-pool": ("jax", in_jax, {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "XLA_PYTHON_CLIENT_MEM_FRACTION": "12"}),
}


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_a_framework_at_a_quarter_of_its_need(name):
    package, function, env = FRAMEWORKS[name]
    needs(package)
    short = {"env": env, "limit": "512MiB"}
    bare, spilled, refused = side_by_side(function, hows=({"env": env, "shim": False}, short | {"spill": "on"}, short))
    assert (bare.returncode, spilled.returncode, refused.returncode) == (0, 0, 1), bare.stderr + spilled.stderr
    assert spilled.value == bare.value
    assert SPILLED in spilled.stderr


def fragmented(package):
    """Leaves the cache full of blocks that are all too small for what comes next, between survivors."""
    module = importlib.import_module(package)
    where = {"device": "cuda"} if package == "torch" else {}
    pairs = [[module.ones(mib * MIB, dtype=module.uint8, **where) for mib in (1, 20)] for _ in range(42)]
    for pair in pairs:
        pair.pop()
    return int(module.ones(800 * MIB, dtype=module.uint8, **where)[::MIB].sum()), shim.stat("spilled_peak")


@pytest.mark.parametrize("package", ["torch", "cupy"])
def test_a_job_that_fits_after_a_flush_spills_nothing_and_hears_nothing(package):
    needs(package)
    done = call(fragmented, package, limit="1GiB", spill="on")
    assert done.value == [800, 0]
    assert "vramguard" not in done.stderr


def forked_capture():
    """Each branch frees a temporary that the other could be given, and one array outlives its graph."""
    import gc

    import warp as wp

    count = 64 * MIB // 4
    streams = wp.get_stream(), wp.Stream()
    sources = [wp.full(count, index + 1, dtype=int) for index in range(2)]
    results, addresses = [wp.zeros(count, dtype=int) for _ in streams], []
    with wp.ScopedCapture() as captured:
        streams[1].wait_stream(streams[0])
        for stream, source, result in zip(streams, sources, results, strict=True):
            with wp.ScopedStream(stream, sync_enter=False):
                temporary = wp.clone(source)
                wp.copy(result, temporary)
                addresses.append(temporary.ptr)
                del temporary
        streams[0].wait_stream(streams[1])
        survivor = wp.clone(results[1])
    for _ in range(3):
        wp.capture_launch(captured.graph)
    del captured
    gc.collect()
    wp.synchronize()
    later = [wp.full(count, 9, dtype=int) for _ in range(3)]
    values = [sorted(set(array.numpy()[::4096].tolist())) for array in (*results, survivor, *later)]
    return values, addresses[0] != addresses[1], survivor.ptr in addresses


def test_warps_captured_memory_is_reused_only_after_a_join_and_outlives_its_graph():
    done = call(forked_capture, warp=MAIN, limit="128MiB", spill="on")
    assert done.value == [[[1], [2], [2], [9], [9], [9]], True, True]
    assert SPILLED in done.stderr
