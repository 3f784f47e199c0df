"""Each allocation of each of Warp's natives failed in turn."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.gpu.cases.names import MAIN, NAMES, OLDEST, UNAUDITED, VERSIONS, load
from tests.support import fault_sweep
from tests.support.launch import attempt, call

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def exact_heap(monkeypatch):
    monkeypatch.setenv(*fault_sweep.EXACT_HEAP)


def sweep(name):
    bench, cases = load()
    return fault_sweep.sweep(bench, cases[name])


def sweep_in_a_thread(name):
    bench, cases = load()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(fault_sweep.driver.start).result()
        return pool.submit(fault_sweep.sweep, bench, cases[name]).result()


# A version, and how much the guard takes from its table. Less than all stands for a Warp that is yet to come.
GUARDS = [*((version, "on") for version in VERSIONS), (MAIN, "unaudited"), (MAIN, "off")]
GUARDS += [(OLDEST, "off")] if OLDEST in VERSIONS else []


@pytest.mark.parametrize(("version", "table"), GUARDS)
@pytest.mark.parametrize("name", NAMES)
class TestEachAllocation:
    def test_completes_on_loan(self, name, version, table, record_property):
        done = call(sweep, name, warp=version, warp_table=table)
        record_property("trials", len(done.value["trials"]) - 1)
        fault_sweep.check_with_lending(done.value)
        warnings = [line for line in done.stderr.splitlines() if line.startswith("vramguard")]
        assert warnings
        assert all("ran on a loan" in line for line in warnings)

    def test_raises_without_a_loan(self, name, version, table, record_property):
        done = call(sweep, name, warp=version, warp_table=table, loan=0)
        failed = done.value["trials"][1:]
        record_property("trials", len(failed))
        record_property("states", dict(Counter(one.get("state") for one in failed)))
        record_property("most host growth", max((one["host_growth"] for one in failed if "error" in one), default=0))
        record_property("usual host growth", done.value["trials"][0]["host_growth"])
        fault_sweep.check_without_lending(done.value)
        assert "Exception ignored" not in done.stderr
        assert "vramguard" not in done.stderr


@pytest.mark.parametrize("name", NAMES)
def test_faults_without_the_guard(name, record_property):
    fault = fault_sweep.fault_without_guard(attempt(sweep, name, warp=MAIN, guard="off"))
    record_property("fault", fault)
    assert fault


@pytest.mark.parametrize("name", ["Triplets", "SortInt", "CubqlBvh"])
def test_in_a_worker_thread(name):
    fault_sweep.check_with_lending(call(sweep_in_a_thread, name, warp=MAIN).value)
    fault_sweep.check_without_lending(call(sweep_in_a_thread, name, warp=MAIN, loan=0).value)


@pytest.mark.parametrize("name", ["Triplets", "SortInt", "Voxels", "WindingMesh", "CubqlBvh", "HashGridUpdate"])
def test_a_version_that_is_really_unaudited(name):
    lent, raised = (call(sweep, name, warp=UNAUDITED, **how) for how in ({}, {"loan": 0}))
    for done in (lent, raised):
        clean, *failed = done.value["trials"]
        assert len(failed) == 2 * clean["requests"] > 0
        assert [one for one in failed if "fault" in one] == []
    assert not any("error" in one for one in lent.value["trials"])
    assert "vramguard" not in raised.stderr
