"""The supported Pythons, as far as this machine has them."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.paths import ROOT

MINORS = range(10, 16)


def find_python(minor, *packages):
    """Skips the test if there is no such Python with those packages."""
    version = f"3.{minor}"
    name = f"python{version}"
    places = [ROOT / f"build/python/{version}/bin", *Path.home().glob(f".pyenv/versions/{version}.*/bin")]
    imports = ";".join(f"import {package}" for package in packages)
    for candidate in (Path(sys.executable).with_name(name), shutil.which(name), *(place / name for place in places)):
        if (
            candidate
            and Path(candidate).exists()
            and not subprocess.run([candidate, "-c", imports], capture_output=True).returncode
        ):
            return candidate
    return pytest.skip(" with ".join((f"no Python {version}", *packages)))
