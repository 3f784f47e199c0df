"""Each native with nothing in it, and with one element: the right result, or an error that names the cause."""

import re

import pytest

from tests.gpu.cases.names import MAIN, load
from tests.support import driver, shim
from tests.support.launch import attempt, call

pytestmark = pytest.mark.gpu

GROUPS = ["triplets|transpose|compress|matrix", "sort|segmented|scan|reductions|encode|fill", "hash", "volume"]
GROUPS += [f"{kind} {builder}" for kind in ("bvh", "mesh") for builder in ("lbvh", "sah", "median", "cubql")]
GROUPS += ["mesh winding"]
NAMES_THE_CAUSE = re.compile(r"no triangles or boxes|must be (positive|greater)|at least one|empty|no points", re.I)


def outcomes(group):
    bench, _ = load()
    from tests.gpu.cases.smallest import CASES

    seen = {}
    for name in (name for name in CASES if re.match(group, name)):
        for count in (1, 0):
            results = []
            error = shim.error_of(lambda: results.append(CASES[name](count)))  # noqa: B023
            if driver.context_error():
                return seen | {f"{name} {count}": "context lost"}
            outcome = f"{type(error).__name__}: {error}" if error else "right" if results[0] else "wrong"
            seen[f"{name} {count}"] = outcome if bench.sorts() else "next call wrong"
    return seen


@pytest.mark.parametrize("table", ["on", "unaudited"])
@pytest.mark.parametrize("group", GROUPS)
def test_right_or_an_error_that_names_the_cause(group, table, record_property):
    seen = call(outcomes, group, warp=MAIN, warp_table=table).value
    record_property("outcomes", seen)
    assert seen
    for name, outcome in seen.items():
        assert outcome == "right" or (name.endswith("0") and NAMES_THE_CAUSE.search(outcome)), (name, outcome)
        assert "MemoryError" not in outcome


@pytest.mark.parametrize("group", ["mesh lbvh", "bvh sah"])
def test_without_the_guard_an_empty_builder_loses_the_context_or_crashes(group):
    done = attempt(outcomes, group, warp=MAIN, guard="off")
    assert done.returncode < 0 or done.value[f"{group} 0"] == "context lost"
