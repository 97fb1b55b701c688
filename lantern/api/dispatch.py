"""Gives a function the version that a call needs. The compiler is imported only if the cache does not have it."""

from __future__ import annotations

import gc
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from lantern import _runtime, settings
from lantern._runtime import Miss
from lantern.api import reasons
from lantern.api.history import StoredDecisions
from lantern.api.plan_cache import Built, PlanCache
from lantern.compiler.boundary.literals import NotStorable
from lantern.compiler.boundary.plans import Recall
from lantern.compiler.codegen import choice
from lantern.compiler.codegen.cpp.toolchain import BLAS_LIBRARY

if TYPE_CHECKING:
    from lantern.api.versioned import Versioned
    from lantern.compiler.stage.decisions import Decisions

MOST_COMPILES_A_CALL = 100
PYTHON_FRAMES = 20_000
OBJECTS_BETWEEN_COLLECTIONS = 500_000


def _reset_for_this_process() -> None:
    """After a fork, the lock's holder and the main thread may both be gone."""
    global _lock
    _lock = threading.RLock()
    _runtime.set_main_thread(threading.main_thread().ident)


_lock = threading.RLock()
_runtime.set_main_thread(threading.main_thread().ident)
os.register_at_fork(after_in_child=_reset_for_this_process)


@contextmanager
def compiling() -> Iterator[None]:
    """One thread compiles at a time, with room for the many frames that each level of nesting takes.

    The IR is many small objects that live to the end, so collecting garbage at the usual rate would find little.
    """
    with _lock:
        limit, thresholds = sys.getrecursionlimit(), gc.get_threshold()
        sys.setrecursionlimit(limit + PYTHON_FRAMES)
        gc.set_threshold(thresholds[0] and max(thresholds[0], OBJECTS_BETWEEN_COLLECTIONS))
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)
            gc.set_threshold(*thresholds)


def configure_threads() -> None:
    threads = settings.num_threads()
    _runtime.set_thread_count(threads)
    _runtime.configure_blas(str(BLAS_LIBRARY))


class Notes(NamedTuple):
    """What is kept with a version: enough to stage it again, or to say why it does not fit."""

    decisions: Decisions | StoredDecisions
    inputs_overlap: bool
    may_retry: bool
    guards: list[reasons.Guard]


def add_version(function: Versioned, given: tuple[Any, Any], recall: Recall | None) -> None:
    """`given` holds the positional and the keyword arguments."""
    with compiling():
        miss = function._dispatcher.find(recall, given)
        if not isinstance(miss, Miss):  # another thread has added it
            return
        backend, stack_limit = choice.chosen_name(function._backend), settings.stack_limit()
        configure_threads()
        reason = reasons.MET_NAN if miss == Miss.MET_NAN else _why_none_fits(function, given, recall)
        function._history.has_met_nan |= miss == Miss.MET_NAN
        plan, binary, gpu, decisions = _load_or_build(function, given, recall, miss == Miss.INPUTS_OVERLAP, backend)
        notes = Notes(decisions, plan.inputs_overlap, function._may_retry, reasons.guards_of(plan.steps))
        function._dispatcher.add(plan.for_runtime(binary.entry, stack_limit, gpu, notes))
        function._count_compile(reason)


def _load_or_build(
    function: Versioned, given: tuple[Any, Any], recall: Recall | None, inputs_overlap: bool, backend: str
) -> Built:
    plans, history = PlanCache(function, given, recall, inputs_overlap, backend), function._history
    if (built := plans.load()) is None:
        from lantern.api import versions

        built = versions.build(function, given, inputs_overlap, recall, backend)
        with suppress(NotStorable, OSError):  # then the next process stages it again
            plans.save(built)
    history.record(plans.name, built.decisions)
    return built


def _why_none_fits(function: Versioned, given: tuple[Any, Any], recall: Recall | None) -> str:
    """What sets a call apart from the version that comes nearest to taking it, or from the newest of those."""
    if not (misfits := function._dispatcher.misfits(recall, given)):
        return f"{function._description} was called for the first time"
    if None in misfits:
        return reasons.SHARING
    notes, step, found = max(filter(None, reversed(misfits)), key=lambda misfit: misfit[1])
    return reasons.what_changed(notes.guards[step], found, function._parameters)
