"""Fails each allocation of a native in turn. The same sweep runs on real Warp and on the stand-in."""

import ctypes
import gc
import os
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace

from tests.support import driver, shim

SMALLEST_HOST_LEAK = 128
EXACT_HEAP = ("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0")  # Or freed blocks would count as used.


class Case:
    """One use of one native. Making it prepares the inputs, and `close` frees what is not garbage collected."""

    native = ""
    reserves = False  # It has buffers that are held before entry.
    capturable = False
    spares = 0  # How many of its allocations are secured beforehand.
    stands = True  # On an audited version, a failure leaves what existed before usable.

    def call(self):
        raise NotImplementedError

    def is_right(self):
        raise NotImplementedError

    def is_intact(self):
        """After a failed call, what existed before still answers as it did. Its queries may raise instead."""
        return True

    def close(self):
        pass


@contextmanager
def around_native(core, native, surroundings):
    """Runs the next call of a native inside a context manager, leaving Python's allocations around it alone."""
    bound = getattr(core, native)

    def surrounded(*arguments):
        setattr(core, native, bound)
        with surroundings():
            return bound(*arguments)

    setattr(core, native, surrounded)
    try:
        yield
    finally:
        setattr(core, native, bound)


@contextmanager
def _failing(when, seen):
    watch = shim.Watch()
    shim.fail_at(when)
    try:
        yield
    finally:
        shim.fail_at(None)
        seen.update(requests=watch["requests"], layers=watch.layers(), reserved=watch["reserved"])


def _held(bench):
    gc.collect()
    driver.call("cuCtxSynchronize")
    return [shim.stat("device_bytes"), shim.stat("loan_bytes"), bench.driver_count()]


class _Heap(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_size_t) for name in ("a", "b", "c", "d", "mapped", "e", "f", "used", "g", "h"))


def _host_bytes():
    read = ctypes.CDLL(None).mallinfo2
    read.restype = _Heap
    heap = read()
    return heap.used + heap.mapped


def state_after_failure(case):
    try:
        return "intact" if case.is_intact() else "damaged"
    except RuntimeError as error:
        return "refuses" if "is half built" in str(error) else f"damaged: {error}"


def _exercise(bench, case, when):
    seen = {"when": when}
    with around_native(bench.core, case.native, lambda: _failing(when, seen)):
        error = shim.error_of(case.call)
    if driver.context_error():
        return seen | {"fault": "context lost"}
    if error is not None:
        seen |= {"error": type(error).__name__, "native": getattr(error, "native", None), "message": str(error)[:300]}
        bench.poison_free_memory()
        seen["state"] = state_after_failure(case)
        if seen["state"].startswith("damaged"):
            return seen | {"fault": "object damaged"}
        if (again := shim.error_of(case.call)) is not None:
            return seen | {"fault": f"retry failed: {again}"}
    bench.poison_free_memory()
    if not case.is_right():
        return seen | {"fault": "context lost" if driver.context_error() else "wrong result"}
    return seen if bench.sorts() else seen | {"fault": "next call wrong"}


def _trial_on_device(bench, make_case, when):
    """One call from a fresh start, with that allocation failed. `fault` is missing if nothing went wrong."""
    before = _held(bench)
    with bench.fresh_sort_cache():
        case = make_case(bench)
        try:
            seen = _exercise(bench, case, when)
        except Exception as error:
            if when is None:
                raise
            seen = {"when": when, "fault": "context lost" if driver.context_error() else f"later call: {error!r}"}
        if "fault" in seen:
            return seen
        case.close()
        del case
        gc.collect()
    after = _held(bench)
    return seen if after == before else seen | {"fault": f"leaked {after} against {before}"}


