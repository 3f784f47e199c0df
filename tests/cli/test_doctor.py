"""`vramguard doctor`."""

import json
import os
import re
import shutil
import sys

import pytest

from tests.gpu.cases.names import MAIN
from tests.support.command import vramguard
from tests.support.host import write_host
from tests.support.launch import run
from tests.support.machine import gpu_is_present
from tests.support.paths import COMMAND, PROGRAMS, SHIM, warp_folder

SIM = ("--sim", "l4:1GiB")
# Finding Python's packages is no work of ours, and slow under a sanitizer.
NO_PYTHON = ("--python", "true")


def doctor(*words, command=COMMAND, **how):
    """The JSON, with `checks` as lines of text by device and check."""
    done = run(command, "doctor", "--json", *words, shim=False, **how)
    result = json.loads(done.stdout)
    assert (result["format"], done.returncode) == (1, 0 if result["usable"] else 1)
    assert all((one["verdict"] == "ok") == (one["advice"] is None) for one in result["checks"])
    lines = {
        (one["check"] if one["device"] is None else f"{one['device']} {one['check']}"): " | ".join(
            filter(None, (one["verdict"], one["summary"], one["advice"]))
        )
        for one in result["checks"]
    }
    return result | {"checks": lines}


def troubles(result):
    return {name: line for name, line in result["checks"].items() if name != "warp" and not line.startswith("ok")}


def test_all_is_well(tmp_path):
    result = doctor("--sim", "l4:1GiB,h100", "--python", sys.executable, warp=MAIN, sysroot=write_host(tmp_path))
    assert (result["usable"], result["simulated"]) == (True, True)
    assert result["checks"] == {
        "shim": f"ok | {SHIM} loads",
        "host": "ok | 110 GiB can be taken: 117 GiB available, and the floor keeps 7.4 GiB",
        "driver": "ok | for CUDA 13.5, simulated",
        "0 device": "ok | simulated l4",
        "0 memory": "ok | discrete, 1 GiB usable of 1 GiB",
        "0 vmm": "ok | a kernel read and wrote it",
        "0 host-located": "ok | a kernel read and wrote it",
        "1 device": "ok | simulated h100",
        "1 memory": "ok | discrete, 79.6 GiB usable of 79.6 GiB",
        "1 vmm": "ok | a kernel read and wrote it",
        "1 host-located": "ok | a kernel read and wrote it",
        "python": f"ok | the frames of Python {sys.version.split()[0]} can be read",
        "warp": f"ok | {MAIN} in {warp_folder(MAIN)}/warp is audited",
    }


def test_the_text_on_unified_memory(tmp_path):
    done = vramguard("doctor", "--sim", "gb10", "--floor", "7GiB", *NO_PYTHON, sysroot=write_host(tmp_path))
    assert (done.returncode, done.stderr) == (0, "vramguard: using the simulated driver (gb10), not a GPU\n")
    assert re.search(r"cuda:0 +simulated gb10\nnote +memory +unified, 110 GiB usable of 124 GiB\n", done.stdout)
    assert "nothing is lent or spilled" in done.stdout
    assert "--gpu-memory-utilization 0.88" in done.stdout
    assert "host-located" not in done.stdout
    assert done.stdout.endswith("vramguard is usable on the simulated driver.\n")


@pytest.fixture
def ailing(tmp_path):
    """Runs doctor on the driver of tests/programs/ailing_driver.cpp."""
    (tmp_path / "libcuda.so.1").symlink_to(PROGRAMS / "libailing_driver.so")

    def examine(ailments, *words, version=""):
        env = {"LD_LIBRARY_PATH": f"{tmp_path}:{PROGRAMS}", "TEST_AILMENTS": ailments, "TEST_DRIVER_VERSION": version}
        return doctor(*NO_PYTHON, *words, env=env, sysroot=write_host(tmp_path))

    return examine


