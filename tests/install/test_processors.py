"""What depends on the processor: on this one, and on aarch64 as qemu emulates it. The driver is the simulated one."""

import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.command import read_record
from tests.support.paths import BUILD

pytestmark = pytest.mark.unsanitized


@dataclass
class Machine:
    build: Path
    emulator: tuple = ()

    def run(self, program, *libraries, preload=("libvramguard.so",), path=(), env=None, **settings):
        variables = {
            "LD_PRELOAD": ":".join(str(self.build / name) for name in preload),
            "LD_LIBRARY_PATH": ":".join(map(str, [*path, self.build / "cuda/sim"])),
            "VRAMGUARD_SIM": "l4:1GiB",
        }
        variables |= {f"VRAMGUARD_{name.upper()}": value for name, value in settings.items()} | (env or {})
        # Through -E, so that the emulator's own loader does not see them.
        mark = ["-E"] if self.emulator else []
        words = [word for name, value in variables.items() for word in (*mark, f"{name}={value}")]
        words += [self.build / "tests" / name for name in (program, *libraries)]
        command = [*(self.emulator or ["/usr/bin/env"]), *words]
        return subprocess.run(command, env={}, capture_output=True, text=True, timeout=300, check=False)

    def check(self, *words, **how):
        done = self.run(*words, **how)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout


@pytest.fixture
def aarch64():
    qemu = shutil.which("qemu-aarch64")
    if not (qemu and (BUILD / "aarch64/libvramguard.so").exists()):
        pytest.skip("no build for aarch64; .ci/run makes one")
    return Machine(BUILD / "aarch64", (qemu, "-L", "/usr/aarch64-linux-gnu"))


@pytest.fixture(params=["native", "aarch64"])
def machine(request):
    return Machine(BUILD) if request.param == "native" else request.getfixturevalue("aarch64")


@pytest.mark.parametrize("preload", [[], ["libvramguard.so"]], ids=["bare", "guarded"])
@pytest.mark.parametrize("program", ["caller_scope", "exact_names", "error_state", "feature_probe"])
def test_lookups_answer_as_they_do_bare(aarch64, program, preload):
    aarch64.check(program, "liblookalike.so", preload=preload)


@pytest.mark.parametrize("program", ["proc_address", "linked_driver", "fork_while_busy", "no_getenv", "exceptions"])
def test_rule(aarch64, program):
    aarch64.check(program)


def test_hooks_work_before_the_shim_has_started_and_during_exit(aarch64):
    said = aarch64.check("during_exit", preload=["libvramguard.so", "tests/libearly.so"])
    assert said == "allocated before main\n" + 3 * "allocated\n"


def test_the_shim_is_linked_as_the_native_one_is(aarch64):
    def readelf(*words, build=aarch64.build):
        return subprocess.check_output(["readelf", "--wide", *words, build / "libvramguard.so"], text=True)

    def exports(build):
        return set(re.findall(r"GLOBAL +DEFAULT +\d+ (\S+)", readelf("--dyn-syms", build=build)))

    assert "AArch64" in readelf("--file-header")
    assert {"dlsym"} < exports(aarch64.build) == exports(BUILD)
    assert set(re.findall(r"NEEDED.*\[(.*)\]", readelf("--dynamic"))) - {"ld-linux-aarch64.so.1"} == {"libc.so.6"}
    assert set(re.findall(r"^\s*LOAD .* (\S+)$", readelf("--segments"), re.MULTILINE)) == {"0x10000"}
    assert re.search(r"GNU_STACK .* RW  ", readelf("--segments"))


@pytest.mark.parametrize("library", ["libstandin.so", "libstandin_now.so"], ids=["lazy", "read-only slots"])
@pytest.mark.parametrize("loan", ["1GiB", "0"])
def test_c_callers_in_many_threads(aarch64, loan, library):
    right, reported, loans = map(int, aarch64.check("c_caller", library, loan=loan, log="off").split())
    assert right > 0
    assert (reported > 0, loans > 0) == (loan == "0", loan != "0")


@pytest.mark.parametrize("loan", ["1GiB", "0"])
def test_a_native_with_large_arguments_finishes_or_is_left(machine, loan):
    built, refused = map(int, machine.check("calling_convention", "libstandin.so", loan=loan, log="off").split())
    assert (built > 0, refused > 0) == (loan != "0", loan == "0")


def test_an_unaudited_native_keeps_its_arguments_and_result(machine):
    said = machine.check("calling_convention", "libstandin.so", log="off", env={"STANDIN_VERSION": "9.9.0"})
    assert re.fullmatch(r"[1-9]\d* 0\n", said)


def test_an_unknown_driver_function_keeps_its_arguments_and_result(machine):
    assert machine.check("unknown_function", "libfuture_driver.so", spill="on", log="off") == ""


def test_it_works_with_64_kib_pages(aarch64):
    """As on GB10. The read-only slots are made writable a page at a time."""
    # A processor without SVE: with large pages, qemu 7.2 faults on its loads from the end of the loader's last page.
    aarch64.emulator += ("-p", "65536", "-cpu", "cortex-a76")
    assert re.fullmatch(r"\d+ [1-9]\d*\n", aarch64.check("calling_convention", "libstandin_now.so", loan=0, log="off"))


def sites_of(machine, folder, *words, **how):
    machine.check(*words, report=folder / "run", log="off", **how)
    return [site for site in read_record(folder / "run")["sites"] if site["requests"]]


def test_callers_at_the_same_depth_are_told_apart(aarch64, tmp_path):
    sites = sites_of(aarch64, tmp_path, "call_sites")
    found = [(re.findall(r"::(\w+)\(", "\n".join(site["stack"]))[:3], site["requests"]) for site in sites]
    assert found == [(["take", maker, "step"], count) for count in (3, 2) for maker in ("make_grid", "make_particles")]


def test_a_stale_return_address_does_not_merge_two_sites(machine, tmp_path):
    assert [site["live_bytes"] for site in sites_of(machine, tmp_path, "stale_return")] == [1024, 2048]


def test_a_natives_stack_runs_through_the_trampolines(machine, tmp_path):
    sites = sites_of(machine, tmp_path, "calling_convention", "libstandin.so")
    stacks = ["\n".join(site["stack"]) for site in sites if site["native"] == "wp_mesh_create_device"]
    assert any(re.search(r"wp_mesh_create_device.*builds_a_mesh.*\nmain ", stack, re.DOTALL) for stack in stacks)


@pytest.mark.parametrize("program", [["call_sites"], ["stale_return"], ["calling_convention", "libstandin.so"]])
def test_the_stacks_are_the_same_without_libunwind(program, tmp_path):
    """Which is why the wheel need not bring it."""
    (tmp_path / "libunwind.so.8").write_text("not a library")
    usual, without = (sites_of(Machine(BUILD), tmp_path, *program, path=path) for path in ([], [tmp_path]))
    assert min(len(site["stack"]) for site in usual) >= 4
    assert [(site["site"], site["stack"]) for site in without] == [(site["site"], site["stack"]) for site in usual]
