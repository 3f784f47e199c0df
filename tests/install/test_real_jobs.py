"""The installed wheel under a launcher, and on a GPU."""

import importlib.util
import os
import re
import sys

import pytest

from tests.install import ranks
from tests.install.installation import run
from tests.support.paths import ROOT, warp_folder

pytestmark = pytest.mark.unsanitized

# As torchrun does, it asks the driver for the devices, and starts its workers with Python's own executable.
LAUNCHER = """
import ctypes, os, subprocess, sys
cuda = ctypes.CDLL("libcuda.so.1")
assert cuda.cuInit(0) == cuda.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0
workers = [subprocess.Popen([sys.executable, sys.argv[1]], env=os.environ | {"RANK": rank}, cwd="/") for rank in "01"]
sys.exit(any([worker.wait() for worker in workers]))
"""


def with_this_pythons_packages(*first):
    """The new environment has nothing but the wheel, and no network is needed to fill it."""
    packages = [path for path in sys.path if path.endswith("-packages")]
    return {"PYTHONPATH": os.pathsep.join(map(str, [*first, *packages]))}


def check_one_record_a_rank(installed, folder):
    assert sorted(path.name for path in folder.iterdir()) == ["run-0", "run-1"]
    records = installed.records(folder / "run-0", folder / "run-1")
    assert records[0]["pid"] != records[1]["pid"]
    largest = [max(site["peak_bytes"] for site in record["sites"]) for record in records]
    assert largest == [ranks.bytes_of(0), ranks.bytes_of(1)]


def test_each_rank_of_a_simulated_job_has_its_own_record(from_wheel, tmp_path):
    job = (from_wheel.python, "-c", LAUNCHER, ranks.__file__)
    from_wheel.guard("--sim", "l4", "--report", tmp_path / "run-%r", "--", *job, env={"PYTHONPATH": ROOT})
    check_one_record_a_rank(from_wheel, tmp_path)


@pytest.mark.gpu
def test_each_rank_under_torchrun_has_its_own_record(from_wheel, tmp_path):
    if importlib.util.find_spec("torch") is None:
        pytest.skip("no PyTorch")
    torchrun = (from_wheel.python, "-m", "torch.distributed.run", "--nproc-per-node=2")
    loopback = ("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1")
    env = with_this_pythons_packages(ROOT) | {"GLOO_SOCKET_IFNAME": "lo"}
    from_wheel.guard("--report", tmp_path / "run-%r", "--", *torchrun, *loopback, ranks.__file__, "pytorch", env=env)
    check_one_record_a_rank(from_wheel, tmp_path)


@pytest.mark.gpu
@pytest.mark.whole_gpu
def test_it_guards_real_warp_on_a_full_card(from_wheel):
    job = (from_wheel.python, ROOT / "examples/sparse_build.py")
    env = with_this_pythons_packages(warp_folder("1.20.1"))
    bare = run(*job, env=env, cwd=from_wheel.prefix)
    assert bare.returncode != 0
    (blocks,) = re.findall(r"with room: (\d+) blocks", bare.stdout)

    lent, raised = (from_wheel.guard(*flags, "--", *job, env=env) for flags in ([], ["--loan", "0"]))
    assert lent.endswith(f"on a full device: {blocks} blocks\n")
    assert raised.endswith(f"on a full device: {blocks} blocks\n")
    assert ("SparseMemoryError" in lent, "SparseMemoryError" in raised) == (False, True)
