"""What 3,000 and 30,000 live graphs cost, on the simulated driver."""

import statistics

from tests.support.launch import run
from tests.support.paths import PROGRAMS

COUNTS = 3_000, 30_000
ROUNDS = 5
WAYS = {"bare": {"shim": False}, "guarded": {}, "with spill": {"spill": "on"}}


def main():
    for name, how in WAYS.items():
        rounds = [
            [float(run(PROGRAMS / "many_graphs", count, sim="l4", **how).stdout) for count in COUNTS]
            for _ in range(ROUNDS)
        ]
        print(
            f"3,000 live graphs, simulated, {name}: {statistics.median(few for few, _ in rounds):.3f} s; ten times as "
            f"many take {statistics.median(many / few for few, many in rounds):.1f} times as long (target: 12)"
        )


if __name__ == "__main__":
    main()
