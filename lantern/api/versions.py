"""Takes a compiled function through the whole pipeline, for one kind of arguments."""

from __future__ import annotations

import gc
import inspect
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from lantern import _runtime, settings
from lantern.api import reasons
from lantern.api.compiled import Compiled
from lantern.api.progress import Progress
from lantern.api.stand_ins import staged_callee
from lantern.compiler import library, pipeline
from lantern.compiler.codegen import choice
from lantern.compiler.codegen.cpp.toolchain import BLAS_LIBRARY
from lantern.compiler.ir.nodes import walk
from lantern.compiler.ops.control import call, loop
from lantern.compiler.ops.products import gemm, matvec
from lantern.compiler.ops.regions import parallel
from lantern.compiler.ops.tuned import run_kernel
from lantern.compiler.stage.inputs import Recall
from lantern.compiler.stage.programs import Request, StagedProgram, stage
from lantern.compiler.stage.state import Decisions, staging
from lantern.errors import NOWHERE, Location

MOST_COMPILES_A_CALL = 100
PYTHON_FRAMES = 20_000
OBJECTS_BETWEEN_COLLECTIONS = 500_000
_MAY_TAKE_LONG = (loop, parallel, call, gemm, matvec, run_kernel)

library.register()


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


class Version(NamedTuple):
    """Compiled code, and what it takes to stage it again or to say why it does not fit."""

    runnable: _runtime.Version
    decisions: Decisions
    inputs_overlap: bool
    guards: list[reasons.Guard]


def build(
    function: Compiled, args: tuple[Any, ...], kwargs: dict[str, Any], inputs_overlap: bool, recall: Recall | None
) -> Version:
    for_cpu = choice.chosen_name(function._backend)
    configure_threads()
    function._decisions = function._decisions or Decisions()
    with Progress(function._description) as progress:
        staged = stage_call(function, args, kwargs, function._decisions, inputs_overlap, runs_here=True, recall=recall)
        gpu = _gpu_of(staged)
        printer, load = choice.backend("cuda" if gpu else for_cpu)
        progress.phase = "differentiating and optimising"
        pipeline.optimise(staged.program)
        progress.phase = "lowering to loops"
        pipeline.lower_to_loops(staged.program)
        source, messages = printer(staged.program)
        progress.phase = "making machine code"
        entry = load(source)
    sites = [each.handler().for_runtime() for each in messages]
    runnable = _runnable(staged, entry, sites, gpu)
    return Version(runnable, function._decisions.copy(), inputs_overlap, reasons.guards_of(staged.fetched))


def _runnable(
    staged: StagedProgram, entry: int, sites: list[_runtime.Site], gpu: _runtime.Gpu | None
) -> _runtime.Version:
    return _runtime.Version(
        entry=entry,
        steps=staged.steps,
        classes=staged.classes,
        input_words=staged.input_words,
        result=staged.result,
        sites=sites,
        stack_limit=settings.stack_limit(),
        inputs_overlap=staged.program.inputs_overlap,
        is_brief=not gpu and not any(op.primitive in _MAY_TAKE_LONG for op in walk(staged.program.body)),
        gpu=gpu,
    )


def why_none_fits(function: Compiled, args: tuple[Any, ...], kwargs: dict[str, Any], recall: Recall | None) -> str:
    """What sets a call apart from the version that comes nearest to taking it."""
    if not function._versions:
        return f"{function._description} was called for the first time"
    misfits = function._dispatcher.misfits(recall, (args, kwargs))
    if None in misfits:
        return reasons.SHARING
    failures = [(misfit[0], number, misfit[1]) for number, misfit in enumerate(misfits) if misfit]
    step, number, found = max(failures)
    return reasons.what_changed(function._versions[number].guards[step], found, _parameters_of(function))


def stage_as_called(function: Compiled, args: tuple[Any, ...], kwargs: dict[str, Any]) -> StagedProgram:
    """The version that such a call would run now, or would compile. The function learns nothing from it."""
    found = function._dispatcher.find((args, kwargs))
    if not isinstance(found, _runtime.Miss):
        version = function._versions[found]
        return stage_call(function, args, kwargs, version.decisions.copy(), version.inputs_overlap, runs_here=True)
    decisions = (function._decisions or Decisions()).copy()
    if found == _runtime.Miss.NONE_FITS:
        staged, trial = stage_call(function, args, kwargs, decisions, runs_here=True), _runtime.Dispatcher()
        trial.add(_runnable(staged, 0, [], _gpu_of(staged)))
        if trial.find((args, kwargs)) != _runtime.Miss.INPUTS_OVERLAP:
            return staged
    return stage_call(function, args, kwargs, decisions, inputs_overlap=True, runs_here=True)


def _gpu_of(staged: StagedProgram) -> _runtime.Gpu | None:
    if staged.program.device != "cuda":
        return None
    from lantern.compiler.codegen.cuda import nvidia

    if others := staged.gpus - {nvidia.ordinal()}:
        raise ValueError(
            f"an array of this call is on GPU {min(others)}, and this process uses GPU {nvidia.ordinal()}, which was"
            " current at its first call; move the array, or give each GPU a process of its own"
        )
    return nvidia.gpu()


def stage_call(
    function: Compiled,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    decisions: Decisions,
    inputs_overlap: bool = False,
    device: str | None = None,
    runs_here: bool = False,
    recall: Recall | None = None,
) -> StagedProgram:
    code, names = getattr(_undecorated(function), "__code__", None), _parameters_of(function)

    def places(argnums: int | tuple[int, ...]) -> set[int | str]:
        numbers = argnums if isinstance(argnums, tuple) else (argnums,)
        return {names[n] if len(args) <= n < len(names) else n % len(args) if n < 0 < len(args) else n for n in numbers}

    def callee() -> Any:
        return staged_callee(function, staging().inputs.constant(function, "callee"))

    origin = code or getattr(inspect.unwrap(function), "__code__", None)
    location = Location(origin.co_filename, origin.co_firstlineno, origin.co_name) if origin else NOWHERE
    differentiated = places(function._derivative.argnums if function._derivative else function._differentiated)
    name = f"{'The gradient of ' * bool(function._derivative)}{getattr(function, '__name__', 'a function')}"
    static = places(function._static_argnums)
    request = Request(
        name, location, callee, args, kwargs, differentiated, static, inputs_overlap, device, runs_here, recall
    )
    return stage(request, decisions)


def _undecorated(function: Any) -> Any:
    while isinstance(function, Compiled):
        function = function._function
    return function


def _parameters_of(function: Compiled) -> tuple[str, ...]:
    code = getattr(plain := _undecorated(function), "__code__", None)
    return code.co_varnames[inspect.ismethod(plain) : code.co_argcount] if code else ()