def trial(bench, make_case, when, usual_growth=None):
    """Also watches the host's heap. Tables grow for a while, but a leak shows every time."""
    growths = []
    for _ in range(40):
        gc.collect()
        before = _host_bytes()
        seen = _trial_on_device(bench, make_case, when)
        growths.append(_host_bytes() - before - (usual_growth or 0))
        is_watched = "error" in seen or (when is None and usual_growth is None)
        if "fault" in seen or not is_watched or growths[-1] < SMALLEST_HOST_LEAK:
            break
    else:
        seen |= {"fault": "leaked on the host"} if "error" in seen else {}
    return seen | {"host_growth": min(growths)}


def sweep(bench, case):
    """A clean call, then each allocation failed alone, then with all later ones. Stops at the first fault."""
    gc.collect()
    gc.freeze()  # The many collections that follow need not look at the modules.
    _trial_on_device(bench, case, None)  # Warp keeps a few buffers from the first use of some operations.
    trials = [trial(bench, case, None)]
    usual_growth = max(trials[0]["host_growth"], 0)
    count = trials[0]["requests"]
    for when in [f"{n}{later}" for later in ("", "+") for n in range(1, count + 1)]:
        if "fault" in trials[-1]:
            break
        trials.append(trial(bench, case, when, usual_growth))
    declared = {name: getattr(case, name) for name in ("native", "reserves", "spares", "stands")}
    table = os.environ.get("VRAMGUARD_WARP_TABLE", "on")
    audited = table == "on" and bench.is_audited
    if table == "off":  # All that is left of reserving is a spare for the sparse natives, of a guessed size.
        served = sum(one.get("layers") == ["spares"] for one in trials[1 : count + 1])
        declared |= {"reserves": False, "spares": max(served, case.spares) * case.native.startswith("wp_bsr_")}
    return {"trials": trials, "unused": shim.stat("unused_reserved"), "declared": declared | {"audited": audited}}


def _check_common(result):
    case = SimpleNamespace(**result["declared"])
    clean, *failed = result["trials"]
    assert "fault" not in result["trials"][-1], result["trials"][-1]  # A sweep stops at its first.
    assert clean["requests"] > 0
    assert len(failed) == 2 * clean["requests"]
    assert clean["layers"] == []
    assert "error" not in clean
    assert (clean["reserved"] > 0) == case.reserves
    assert result["unused"] == 0, "a size in needs.cpp is not one that the native asks for"
    return case, failed[: clean["requests"]], failed[clean["requests"] :]


def check_with_lending(result):
    case, alone, with_later = _check_common(result)
    assert [one for one in alone + with_later if "error" in one] == []
    expected = Counter({("loans",): len(alone) - case.spares, ("spares",): case.spares})
    assert Counter(tuple(one["layers"]) for one in alone) == expected
    assert all(one["layers"] and set(one["layers"]) <= {"loans", "spares"} for one in with_later)


def check_without_lending(result):
    case, alone, with_later = _check_common(result)
    assert sum(one["layers"] == ["spares"] for one in alone) == case.spares
    assert all(one["layers"] in (["nulls"], ["escapes"], ["spares"]) for one in alone), alone
    if case.audited and case.reserves:
        assert with_later[0]["layers"] == ["refusals"]
        assert with_later[0]["requests"] == 0, "the native was entered"
    if not case.audited:
        assert all(one["layers"] != ["refusals"] for one in with_later), "a guess refused a call"
    elif case.stands:
        assert all(one.get("state", "intact") == "intact" for one in alone + with_later)
    kind = "SparseMemoryError" if case.native.startswith("wp_bsr_") else "NativeMemoryError"
    for one in alone + with_later:
        raised = (one.get("error"), one.get("native"))
        assert raised == ((None, None) if one["layers"] == ["spares"] else (kind, case.native)), one


def fault_without_guard(done):
    """What went wrong in a sweep with the guard off, or None."""
    if done.value is None:
        return "interrupted" if "KeyboardInterrupt" in done.stderr else "crashed" if done.returncode < 0 else None
    assert "fault" not in done.value["trials"][0], "it fails even with room"
    return done.value["trials"][-1].get("fault")