@pytest.mark.parametrize(
    ("ailments", "usable", "check", "pattern"),
    [
        ("no-device", False, "driver", r"failure .*\(100\) \| Check CUDA_VISIBLE_DEVICES"),
        ("mismatched", False, "driver", r"failure .*\(803\) .*restart the machine"),
        ("taken", False, "0 memory", r"failure .*\(46\) .*compute mode"),
        ("taken two-devices", True, "0 memory", "failure"),
        ("full", True, "0 memory", "warning .*too full for a context .*again"),
        ("no-vmm", True, "0 vmm", "warning .*reports none .*pager library"),
        ("refuses-vmm", True, "0 vmm", r"warning .*reports it, but answers .*\(800\)"),
        ("device-faults", True, "0 vmm", r"warning \| using it gave .*\(700\)"),
        ("no-host-located", True, "0 host-located", "warning .*reports none .*Loans use pinned.*575"),
        ("refuses-host-located", True, "0 host-located", "warning .*refuses to give any .*Loans use pinned.*NUMA"),
        ("refuses-host-located refuses-pinned", True, "0 host-located", "warning .*nothing can be lent"),
        ("host-faults", True, "0 host-located", r"warning .*\(700\) .*--loan 0"),
        ("loses-writes", True, "0 host-located", "warning .*did not keep what was written .*--loan 0"),
        ("crashes", False, "0 trial", "failure .*died of signal 9"),
    ],
)
def test_an_ailment_is_named_and_nothing_else_is_blamed(ailing, ailments, usable, check, pattern):
    result = ailing(ailments)
    assert (result["usable"], result["simulated"], list(troubles(result))) == (usable, True, [check])
    assert re.match(pattern, result["checks"][check])


def test_a_driver_that_hangs(ailing):
    assert ailing("hangs", "--timeout", "0.5")["checks"]["driver"].startswith(
        "failure | a trial did not end within 0.5 s"
    )


def test_it_does_not_claim_a_kernel_that_it_could_not_load(ailing):
    result = ailing("no-compiler")
    assert troubles(result) == {}
    assert "loads no PTX" in result["checks"]["0 host-located"]


@pytest.mark.parametrize(
    ("version", "start"),
    [
        ("12090", "ok | for CUDA 12.9, simulated"),
        ("12080", "warning | for CUDA 12.8, simulated, which is too old for spill and the pager's map_evicted | Inst"),
        ("10020", "warning | for CUDA 10.2, simulated, which is too old for spill and the pager library | Install"),
    ],
)
def test_the_drivers_version(ailing, version, start):
    assert ailing("", version=version)["checks"]["driver"].startswith(start)


def test_a_device_with_no_room_for_a_page():
    assert "too full to try it" in doctor("--sim", "l4:1MiB", *NO_PYTHON)["checks"]["0 vmm"]


def test_without_a_driver():
    if gpu_is_present():
        pytest.skip("there is a driver")
    done = vramguard("doctor", *NO_PYTHON)
    assert done.returncode == 1
    assert re.search(r"^failure +driver +.*CUDA driver", done.stdout, re.MULTILINE) or "not start" in done.stdout
    assert done.stdout.endswith("vramguard is not usable here.\n")


@pytest.mark.parametrize(
    ("host", "advice"),
    [
        ({"available": 5}, "lower VRAMGUARD_HOST_FLOOR"),
        ({"cgroup": (8, 8)}, "give the job or the container more"),
        (None, "VRAMGUARD_SYSROOT"),
    ],
)
def test_a_host_with_nothing_to_lend(tmp_path, host, advice):
    result = doctor(*SIM, *NO_PYTHON, sysroot=write_host(tmp_path, **host) if host else tmp_path)
    assert (result["usable"], list(troubles(result))) == (True, ["host"])
    assert re.match(f"warning .*{advice}", result["checks"]["host"])


