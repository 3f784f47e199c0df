"""Waits for a program to import Newton's implicit-MPM solver, and only then loads the Python that watches it."""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_PACKAGE = "_vramguard_shim"  # Our copy of part of the package, whichever release of it the program may have.


def _may_define_solver(module_name: str) -> bool:
    """The class is public, but its module is not, and may move."""
    return module_name.startswith("newton.") and "mpm" in module_name


class _Finder:
    def __init__(self, sources: bytes) -> None:
        parts = (part.partition("\n") for part in sources.decode().split("\f")[1:])
        self._sources = {f"{_PACKAGE}.{name}": source for name, _, source in parts} | {_PACKAGE: ""}

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in self._sources:
            loader: Any = self
            return ModuleSpec(name, loader, is_package=name == _PACKAGE)
        if not _may_define_solver(name):
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader, self)  # type: ignore[assignment]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        exec(compile(self._sources[name], f"<vramguard{name.removeprefix(_PACKAGE)}>", "exec"), vars(module))

    def watch(self, module: ModuleType) -> None:
        """Does its work once, for the first module that has the class."""
        solver_class = vars(module).get("SolverImplicitMPM")
        if solver_class is None or self not in sys.meta_path:
            return
        try:
            importlib.import_module(f"{_PACKAGE}._watch").watch_solvers(solver_class)
        finally:
            sys.meta_path.remove(self)


class _Loader:
    """Stands in for a module's own loader until that runs."""

    def __init__(self, own: Any, finder: _Finder) -> None:
        self._own, self._finder = own, finder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self._own
        self._own.exec_module(module)
        self._finder.watch(module)


def wait_for_newton(sources: bytes) -> None:
    """`sources` is a form feed, a module's name and a newline, and then its text, for each module."""
    if _PACKAGE in sys.modules or any(type(finder).__module__ == __name__ for finder in sys.meta_path):
        return  # A second copy of Warp has started.
    finder = _Finder(sources)
    sys.meta_path.insert(0, finder)
    for name, module in list(sys.modules.items()):
        if _may_define_solver(name):
            finder.watch(module)
