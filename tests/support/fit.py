"""`vramguard fit`, and the programs that its tests give it."""

import json
import sys

from tests.support.command import vramguard
from tests.support.paths import ROOT

SIZED = ROOT / "tests/programs/sized.py"


def sized(*words):
    """Without `site`, Python starts in half the time."""
    return sys.executable, "-S", SIZED, *words


def fit(*words, **how):
    """`.result` is its JSON."""
    done = vramguard("fit", "--json", *words, **how)
    done.result = json.loads(done.stdout) if done.stdout else {}
    return done


def line_with(mark, path=SIZED):
    """As a report names it, up to the function's name."""
    (number,) = [number for number, line in enumerate(path.read_text().splitlines(), 1) if line.endswith(mark)]
    return f"{path}:{number} in "
