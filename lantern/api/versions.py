"""Asks the compiler for one version of a compiled function."""

from __future__ import annotations

import importlib
import inspect
from typing import Any

from lantern._runtime import Miss
from lantern.api.plan_cache import Built
from lantern.api.progress import Progress
from lantern.api.versioned import Versioned
from lantern.compiler import pipeline
from lantern.compiler.boundary.plans import Recall
from lantern.compiler.stage import rules
from lantern.compiler.stage.decisions import Decisions
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.programs import Request, StagedProgram
from lantern.errors import NOWHERE, Location

# It declares what the API means in compiled code, and so lies above all of the API.
rules.declare_after("lantern.api", lambda: importlib.import_module("lantern.api.staged_calls"))


def build(
    function: Versioned, given: tuple[Any, Any], inputs_overlap: bool, recall: Recall | None, backend: str
) -> Built:
    decisions = function._history.decisions()
    with Progress(function._description) as progress:
        options: dict[str, Any] = {"inputs_overlap": inputs_overlap, "recall": recall, "may_retry": function._may_retry}
        staged = stage_call(function, *given, decisions, runs_here=True, **options)
        plan, binary, gpu = pipeline.compile_staged(staged, backend, progress.begin)
    return Built(plan, binary, gpu, decisions.copy())


def stage_as_called(
    function: Versioned, args: tuple[Any, ...], kwargs: dict[str, Any], **options: Any
) -> StagedProgram:
    """The version that such a call would run now, or would compile. The function learns nothing from it."""
    found = function._dispatcher.find(None, (args, kwargs))
    if not isinstance(found, Miss):
        options |= {"inputs_overlap": found.inputs_overlap, "may_retry": found.may_retry}
        return stage_call(function, args, kwargs, found.decisions.copy(), runs_here=True, **options)
    decisions = function._history.decisions().copy()
    if found != Miss.INPUTS_OVERLAP:
        staged = stage_call(function, args, kwargs, decisions, runs_here=True, may_retry=function._may_retry, **options)
        if staged.plan.try_on((args, kwargs), gpu=pipeline.gpu_of(staged)) != Miss.INPUTS_OVERLAP:
            return staged
    return stage_call(function, args, kwargs, decisions, inputs_overlap=True, runs_here=True, **options)


def stage_for_gpu(function: Versioned, args: tuple[Any, ...], kwargs: dict[str, Any]) -> StagedProgram:
    """NumPy's arrays stand for those of a GPU. The function learns nothing from it."""
    return stage_call(function, args, kwargs, function._history.decisions().copy(), device="cuda")


def stage_call(
    function: Versioned, args: tuple[Any, ...], kwargs: dict[str, Any], decisions: Decisions, **options: Any
) -> StagedProgram:
    return pipeline.stage(request_for(function, args, kwargs, **options), decisions)


def request_for(
    function: Versioned,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    inputs_overlap: bool = False,
    device: str | None = None,
    runs_here: bool = False,
    recall: Recall | None = None,
    may_retry: bool = False,
    is_inspected: bool = False,
) -> Request:
    code, names = getattr(function._undecorated, "__code__", None), function._parameters

    def places(argnums: int | tuple[int, ...]) -> set[int | str]:
        numbers = argnums if isinstance(argnums, tuple) else (argnums,)
        return {names[n] if len(args) <= n < len(names) else n % len(args) if n < 0 < len(args) else n for n in numbers}

    def callee() -> Any:
        return current_inputs().wrapper(current_inputs().constant(function, "callee"))

    origin = code or getattr(inspect.unwrap(function), "__code__", None)
    location = Location(origin.co_filename, origin.co_firstlineno, origin.co_name) if origin else NOWHERE
    differentiated = places(function._derivative.argnums if function._derivative else function._differentiated)
    name = f"{'The gradient of ' * bool(function._derivative)}{getattr(function, '__name__', 'a function')}"
    static = places(function._static_argnums)
    return Request(
        name,
        location,
        callee,
        names,
        args,
        kwargs,
        differentiated,
        static,
        inputs_overlap,
        device,
        runs_here,
        recall,
        may_retry,
        function._checks_nans,
        is_inspected,
    )
