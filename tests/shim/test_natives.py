"""Each allocation of each stand-in native failed in turn, on the simulated driver."""

import ctypes

import pytest

from tests.shim.standin_cases import CASES, Bench, sweep
from tests.support import driver, fault_sweep
from tests.support.launch import attempt, call

MEMORY_POOLS, HOST_LOCATED_MEMORY = 115, 141
SIM = "l4:1GiB"
TABLES = ("on", "unaudited", "off")


@pytest.fixture(autouse=True)
def exact_heap(monkeypatch):
    monkeypatch.setenv(*fault_sweep.EXACT_HEAP)


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("name", CASES)
def test_completes_on_loan(name, table):
    done = call(sweep, name, sim=SIM, warp_table=table)
    fault_sweep.check_with_lending(done.value)
    assert f"{CASES[name].native} ran on a loan" in done.stderr
    assert all("ran on a loan" in line for line in done.stderr.splitlines())


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("name", CASES)
def test_raises_without_a_loan(name, table):
    done = call(sweep, name, sim=SIM, loan=0, warp_table=table)
    fault_sweep.check_without_lending(done.value)
    assert "vramguard" not in done.stderr


def sweep_with_a_planted_leak():
    class Leaky(CASES["Sum"]):
        def is_intact(self):
            return bool(ctypes.CDLL(None).malloc(4096) | 1)

    driver.start()
    return fault_sweep.sweep(Bench(), Leaky)["trials"][-1].get("fault")


@pytest.mark.unsanitized
def test_the_sweep_sees_a_leak_on_the_host():
    assert call(sweep_with_a_planted_leak, sim=SIM, loan=0).value == "leaked on the host"


@pytest.mark.parametrize("name", CASES)
def test_faults_without_the_guard(name):
    assert fault_sweep.fault_without_guard(attempt(sweep, name, sim=SIM, guard="off"))


@pytest.mark.parametrize("name", ["Triplets", "BvhRebuild", "HashGridGrowth"])
def test_on_a_device_without_pools_or_host_located_memory(name):
    lacking = [MEMORY_POOLS, HOST_LOCATED_MEMORY]
    fault_sweep.check_with_lending(call(sweep, name, lacking, sim=SIM).value)
    fault_sweep.check_without_lending(call(sweep, name, lacking, sim=SIM, loan=0).value)
