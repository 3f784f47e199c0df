"""Prints what one Warp changes from another in what the guard relies on. Usage: warp_changes.py OLD NEW

Each is a folder that holds the package `warp`.
"""

import difflib
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

_PRINT_DECLARATIONS = """
import json, warp
warp.init()
bindings = vars(warp._src.context.runtime.core).items()
print(json.dumps({name: [kind.__name__ for kind in one.argtypes or ()] for name, one in bindings if name[:3] == "wp_"}))
"""
_ON_THE_HOST = re.compile(r"^wp_builtin_|_host$")

# A native's buffers, its reads from the device, and its locks: where it can fail, and where it may be left.
_OF_NOTE = re.compile(r"alloc_device|free_device|ScopedTemporary|cudaMalloc|cudaFree|memcpy_d2h|DeviceToHost|mutex")


def declarations(folder: Path) -> dict[str, list[str]]:
    environment = os.environ | {"PYTHONPATH": str(folder), "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([sys.executable, "-c", _PRINT_DECLARATIONS], env=environment, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"the Warp in {folder} does not start:\n{done.stderr}")
    declared: dict[str, list[str]] = json.loads(done.stdout.splitlines()[-1])
    return {name: kinds for name, kinds in declared.items() if not _ON_THE_HOST.search(name)}


def changed_declarations(old: dict[str, list[str]], new: dict[str, list[str]]) -> Iterator[str]:
    for name in sorted(old.keys() | new.keys()):
        if old.get(name) != new.get(name):
            yield from (
                f"{sign} {name}({', '.join(one[name])})" for sign, one in (("-", old), ("+", new)) if name in one
            )


def lines_of_note(folder: Path) -> dict[str, list[str]]:
    """By source file. A statement is one line here, so that a size stands with its call."""
    noted = {}
    for path in (folder / "warp/native").glob("*.[ch]*"):
        statements = re.split(r"[;{}]", re.sub(r"//.*", "", path.read_text()))
        noted[path.name] = [" ".join(one.split()) for one in statements if _OF_NOTE.search(one)]
    return noted


def changed_sources(old: dict[str, list[str]], new: dict[str, list[str]]) -> Iterator[str]:
    for name in sorted(old.keys() | new.keys()):
        differences = difflib.ndiff(old.get(name, []), new.get(name, []))
        yield from (f"{line[0]} {name}: {line[2:]}" for line in differences if line[0] in "+-")


def main(old: Path, new: Path) -> None:
    sections = {
        "Declared functions": changed_declarations(declarations(old), declarations(new)),
        "Allocations, frees, reads and locks in the natives": changed_sources(lines_of_note(old), lines_of_note(new)),
    }
    for title, changes in sections.items():
        print(f"{title}:", *(list(changes) or ["no change"]), sep="\n  ")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
