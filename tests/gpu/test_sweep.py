"""The regression suite, through `vramguard sweep`: every native, and a whole Newton script."""

import collections
import importlib.util
import os
import sys

import pytest

from tests.gpu.cases.names import MAIN, NAMES
from tests.support.command import sweep
from tests.support.paths import ROOT

pytestmark = pytest.mark.gpu

NATIVES = ("--filter", "^wp_[a-z0-9_]+$")
NEWTON = ("--", sys.executable, ROOT / "tests/programs/mpm_cube.py", 20, 2)
JOBS = ("--jobs", min(os.cpu_count(), 16))


def outcomes(*words):
    done = sweep(*words, warp=MAIN, timeout=3600)
    assert done.result, done.stderr
    assert (done.result["not_reached"], done.result["output_varies"]) == ([], False), done.stderr
    assert (done.result["errors"], done.result["compared"]["lines"] > 0) == ([], True), done.stderr
    return collections.Counter(done.outcomes), done


@pytest.mark.parametrize(("loan", "expected"), [("1GiB", {"completed"}), ("0", {"completed", "clean-error"})])
@pytest.mark.parametrize("name", NAMES)
def test_each_site_of_a_native(name, loan, expected):
    program = (sys.executable, ROOT / "tests/programs/one_native.py", name)
    counts, done = outcomes("--loan", loan, *NATIVES, "--", *program)
    assert done.returncode == 0, done.stderr
    assert set(counts) <= expected


@pytest.mark.skipif(importlib.util.find_spec("torch") is None, reason="no torch")
def test_the_failure_reaches_a_pytorch_programs_own_handler():
    script = (
        "import torch\n"
        "try: size = torch.empty(64 << 20, dtype=torch.uint8, device='cuda').numel()\n"
        "except torch.OutOfMemoryError: size = 0\n"
        "print('size', size)"
    )
    done = sweep("--filter", "^<string>:2 ", "--", sys.executable, "-c", script)
    wrong = [site for site in done.sites if site["outcome"] == "wrong-result"]
    assert (done.returncode, len(wrong)) == (1, 1), done.stderr
    assert "it printed 'size 0'" in wrong[0]["reason"]
    assert ",@" in wrong[0]["reproduce"]  # The first failure alone is hidden by the allocator's retry.


@pytest.mark.whole_gpu
class TestNewton:
    @pytest.mark.parametrize("flags", [[], ["--graphs"]], ids=["eager", "graphs"])
    def test_every_site_completes_or_raises(self, flags, record_property):
        counts, done = outcomes(*JOBS, *NEWTON, *flags)
        record_property("outcomes", dict(counts))
        assert (done.returncode, set(counts)) == (0, {"completed", "clean-error"}), done.stderr
        assert all("mpm_cube.py" in site["line"] for site in done.sites)

    def test_without_the_guard_it_finds_lost_contexts(self, record_property):
        counts, done = outcomes("--no-guard", "--filter", r"sparse\.py:[0-9]+ in bsr_set_from_triplets", *JOBS, *NEWTON)
        record_property("outcomes", dict(counts))
        assert done.returncode == 1
        assert counts["context-lost"] > 0
