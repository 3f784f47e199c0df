"""The shim's side of Warp's ctypes bindings. It runs after _errors.py, in the same globals, once for each Warp.

The shim reads an answer as bytes, or as None for "no".
"""

import contextlib
import ctypes
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vramguard._errors import shared_classes

_classes = shared_classes()
_bindings: dict[str, Any] = {}

# As shim/warp/signature.hpp spells them.
_LETTERS: dict[object, str] = {
    ctypes.c_int: "i",
    ctypes.c_uint: "u",
    ctypes.c_uint64: "l",
    ctypes.c_bool: "b",
    ctypes.c_float: "d",
    ctypes.c_double: "d",
    ctypes.c_void_p: "p",
    ctypes.c_char_p: "p",
}
_ARRAY_STRUCT_BYTES = 56
_FEWEST_REGISTERS = 6
_LAUNCHES = ("wp_cuda_launch_", "wp_memcpy_")


class BadArgumentError(ValueError, RuntimeError):
    """Warp raises RuntimeError for the bad arguments that it does notice."""

    def __reduce__(self) -> tuple[object, ...]:
        return ValueError, self.args  # No other process has this class.


# By Failure::Cause, whose first is the lack of memory.
_OTHER_ERRORS = {1: BadArgumentError, 2: RuntimeError}


def find_bindings() -> bytes | None:
    """The frame below ours is the one that calls wp_init, in a method of the object that holds the library."""
    caller = sys._getframe().f_back
    for library in vars(caller.f_locals["self"]).values() if caller else ():
        if isinstance(library, ctypes.CDLL) and "wp_init" in vars(library):
            _bindings.update(vars(library))
            return b""
    return None


def _goes_by_address(kind: type) -> bool:
    return issubclass(kind, (ctypes._Pointer, ctypes.Array))


def _letter(kind: type) -> str:
    if _goes_by_address(kind):
        return "p"
    is_array = issubclass(kind, ctypes.Structure) and ctypes.sizeof(kind) == _ARRAY_STRUCT_BYTES
    return "A" if is_array else _LETTERS.get(kind, "?")


def declaration_of(name: str) -> bytes | None:
    """A bound on what the function's arguments take on the stack, and their types."""
    kinds = getattr(_bindings.get(name), "argtypes", None)
    if kinds is None:
        return None
    words = [1 if _goes_by_address(kind) else (ctypes.sizeof(kind) + 7) // 8 for kind in kinds]
    in_registers = len(kinds) <= _FEWEST_REGISTERS and sum(words) == len(kinds)
    stack_bytes = 0 if in_registers else (sum(words) + 1) // 2 * 16
    return f"{stack_bytes} {' '.join(map(_letter, kinds))}".encode()


def install(name: str, errcheck: Callable[..., object]) -> bytes | None:
    """Gives one of Warp's bindings the errcheck, unless it has one of its own."""
    binding = _bindings.get(name)
    if binding is None or binding.errcheck is not None:
        return None
    binding.errcheck = errcheck
    return b""


def check_launches(checked: Any) -> bytes:
    """Launches and copies can meet what a failure left half built. Until then they need not pay for a check."""
    for name in _bindings:
        if name.startswith(_LAUNCHES):
            install(name, checked.errcheck)
    return b""


def has_met(native: str, function: Any, result: object) -> bytes | None:
    """Whether the thread's latest failure is this call's, and not one of a caller that has no errcheck.

    Launches and copies are not wrapped, so nothing clears it before them. They succeed with a code of 0, or True.
    """
    succeeded = result is True or (result is not False and result == 0)
    return None if function.__name__.startswith(_LAUNCHES) and (native or succeeded) else b""


def _empty_pytorch(torch: Any, device: int) -> bool:
    if not torch.cuda.is_initialized():
        return False
    before: int = torch.cuda.memory_reserved(device)
    torch.cuda.empty_cache()
    return bool(torch.cuda.memory_reserved(device) < before)


def _empty_cupy(cupy: Any, device: int) -> bool:
    with cupy.cuda.Device(device):
        pool = cupy.get_default_memory_pool()
        before: int = pool.total_bytes()
        pool.free_all_blocks()
        return bool(pool.total_bytes() < before)


def empty_caches(device: int) -> bytes | None:
    """Has the libraries that the program uses give back what they keep idle, and names those that did."""
    emptied = []
    for name, empty in (("PyTorch", _empty_pytorch), ("CuPy", _empty_cupy)):
        with contextlib.suppress(Exception):  # Warp's failure is the one to raise.
            library = sys.modules.get("torch" if name == "PyTorch" else "cupy")
            if library is not None and empty(library, device):
                emptied.append(name)
    return " and ".join(emptied).encode() or None


def error_for(cause: int, native: str, message: bytes, needed_bytes: int, free_bytes: int) -> BaseException:
    """The exception for a failed call. The message names files, whose names need not be UTF-8."""
    text = message.decode(errors="replace")
    if cause in _OTHER_ERRORS:
        return _OTHER_ERRORS[cause](text)
    kind = _classes.NativeMemoryError
    if native.startswith("wp_bsr_"):
        kind = _classes.SparseMemoryError
    elif native.startswith("wp_cuda_graph_"):
        kind = _classes.CapacityError
    error: BaseException = kind(text, needed_bytes, free_bytes, native)
    for explainer in getattr(_classes, "explainers", ()):
        with contextlib.suppress(Exception):
            if advice := explainer(error):
                error.args = (f"{error.args[0]}\n  {advice}",)
    return error
