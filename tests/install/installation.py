"""An installed copy, used as on a machine that has no checkout, and what must hold for every kind of install."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.paths import BUILD, PROGRAMS, ROOT

_NOT_A_USERS = ("VRAMGUARD_", "LD_", "PYTHON", "CUDA_HOME", "ASAN_OPTIONS", "VIRTUAL_ENV")

needs_build_tools = pytest.mark.skipif(
    "TEST_OFFLINE" in os.environ or not (BUILD / "build.ninja").exists(), reason="needs the build's tools"
)


def run(*words, env=None, cwd=None, timeout=900):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_A_USERS)}
    if "LD_LIBRARY_PATH" in os.environ:  # A container may keep the driver there.
        environment["LD_LIBRARY_PATH"] = os.environ["LD_LIBRARY_PATH"]
    environment |= {name: str(value) for name, value in (env or {}).items()}
    words = [str(word) for word in words]
    return subprocess.run(words, env=environment, cwd=cwd, capture_output=True, text=True, timeout=timeout, check=False)


def must(*words, **how):
    done = run(*words, **how)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def built_wheel():
    wheels = list((BUILD / "wheel").glob("*.whl"))
    if not wheels:
        pytest.skip("no wheel; scripts/wheel builds it")
    (wheel,) = wheels
    return wheel


def needed_by(file):
    return {name for name in re.findall(r"NEEDED.*\[(.*)\]", must("readelf", "-d", file)) if "ld-linux" not in name}


@dataclass
class Installation:
    prefix: Path
    python: Path = Path(sys.executable)
    log: str = ""

    @property
    def command(self):
        return self.prefix / "bin/vramguard"

    def vramguard(self, *words, **how):
        return run(self.command, *words, cwd=self.prefix, **how)

    def guard(self, *words, **how):
        return must(self.command, "run", *words, cwd=self.prefix, **how)

    def records(self, *paths):
        return json.loads(must(self.command, "report", "--json", *paths))["records"]


def pip_install(folder, *words, python=sys.executable, env=None):
    """Into a new virtual environment."""
    prefix = folder / "my env"
    inside = prefix / "bin/python"
    if run(python, "-c", "import pip").returncode == 0:  # Which saves the seconds that installing another takes.
        must(python, "-m", "venv", "--without-pip", prefix)
        pip = [python, "-m", "pip", "--python", inside]
    else:
        must(python, "-m", "venv", prefix)
        pip = [inside, "-m", "pip"]
    done = run(*pip, "install", *words, cwd=folder, env=env)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return Installation(prefix, inside, done.stdout + done.stderr)


# The program and its stand-in for Warp come from the checkout. The package, in python/, does not.
MAIN_JOB = ROOT / "examples/sparse_build_simulated.py"
STANDIN = {"PYTHONPATH": ROOT}


def check_main_job(installed):
    (driver,) = installed.prefix.glob("lib/**/sim/libcuda.so.1")
    simulated = {"VRAMGUARD_SIM": "l4:1GiB", "LD_LIBRARY_PATH": driver.parent}
    bare = run(installed.python, MAIN_JOB, env=STANDIN | simulated, cwd=installed.prefix)
    assert bare.returncode != 0
    (blocks,) = re.findall(r"^with room: (\d+) blocks\n\Z", bare.stdout)

    def guarded(*flags):
        done = installed.vramguard("run", "--sim", "l4:1GiB", *flags, "--", installed.python, MAIN_JOB, env=STANDIN)
        assert "using the simulated driver" in done.stderr
        assert (done.returncode, done.stdout.splitlines()[-1]) == (0, f"on a full device: {blocks} blocks")
        return done.stdout

    assert "MemoryError" not in guarded()
    assert "SparseMemoryError: wp_bsr_matrix_from_triplets_device needs" in guarded("--loan", "0")


def check_a_grandchild_has_the_installed_files(installed):
    look = "import ctypes; ctypes.CDLL('libnvidia-ml.so.1'); print(open('/proc/self/maps').read())"
    spawn = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {look!r}], cwd='/', check=True)"
    maps = installed.guard("--sim", "l4", "--", "sh", "-c", '"$0" -c "$1"', installed.python, spawn)
    files = {Path(path) for path in re.findall(r" (/.*)$", maps, re.MULTILINE)}
    ours = {path.name for path in files if path.is_relative_to(installed.prefix)}
    assert ours == {"libvramguard.so", "libcuda.so.1", "libnvidia-ml.so.1"}
    assert not [path for path in files if re.search(r"libstdc\+\+|libcudart", path.name)]


def check_doctor_finds_the_shim(installed):
    said = installed.vramguard("doctor", "--sim", "l4").stdout
    assert re.search(rf"^ok +shim +{re.escape(str(installed.prefix))}/.*libvramguard.so loads$", said, re.MULTILINE)


def check_report_names_functions(installed):
    """And has the charts for its page. Returns the libraries that the command loaded to name them."""
    installed.guard("--sim", "l4", "--report", "sites", "--", PROGRAMS / "call_sites")
    assert installed.vramguard("report", "sites", "--html", "page.html").returncode == 0
    assert "plotly.js v" in (installed.prefix / "page.html").read_text()
    done = installed.vramguard("report", "sites", env={"LD_DEBUG": "libs"})
    assert re.search(r"take\(unsigned long\) at \S*call_sites.cpp:\d+", done.stdout)
    return {Path(path) for path in re.findall(r"calling init: (.*)", done.stderr)}


def check_python_package(installed):
    program = (
        "import importlib.resources, vramguard, vramguard._native as native;"
        "print(native.library()._name, importlib.resources.files(vramguard).joinpath('py.typed').is_file(), sep='\\n')"
    )
    library, is_typed = must(installed.python, "-c", program, cwd=installed.prefix).splitlines()
    assert (Path(library).is_relative_to(installed.prefix), is_typed) == (True, "True")
    usage = (
        "import ctypes as c, vramguard; cuda, context = c.CDLL('libcuda.so.1'), c.c_void_p(); cuda.cuInit(0);"
        "cuda.cuDevicePrimaryCtxRetain(c.byref(context), 0); cuda.cuCtxSetCurrent(context);"
        "print(vramguard.free())"
    )
    assert 0 < int(installed.guard("--sim", "l4", "--limit", "1GiB", "--", installed.python, "-c", usage)) <= 1 << 30
