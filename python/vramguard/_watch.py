"""Plans and measures Newton's implicit-MPM solver in a program that knows nothing of vramguard.

Nothing is raised from here. The program gets warnings, and a real out-of-memory error gets words on what would fit.
"""

import contextlib
import functools
import weakref
from typing import Any

from . import _memory, _newton, _scene, _unbuilt
from ._errors import shared_classes
from ._meter import Meter, is_metered
from ._native import PlanStruct, log
from ._plan import Flag, Question

_has_warned = False


def _warn_once(problem: Exception) -> None:
    global _has_warned
    if not _has_warned:
        _has_warned = True
        cause = problem if isinstance(problem, ImportError) else _newton.mismatch(repr(problem))
        off = "MPM scenes are not measured or planned from earlier runs; the guard and graph admission still hold."
        log(f"{off}\n  {cause}", warning=True)


class _Watch:
    """One solver, from the start of its construction. It keeps neither the solver nor its model alive."""

    def __init__(self, model: Any, config: Any, ordinal: int) -> None:
        self.meter = Meter()
        self.device, self.ordinal = model.device, ordinal
        self.by_default_rates = _scene.question_for_model(model, Flag.UNASKED)
        self.is_reserved = getattr(config, "max_active_cell_count", 0) > 0
        self.material: _scene.Material | None = None
        self.questions: dict[bool, Question] = {}  # By whether the step is captured.
        self._states: list[weakref.ref[Any]] = []

    def _ask(self, question: Question) -> tuple[PlanStruct, int]:
        """The answer, and the bytes that the solver holds or can get."""
        room = _memory.free_bytes(self.ordinal) + self.meter.held_bytes
        return question.ask(room), room

    def _judge(self, solver: Any, as_graphs: bool) -> tuple[Question, list[str]]:
        """The scene's question, and the warnings that earlier runs give rise to."""
        is_capturing = _scene.is_capturing(self.device)
        if not is_capturing:
            self.material = _scene.material_of(solver.model)
        if self.material is None:  # A capture without a reserved grid, which Newton will refuse.
            return self.by_default_rates, []
        question = _scene.question_for(solver, self.material, Flag.UNASKED).with_graphs(as_graphs)
        answer, _ = self._ask(question)
        # Only now is a collection worth its time. During a capture it could break that, and would free nothing.
        if answer.notes and not is_capturing:
            _memory.tidy(self.ordinal)
            answer, _ = self._ask(question)
        return question, answer.notes.decode().splitlines()

    def prepare_for_capture(self, solver: Any) -> None:
        """The last chance to read the device, and to collect garbage, before a first step that is captured."""
        try:
            self._judge(solver, as_graphs=True)
        except Exception as problem:
            _warn_once(problem)

    def plan(self, solver: Any, captured: bool) -> None:
        try:
            self.questions[captured], warnings = self._judge(solver, captured)
        except Exception as problem:
            _warn_once(problem)
            self.questions[captured], warnings = self.by_default_rates, []
        for warning in warnings:
            log(warning, warning=True)

    def _is_typical(self, state_out: Any) -> bool:
        """A stepped state holds its grid. A program that keeps many must not set the rate for those that keep two."""
        if len(self._states) <= 2 and not any(known() is state_out for known in self._states):
            self._states = [known for known in self._states if known() is not None] + [weakref.ref(state_out)]
        return len(self._states) <= 2

    def measure(self, captured: bool, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        """After a step that completed, with that step's arguments."""
        question = self.questions[captured]
        try:
            if question.scene and self._is_typical(keywords["state_out"] if "state_out" in keywords else arguments[1]):
                self.meter.step_completed(question.scene, question.particles, captured=captured)
        except Exception as problem:
            _warn_once(problem)

    def advice(self, captured: bool, *, only_if_too_large: bool = False) -> str | None:
        """What would fit, now that memory has run out. Captured or not, a reserved grid costs as the graphs' does."""
        as_graphs = captured or self.is_reserved
        known = self.questions.get(captured, self.by_default_rates)
        answer, room = self._ask(known.with_graphs(as_graphs))
        return None if only_if_too_large and answer.needed_bytes <= room else answer.message.decode() or None

    def explain(self, error: RuntimeError, captured: bool) -> None:
        with contextlib.suppress(Exception):
            if _memory.is_out_of_memory(error) and (advice := self.advice(captured)):
                error.args = (f"{error.args[0]}\n  {advice}", *error.args[1:])


_watches: dict[int, _Watch] = {}  # By the solver's id, so that the solver itself stays as it is. The latest is last.


def _explain_outside_solver(error: BaseException) -> str | None:
    """For a graph that does not fit once a step has been captured, and for the model and its states."""
    if is_metered():  # The constructor and the step add their own words.
        return None
    is_graph = isinstance(error, shared_classes().CapacityError)
    with contextlib.suppress(Exception):
        for watch in reversed(list(_watches.values())):
            if is_graph and True in watch.questions:
                return watch.advice(captured=True)
            if not is_graph and not watch.questions:
                return watch.advice(captured=False, only_if_too_large=True)
        return _unbuilt.advice()
    return None


def _start_watch(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> _Watch | Exception | None:
    """From the constructor's arguments. None on the CPU and inside a Stepper, or the reason if they are unknown."""
    given = dict(zip(("model", "config"), arguments, strict=False)) | keywords
    try:
        ordinal = _scene.ordinal_of(given["model"].device)
        return None if ordinal is None or is_metered() else _Watch(given["model"], given.get("config"), ordinal)
    except Exception as problem:
        return problem


def watch_solvers(solver_class: Any) -> None:
    try:
        construct, step = solver_class.__init__, solver_class.step
    except AttributeError as problem:
        _warn_once(problem)
        return

    @functools.wraps(construct)
    def watched_construct(self: Any, *arguments: Any, **keywords: Any) -> None:
        watch = _start_watch(arguments, keywords)
        if not isinstance(watch, _Watch):
            construct(self, *arguments, **keywords)
            if watch is not None:  # Newton took the arguments, so they were not the program's mistake.
                _warn_once(watch)
            return
        try:
            with watch.meter:
                construct(self, *arguments, **keywords)
        except RuntimeError as error:
            watch.explain(error, captured=False)
            raise
        weakref.finalize(self, _watches.pop, id(self), None)
        _watches[id(self)] = watch
        if watch.is_reserved:
            watch.prepare_for_capture(self)

    @functools.wraps(step)
    def watched_step(self: Any, *arguments: Any, **keywords: Any) -> Any:
        watch = _watches.get(id(self))
        if watch is None:
            return step(self, *arguments, **keywords)
        captured = _scene.is_capturing(watch.device)
        if captured not in watch.questions:
            watch.plan(self, captured)
        try:
            with watch.meter:
                result = step(self, *arguments, **keywords)
        except RuntimeError as error:
            watch.explain(error, captured)
            raise
        watch.measure(captured, arguments, keywords)
        return result

    solver_class.__init__, solver_class.step = watched_construct, watched_step
    vars(shared_classes()).setdefault("explainers", []).append(_explain_outside_solver)
