"""Programs on the simulated driver whose figures are known, and their records."""

import ctypes
import gzip
import os
import random
import signal
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from tests.shim.spill import TIGHT
from tests.shim.standin_cases import CASES, Bench
from tests.support import driver
from tests.support import memory_kinds as kinds
from tests.support.buffers import several
from tests.support.command import vramguard
from tests.support.driver import MIB, Ballast
from tests.support.launch import attempt, call, run

SIM = "l4:1GiB"
MARKUP = '</script><img src=x onerror="window.broken=1"><a href="x">&amp;%{x}\\"<!--'


def weights(mib):
    kinds.plain(mib * MIB)


def activations():
    return kinds.pooled(100 * MIB)


def small_job(weights_mib=40):
    """Its peak is the weights and 100 MiB. Then 20 MiB come and go, and one request fails."""
    driver.start()
    weights(weights_mib)
    kinds.pinned(8 * MIB)
    activations()()
    kinds.virtual(20 * MIB)()
    kinds.fits(kinds.plain, 900 * MIB)
    return os.getpid()


def with_a_loan():
    case = CASES["Triplets"](Bench())
    with Ballast():
        case.call()


def with_spill():
    driver.start()
    for buffer in 2 * several(6, settled=True):
        buffer.bump()


def with_graphs():
    """Four graphs share 128 MiB, and two more leave 32 MiB each."""
    driver.start()
    for _ in range(4):
        kinds.graph(128 * MIB)
    for _ in range(2):
        kinds.graph(0, steps=[32 * MIB])


def with_a_leak():
    driver.start()
    for _ in range(3):
        weights(10)
    kinds.plain(50 * MIB)()
    driver.call("cuDevicePrimaryCtxReset_v2", 0)


def with_markup():
    driver.start()
    code = kinds.take.__code__.replace(co_name=MARKUP, co_filename=MARKUP + os.fsdecode(b"\xff\n"))
    kinds.take.__code__ = code
    weights(3)
    kinds.fits(kinds.plain, 2048 * MIB)


def at_random(steps, ending=None):
    """Returns the total after each event. Its first 6 MiB stay to the end."""
    driver.start()
    weights(6)
    chance, held, totals = random.Random(1), [], [6 * MIB]
    for _ in range(steps):
        if len(held) > chance.randrange(12):
            size, give_back = held.pop(chance.randrange(len(held)))
            give_back()
            totals.append(totals[-1] - size)
        else:
            size = 2 * MIB * chance.randrange(1, 9)
            held.append((size, chance.choice([kinds.plain, kinds.virtual, kinds.pooled])(size)))
            totals.append(totals[-1] + size)
    if ending:
        print(max(totals), flush=True)
        os.kill(os.getpid(), ending)
    return totals


def take_snapshot(path):
    assert ctypes.CDLL(None).vramguard_snapshot(os.fsencode(path)) == 0


def with_a_snapshot(path):
    small_job()
    take_snapshot(path)
    weights(200)


def record_all(folder):
    records = SimpleNamespace(ranks=[folder / "rank 0", folder / "rank 1"])
    for name in ("leak", "loan", "spill", "markup", "whole", "latest", "killed", "snapshot", "bare_snapshot"):
        setattr(records, name, folder / name)
    one_run = {"STARTED_BY_VRAMGUARD": f"1:{int(1000 * time.time()):x}"}
    records.pids = [
        call(small_job, 40 + 10 * rank, sim=SIM, limit="512MiB", report=path, env=one_run | {"RANK": str(rank)}).value
        for rank, path in enumerate(records.ranks)
    ]
    call(with_a_leak, sim=SIM, report=records.leak)
    call(with_a_loan, sim=SIM, report=records.loan)
    call(with_spill, sim=SIM, report=records.spill, **TIGHT)
    program = f"from {__name__} import with_markup; with_markup()"
    run(sys.executable, "-c", program, MARKUP, os.fsdecode(b"\xff\x1b[2J"), sim=SIM, report=records.markup)
    records.totals = call(at_random, 3000, sim=SIM, report=records.whole).value
    call(at_random, 3000, sim=SIM, report=records.latest, report_events=100)
    records.killed_peak = int(attempt(at_random, 500, signal.SIGKILL, sim=SIM, report=records.killed).stdout)
    call(with_a_snapshot, str(records.snapshot), sim=SIM, limit="512MiB", report=folder / "beside the snapshot")
    call(with_a_snapshot, str(records.bare_snapshot), sim=SIM, limit="512MiB")
    return records


def sample(folder):
    """A record of format 1 from before it named its run, unpacked into `folder`."""
    path = folder / "version-1.vg"
    path.write_bytes(gzip.decompress((Path(__file__).parent / "samples/version-1.vg.gz").read_bytes()))
    return path


def render(flag, out, *records):
    done = vramguard("report", flag, out, *records)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    return done.stderr
