"""Stands in for pytest in a process that calls one function of a test module, and so halves its time."""

import importlib
import sys


class _Ignored:
    """A mark, a fixture or a parameter, which only collection reads. As a decorator it changes nothing."""

    def __getattr__(self, name):
        return self

    def __call__(self, *arguments, **options):
        return arguments[0] if len(arguments) == 1 and callable(arguments[0]) and not options else self


mark = fixture = param = _Ignored()


def __getattr__(name):
    """All else, such as `raises`, is the real one's."""
    if name.startswith("__"):
        raise AttributeError(name)
    if sys.modules["pytest"] is sys.modules[__name__]:
        del sys.modules["pytest"]
    return getattr(importlib.import_module("pytest"), name)
