"""The pager library."""

import random
import subprocess
import tarfile
import time

import pytest

from tests.support import googletest
from tests.support.host import GIB
from tests.support.launch import environment, run
from tests.support.paths import PROGRAMS, ROOT


@pytest.mark.parametrize("name", googletest.tests_of("vmm_api_tests"))
def test_api(name, either_driver):
    googletest.check("vmm_api_tests", name, sim=either_driver, shim=False)


@pytest.mark.gpu
@pytest.mark.parametrize("name", googletest.tests_of("vmm_gate_tests"))
def test_gate(name):
    googletest.check("vmm_gate_tests", name, shim=False)


@pytest.mark.parametrize("name", googletest.tests_of("vmm_model_tests"))
def test_model(name):
    googletest.check("vmm_model_tests", name, sim="l4:1GiB", shim=False, timeout=1200)


@pytest.mark.unsanitized  # ThreadSanitizer has no room for 512 GiB of addresses.
@pytest.mark.parametrize("shim", [False, True], ids=["bare", "preloaded"])
@pytest.mark.parametrize(
    ("sim", "size", "budget"),
    [("l4", 0.75, 0.125), pytest.param(None, 24, 4, marks=[pytest.mark.gpu, pytest.mark.whole_gpu])],
)
def test_six_times_the_budget_goes_through_it(sim, size, budget, shim):
    limit = {"limit": int((budget + 0.01) * GIB)} if shim else {}
    done = run(PROGRAMS / "page_user", "stream", size, budget, sim=sim, shim=shim, **limit)
    assert done.stdout.split() == ["0", str(int(budget * GIB)), str(int(size * GIB))], done.stderr


@pytest.mark.unsanitized  # A process that is killed tells a sanitizer nothing.
def test_every_flushed_page_outlasts_two_hundred_kills(tmp_path, record_property):
    """Each writer first checks that all pages are of one version, and prints it."""
    chance, flushed, ahead = random.Random(5), 0, 0
    for _ in range(201):
        words = [PROGRAMS / "page_user", "write", tmp_path / "store"]
        with subprocess.Popen(words, env=environment(shim=False, sim="l4"), stdout=subprocess.PIPE) as writer:
            found = int(writer.stdout.readline())
            assert found in (flushed, flushed + 1)  # A flush may have ended just before it was printed.
            ahead += found - flushed
            printed = [found, int(writer.stdout.readline())] if chance.random() < 0.3 else [found]
            time.sleep(chance.uniform(0, 0.08))
            writer.kill()
            flushed = [*printed, *map(int, writer.stdout.read().split())][-1]
    record_property("flushes, of which not yet printed", (flushed, ahead))
    assert flushed > 40


def test_a_store_of_format_one_opens_whole_and_takes_new_writes(tmp_path):
    """The sample is what `page_user write STORE 2` left in release 0.1.0. Never make it again with later code."""
    with tarfile.open(ROOT / "tests/vmm/samples/store-format-1.tar.xz") as sample:
        for name in ("index", "pages"):
            (tmp_path / name).write_bytes(sample.extractfile(name).read())
    for words, versions in ((["read"], ["2"]), (["write", 1], ["2", "3"]), (["read"], ["3"])):
        done = run(PROGRAMS / "page_user", words[0], tmp_path, *words[1:], sim="l4", shim=False)
        assert (done.returncode, done.stdout.split()) == (0, versions), done.stderr