@pytest.mark.parametrize(
    ("shim", "pattern"),
    [
        (SHIM, "ok .*with space/libvramguard.so loads"),
        (None, "failure .*cannot find libvramguard.so"),
        (__file__, "failure .*cannot be preloaded"),
    ],
    ids=["whole", "missing", "damaged"],
)
def test_the_shim_beside_a_copy_of_the_command(tmp_path, shim, pattern):
    home = tmp_path / "with space"
    home.mkdir()
    (home / "cuda").symlink_to(COMMAND.parent / "cuda")
    if shim:
        shutil.copy(shim, home / SHIM.name)
    result = doctor(*SIM, *NO_PYTHON, command=shutil.copy(COMMAND, home))
    assert re.match(pattern, result["checks"]["shim"])
    assert result["usable"] == (shim == SHIM)


def warp_check(*words, **how):
    result = doctor(*SIM, *words, **how)
    assert result["usable"]
    return result["checks"]["warp"]


@pytest.fixture
def bare_python(tmp_path):
    """A folder for the PATH, whose `python` has no packages."""
    assert run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv", shim=False).returncode == 0
    return tmp_path / "venv/bin"


def plant_warp(folder, config):
    (folder / "warp").mkdir(parents=True)
    (folder / "warp/__init__.py").write_text("raise SystemExit('Warp was imported')")
    (folder / "warp/config.py").write_text(config)
    return {"PYTHONPATH": str(folder)}


@pytest.mark.unsanitized
@pytest.mark.parametrize(("version", "standing"), [("1.17.0", "guarded"), ("1.18.0", "audited"), ("1.20.1", "audited")])
def test_real_warps(version, standing):
    assert re.match(rf"ok \| {version} in \S+ is {standing}", warp_check("--python", sys.executable, warp=version))


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("config", "version"),
    [('versions = "1.18.0"\nversion: str = "1.18.0.dev1"\n', "1.18.0.dev1"), ("", "an unknown version")],
)
def test_an_unaudited_warp_is_not_imported(tmp_path, bare_python, config, version):
    line = warp_check(env=plant_warp(tmp_path, config) | {"PATH": str(bare_python)})
    assert line.startswith(f"ok | {version} in {tmp_path}/warp is guarded; it is not audited")


@pytest.mark.unsanitized
def test_neither_the_current_folder_nor_a_plain_one_is_warp(tmp_path, bare_python):
    plant_warp(tmp_path, 'version = "1.18.0"')
    (tmp_path / "plain/warp").mkdir(parents=True)
    line = warp_check("--python", bare_python / "python", cwd=tmp_path, env={"PYTHONPATH": str(tmp_path / "plain")})
    assert line.startswith(f"note | {bare_python}/python has no Warp")


@pytest.mark.unsanitized
def test_a_path_stays_text(tmp_path):
    env = plant_warp(tmp_path / os.fsdecode(b"{}\x1b[2J\n\xff"), 'version = "1.18.0"')
    assert "/{}\x1b[2J\n\ufffd/warp is audited" in warp_check("--python", sys.executable, env=env)
    assert "/{}\\x1b[2J\\x0a" in vramguard("doctor", *SIM, "--python", sys.executable, env=env).stdout


def test_without_a_python(tmp_path):
    assert re.match(r"note .*cannot run 'python'.*--python", warp_check(env={"PATH": str(tmp_path)}))
    assert re.match(r"warning .*cannot run '.*/none'", warp_check("--python", tmp_path / "none"))
    assert re.match(r"warning .*does not answer as Python would", warp_check(*NO_PYTHON))


@pytest.mark.parametrize("words", [["--sim", "l5"], ["--timeout", "0"], ["--floor", "lots"], ["extra"]])
def test_a_wrong_call(words):
    done = vramguard("doctor", *words)
    assert (done.returncode, done.stdout) == (2, "")
    assert words[0] in done.stderr


@pytest.mark.gpu
def test_on_a_gpu(record_property):
    result = doctor("--python", sys.executable, warp=MAIN)
    record_property("checks", result["checks"])
    assert (result["usable"], result["simulated"]) == (True, False)
    assert all(line.startswith(("ok", "note")) for line in result["checks"].values()), result["checks"]
    tried = ["0 vmm"] if "unified" in result["checks"]["0 memory"] else ["0 vmm", "0 host-located"]
    assert {result["checks"][name] for name in tried} == {"ok | a kernel read and wrote it"}
