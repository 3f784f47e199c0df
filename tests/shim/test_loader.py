"""The rules for living in someone else's process. Most have a program of their own in programs/loader."""

import ctypes
import re
import sys

import pytest

from tests.support.launch import call, run
from tests.support.paths import PROGRAMS, ROOT, SHIM

LOOKALIKE = PROGRAMS / "liblookalike.so"


def check(*command, **how):
    done = run(*command, sim="l4", **how)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize("shim", [False, True], ids=["bare", "guarded"])
@pytest.mark.parametrize("program", ["caller_scope", "exact_names", "error_state", "feature_probe"])
def test_lookups_answer_as_they_do_bare(program, shim):
    check(PROGRAMS / program, LOOKALIKE, shim=shim)


@pytest.mark.parametrize("program", ["proc_address", "linked_driver", "fork_while_busy", "no_getenv", "exceptions"])
def test_rule(program):
    check(PROGRAMS / program)


def test_an_unknown_function_keeps_its_arguments_and_result():
    done = run(PROGRAMS / "unknown_function", PROGRAMS / "libfuture_driver.so", sim="l4", spill="on")
    assert (done.returncode, done.stderr.count("cuEchoArguments, which is newer")) == (0, 1), done.stderr


def test_hooks_work_during_exit():
    assert check(PROGRAMS / "during_exit") == 3 * "allocated\n"


def hold_the_gil():
    return ctypes.PyDLL(str(PROGRAMS / "libgil_holder.so")).allocate_on_another_thread()


def test_an_allocation_never_waits_for_the_gil():
    assert call(hold_the_gil, sim="l4", timeout=60).value == 2


def tool(*command):
    return check(*command, SHIM, shim=False)


@pytest.mark.unsanitized
class TestThePlainBuild:
    def test_hooks_work_before_the_shim_has_started(self):
        preload = {"LD_PRELOAD": f"{SHIM}:{PROGRAMS / 'libearly.so'}"}
        assert check("true", env=preload) == "allocated before main\n"

    def test_exports_only_the_listed_names(self):
        listed = re.findall(r"^HOOK\w*\((\w+), (_pt\w+)?", (ROOT / "shim/hooks/hooks.def").read_text(), re.MULTILINE)
        hooks = [symbol + ending for symbol, suffix in listed for ending in ("", suffix)]
        api = re.findall(r"\b(vramguard_\w+)\(", (ROOT / "shim/api/vramguard.h").read_text())
        exported = {line.split()[-1] for line in tool("nm", "-D", "--defined-only").splitlines()}
        exits = {"_exit", "_Exit", "quick_exit"}
        assert exported == {"dlsym", *exits, "raise", "dup2", "dup3", "freopen", "freopen64", *hooks, *api}
        assert not [name for name in exported if name.startswith(("cuda", "wp_"))]

    def test_needs_only_the_c_library(self):
        needed = re.findall(r"NEEDED.*\[(.*)\]", tool("readelf", "-d"))
        assert [name for name in needed if not name.startswith("ld-linux")] == ["libc.so.6"]

    def test_has_no_constructor_of_its_own(self):
        """libstdc++'s, which are compiled in, come from .cc files and only number their facets."""
        constructors = re.findall(r"_GLOBAL__sub_I_(\S+)", tool("nm"))
        assert [name for name in constructors if not name.endswith(".cc")] == []

    def test_all_that_it_does_at_load_is_to_look_at_standard_error(self):
        sources = [
            path
            for folder in ("common", "cuda", "planner", "record", "shim", "vmm")
            for path in (ROOT / folder).rglob("*pp")
        ]
        assert [path.name for path in sources if "constructor]]" in path.read_text()] == ["harmless_write.cpp"]

    def test_loads_with_64_kib_pages_and_keeps_the_stack_unexecutable(self):
        segments = tool("readelf", "-lW")
        assert set(re.findall(r"^\s*LOAD .* (\S+)$", segments, re.MULTILINE)) == {"0x10000"}
        assert re.search(r"GNU_STACK .* RW  ", segments)

    def test_a_process_without_cuda_gets_nothing_but_the_library(self, tmp_path):
        look = "cat /proc/$$/maps; set -- /proc/$$/task/* /proc/$$/fd/*; echo $#"  # A pipe would count itself.
        settings = {"cwd": tmp_path, "log": "debug", "log_file": "log", "loan": "junk"}
        bare, guarded = (check("sh", "-c", look, shim=shim, **settings) for shim in (False, True))
        assert set(re.findall(r"/\S+", guarded)) - set(re.findall(r"/\S+", bare)) == {str(SHIM)}
        assert guarded.split()[-1] == bare.split()[-1]
        assert list(tmp_path.iterdir()) == []

    def test_python_and_its_extensions_import(self):
        assert check(sys.executable, "-c", "import numpy, scipy.linalg; print(numpy.ones(3).sum())") == "3.0\n"
