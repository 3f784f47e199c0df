"""Every function in CUDA's headers is either hooked, or listed with the reason that it needs no hook."""

import ctypes
import re
from collections import Counter
from ctypes import byref, c_uint64, c_void_p
from pathlib import Path

import pytest

from tests.support import driver
from tests.support.launch import call
from tests.support.paths import BUILD, ROOT

INCLUDE = BUILD / "cuda-include"
HOOKS = ROOT / "shim/hooks"
needs_headers = pytest.mark.skipif(not INCLUDE.exists(), reason="the build's headers are not on this machine")

HOOKED = {
    symbol + ending
    for symbol, twin in re.findall(r"^HOOK\w*\((cu\w+), (_pt\w+)?", (HOOKS / "hooks.def").read_text(), re.MULTILINE)
    for ending in ("", twin)
}
UNHOOKED = " ".join(re.findall(r'^"(.* )"$', (HOOKS / "unhooked.def").read_text(), re.MULTILINE)).split()


def without_twin(symbol):
    return re.sub(r"_pt(sz|ds)$", "", symbol)


def name_of(symbol):
    return symbol.partition("_")[0]


CLASSED = {*map(without_twin, HOOKED), *UNHOOKED}


def headers(pattern):
    return "".join(path.read_text(errors="replace") for path in INCLUDE.glob(pattern))


def types():
    """Each function type's name, version, per-thread suffix and parameters."""
    return re.findall(r"\*\s*PFN_(cu[A-Za-z0-9]+)_v(\d+)(_pt..)?\)\s*\((.*?)\);", headers("cuda*Typedefs.h"))


def test_no_function_is_in_both_lists_or_twice_in_one():
    assert len(UNHOOKED) == len(set(UNHOOKED) - HOOKED) > 300


@needs_headers
def test_every_declared_symbol_is_classed():
    declared = set(re.findall(r"CUDAAPI\s+(cu[A-Z]\w+)\s*\(", headers("cuda*.h")))
    renamed = set(re.findall(r"^\s*#\s*define\s+cu[A-Z]\w+\s.*?\b(cu[A-Z]\w+)", headers("cuda*.h"), re.MULTILINE))
    assert len(declared) > 500
    assert set(map(without_twin, declared | renamed)) - CLASSED == set()


@needs_headers
def test_every_name_and_version_that_a_runtime_can_ask_for_is_classed():
    versions = Counter(name for name, _, twin, _ in set(types()) if not twin)
    symbols = Counter(map(name_of, CLASSED))
    assert len(versions) > 400
    assert set(versions) - CLASSED == set()
    assert [name for name, count in versions.items() if count > symbols[name]] == []


@needs_headers
def test_the_headers_are_no_newer_than_the_lists():
    newest = int(re.search(r"kNewestKnownCuda = (\d+)", (HOOKS / "unknown_functions.hpp").read_text())[1])
    assert max(int(version) for _, version, _, _ in types()) <= newest


@needs_headers
def test_a_hook_has_its_per_thread_twin():
    have_twins = {name for name, _, twin, _ in types() if twin}
    single = {symbol for symbol in HOOKED if not {symbol + "_ptsz", symbol + "_ptds"} & HOOKED}
    assert [symbol for symbol in single if symbol == without_twin(symbol) and name_of(symbol) in have_twins] == []


@needs_headers
def test_only_managed_memory_is_given_to_a_stream_without_a_hook():
    takes_both = {
        name for name, _, _, takes in types() if "CUstream" in takes and re.search(r"CUdeviceptr\w* \w", takes)
    }
    assert takes_both - set(map(name_of, HOOKED)) == {"cuMemPrefetchAsync", "cuStreamAttachMemAsync"}


def names_that_bypass_their_hook():
    """Asks for each hooked function as a runtime of the driver's own version would."""

    def file_of(address):
        found = (ctypes.c_char_p * 4)()
        ctypes.CDLL(None).dladdr(address, found)
        return Path(found[0].decode()).name

    driver.start()
    version, seen = driver.output_of("cuDriverGetVersion", kind=ctypes.c_int), {}
    for name in set(map(name_of, HOOKED)):
        for streams in (1, 2):
            address = c_void_p()
            driver.cuda().cuGetProcAddress_v2(name.encode(), byref(address), version, c_uint64(streams), None)
            if address:
                seen[name, streams] = file_of(address)
    return len(seen), [name for (name, _), file in seen.items() if file != "libvramguard.so"]


def test_the_drivers_latest_version_of_each_hooked_function_leads_to_its_hook(either_driver):
    count, bypassing = call(names_that_bypass_their_hook, sim=either_driver, spill="on").value
    assert (count > 100, bypassing) == (True, [])
