"""Every kernel that spill takes for closed runs with all other memory unmapped."""

import fnmatch
import importlib.util
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.launch import run
from tests.support.paths import ROOT

pytestmark = [pytest.mark.gpu, pytest.mark.whole_gpu]

PARTS = min(12, os.cpu_count())
FAMILIES = re.findall(r'^\{"(.+)", "(.+)"\},$', (ROOT / "shim/spill/closed_families.def").read_text(), re.MULTILINE)


def audit(part):
    """Returns the cases that failed, how many ran, and the kernels. After a fault a new process goes on."""
    failed, count, kernels, first = {}, 0, set(), 0
    while True:
        done = run(
            *(sys.executable, "-m", "tests.gpu.frameworks.audited", part, PARTS, first),
            spill="on",
            spill_audit="on",
            log="info",
            env={"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"},  # So that each tensor has extents of its own.
            timeout=900,
        )
        cases = re.findall(r"^case (\d+) (.*)", done.stdout, re.MULTILINE)
        assert cases or done.returncode == 0, done.stderr
        count += len(cases)
        kernels |= set(re.findall(r"spill takes the kernel (\S*) of (\S+) for (\w+)", done.stderr))
        if done.returncode == 0:
            return failed, count, kernels
        first = int(cases[-1][0]) + 1
        failed[cases[-1][1]] = re.findall("the audit fails: .*", done.stderr) or done.stderr[-600:]


def test_closed_kernels_touch_only_what_their_arguments_point_into(record_property):
    if not all(map(importlib.util.find_spec, ("torch", "expecttest"))):
        pytest.skip("no PyTorch, or no expecttest for its samples")
    with ThreadPoolExecutor(PARTS) as pool:
        failures, counts, seen = zip(*pool.map(audit, range(PARTS)), strict=True)
    kernels = set().union(*seen)
    closed = {(library, name) for name, library, verdict in kernels if verdict == "closed"}
    opened = {name for name, _, verdict in kernels if verdict == "open"}
    untried = [family for family in FAMILIES if not any(all(map(fnmatch.fnmatch, one, family)) for one in closed)]
    record_property("figures", {"cases": sum(counts), "closed": len(closed), "open": sorted(opened)})
    assert ({name: why for part in failures for name, why in part.items()}, untried) == ({}, [])
    assert sum(counts) > 500
    assert {"add_one_through", "chunk_cat_cuda_kernel"} <= opened
