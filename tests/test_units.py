"""The GoogleTest unit tests. Those that need a driver get the simulated one, with two devices."""

import pytest

from tests.support import googletest
from tests.support.paths import ROOT


@pytest.mark.parametrize(
    ("program", "name"),
    [(program, name) for program in ("unit_tests", "engine_tests") for name in googletest.tests_of(program)],
)
def test_unit(program, name):
    googletest.check(program, name, sim="l4:256MiB,l4:256MiB", shim=False, cwd=ROOT)
