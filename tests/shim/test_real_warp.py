"""The official wheels under the shim. None of this needs a GPU."""

import ctypes
import re
import sys

import pytest

from tests.gpu.cases.names import AUDITED, MAIN, NAMES, UNAUDITED, VERSIONS, load
from tests.support.launch import call, run
from tests.support.paths import PROGRAMS, ROOT, SHIM, warp_folder

pytestmark = pytest.mark.unsanitized

LETTERS = {"c_int": "i", "c_uint": "u", "c_ulong": "l", "c_bool": "b", "c_double": "d", "array_t": "A"}
REPORTS_FOR_ITSELF = re.compile(r"wp_(cuda|free|memset|texture|surface)_|.*_destroy_")
ALLOCATES_NOTHING = re.compile(r"wp_(alloc|array_copy|deterministic|volume_get|bvh_refit|mesh_set_velocities)")


def audit(version):
    """The argument types of each function in the table. A version that is not audited meets the newest's."""
    rows = [line.split() for line in run(PROGRAMS / "print_audit", shim=False).stdout.splitlines()]
    wanted = version if version in AUDITED else AUDITED[-1]
    return {name: [word[0] for word in words] for at, name, *words in rows if at == wanted}


def natives_in(declared):
    return {name for name in declared if name.endswith("_device") and not REPORTS_FOR_ITSELF.match(name)}


def _letter(kind):
    assert kind.__name__ != "array_t" or ctypes.sizeof(kind) == 56
    return LETTERS.get(kind.__name__, "p")


def bindings():
    """What Warp declares, whether each binding leads into the shim, and whether it has an errcheck."""
    core = load()[0].core
    with open("/proc/self/maps") as maps:
        ranges = [[int(end, 16) for end in line.split()[0].split("-")] for line in maps if str(SHIM) in line]

    def in_shim(address):
        return any(begin <= address < end for begin, end in ranges)

    described = {}
    for name, binding in vars(core).items():
        if name.startswith("wp_"):
            types = [_letter(kind) for kind in binding.argtypes or ()]
            described[name] = [types, in_shim(ctypes.cast(binding, ctypes.c_void_p).value), bool(binding.errcheck)]
    base = ctypes.c_uint64.from_address(core._handle).value  # A handle is a link_map, which begins with the base.
    relocations = run("readelf", "-rW", core._name, shim=False).stdout
    slots = re.findall(r"^(\w+) .*JUMP_SLOT +\w+ (\w+)", relocations, re.MULTILINE)
    patched = [name for offset, name in slots if in_shim(ctypes.c_uint64.from_address(base + int(offset, 16)).value)]
    return described, patched


@pytest.mark.parametrize("version", VERSIONS)
def test_the_table_matches_what_warp_declares(version):
    declared, _ = call(bindings, warp=version).value
    table = audit(version)
    assert len(table) > 20
    assert {name: declared[name][0] for name in table if name in declared} == table


@pytest.mark.parametrize("spill", ["off", "on"])
@pytest.mark.parametrize(
    ("version", "table"), [*((version, "on") for version in (*VERSIONS, UNAUDITED)), (MAIN, "off")]
)
def test_every_native_is_guarded_without_a_word(version, table, spill):
    done = call(bindings, warp=version, warp_table=table, spill=spill)
    declared, patched = done.value
    assert len(natives_in(declared)) > 40
    assert [name for name in natives_in(declared) if declared[name][1:] != [True, True]] == []
    assert [name for name, (_, wrapped, _) in declared.items() if wrapped and re.search("_host|_launch_k", name)] == []
    assert declared["wp_free_device_async"][1] == (spill == "on")
    assert set(patched) >= {"wp_alloc_device_async", "wp_free_device_async", "wp_memcpy_d2h", "malloc", "free"}
    assert "vramguard" not in done.stderr


@pytest.mark.parametrize("version", VERSIONS)
def test_no_unaudited_source_file_allocates(version):
    """A new file that allocates is the first sign of a native that the audit lacks."""
    sources = [path for path in (warp_folder(version) / "warp/native").iterdir() if path.is_file()]
    allocates = re.compile(r"wp_alloc_device\w*\(|ScopedTemporary<|cudaMalloc(Async)?\(")
    assert {path.stem for path in sources if allocates.search(re.sub("//.*", "", path.read_text()))} - {
        "apic_internal"
    } == {
        *("warp", "temp_buffer", "apic", "sparse", "sort", "scan", "reduce", "runlength_encode"),
        *("volume", "volume_builder", "bvh", "bvh_cubql", "mesh", "hashgrid"),
    }


def test_an_audit_prints_what_a_version_changes():
    folders = warp_folder("1.19.0"), warp_folder("1.20.1")
    changes = run(sys.executable, ROOT / "scripts/warp_changes.py", *folders, shim=False).stdout
    assert re.search(r"\+ wp_array_scan_int_device\((\w+, ){8}\w+\)", changes)
    assert "+ scan.cu: if (owns_temp) free_device_on_stream(" in changes
    assert "wp_bvh_create_device" not in changes


def test_with_the_guard_off_nothing_is_wrapped():
    declared, patched = call(bindings, warp=MAIN, guard="off").value
    assert not any(wrapped or checked for _, wrapped, checked in declared.values())
    assert set(patched) <= {"dlsym", "_exit", "dup2", "raise"}  # The shim exports these to every library.


def natives_of_the_cases():
    return {name: case.native for name, case in load()[1].items()}


def test_the_gpu_cases_cover_every_native_that_allocates():
    natives = call(natives_of_the_cases, warp=MAIN).value
    assert list(natives) == NAMES
    uncovered = natives_in(call(bindings, warp=MAIN).value[0]) - set(natives.values())
    assert {name for name in uncovered if not ALLOCATES_NOTHING.match(name)} == set()
