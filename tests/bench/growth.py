"""How the cost of call sites, and of `report --json`, grows with ten times the work. On the simulated driver."""

import os
import statistics
import tempfile
import time
from pathlib import Path

from tests.support.launch import run
from tests.support.paths import COMMAND, PROGRAMS

SITES = 3_000, 30_000
RANKS = 4, 40
SITES_OF_A_RANK = 1_000
ROUNDS = 5


def at_sites(count, **how):
    done = run(PROGRAMS / "many_sites", count, sim="l4", **how)
    assert done.returncode == 0, done.stderr
    return float(done.stdout)


def as_json(records):
    """Seconds, and the peak of resident bytes."""
    to_nowhere = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    start = time.perf_counter()
    pid = os.posix_spawn(COMMAND, [COMMAND, "report", "--json", *records], os.environ, file_actions=to_nowhere)
    _, status, usage = os.wait4(pid, 0)
    assert status == 0
    return time.perf_counter() - start, 1024 * usage.ru_maxrss


def call_sites():
    rounds = [[at_sites(count) for count in SITES] for _ in range(ROUNDS)]
    print(
        f"{SITES[1]:,} call sites at one depth, each twice: {statistics.median(many for _, many in rounds):.2f} s, "
        f"{at_sites(SITES[1], shim=False):.2f} s bare; "
        f"{statistics.median(many / few for few, many in rounds):.1f} times as long as {SITES[0]:,} (target: 12)"
    )


def ranks():
    with tempfile.TemporaryDirectory() as folder:
        record = Path(folder) / "record"
        at_sites(SITES_OF_A_RANK, report=record)
        rounds = [[as_json(count * [record]) for count in RANKS] for _ in range(ROUNDS)]
    few_bytes, many_bytes = (max(pair[index][1] for pair in rounds) for index in (0, 1))
    print(
        f"report --json, {RANKS[1]} ranks of {SITES_OF_A_RANK:,} sites: {many_bytes / 1e6:.0f} MB, "
        f"{many_bytes / few_bytes:.1f} times the memory of {RANKS[0]}, and "
        f"{statistics.median(many[0] / few[0] for few, many in rounds):.1f} times as long (target: 12)"
    )


def main():
    call_sites()
    ranks()


if __name__ == "__main__":
    main()
