"""Takes a compiled function through the whole pipeline, for one kind of arguments."""

from __future__ import annotations

import inspect
from typing import Any

from lantern import _runtime
from lantern._runtime import Miss
from lantern.api.compiled import Compiled
from lantern.api.plan_cache import Built
from lantern.api.progress import Progress
from lantern.api.staged_calls import staged_callee
from lantern.compiler import library, pipeline
from lantern.compiler.boundary.plans import Recall
from lantern.compiler.codegen import choice
from lantern.compiler.codegen.cuda.target import GPU
from lantern.compiler.ir.nodes import walk
from lantern.compiler.ops.control import call, loop
from lantern.compiler.ops.products import gemm, matvec
from lantern.compiler.ops.regions import parallel
from lantern.compiler.ops.tuned import run_kernel
from lantern.compiler.stage.decisions import Decisions
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.programs import Request, StagedProgram, stage
from lantern.compiler.stage.target import Target
from lantern.errors import NOWHERE, Location

TARGETS = {"cpu": Target(), "cuda": GPU}  # by device
_MAY_TAKE_LONG = (loop, parallel, call, gemm, matvec, run_kernel)

library.register()


def build(
    function: Compiled, given: tuple[Any, Any], inputs_overlap: bool, recall: Recall | None, backend: str
) -> Built:
    decisions = function._history.decisions()
    with Progress(function._description) as progress:
        staged = stage_call(function, *given, decisions, inputs_overlap, runs_here=True, recall=recall)
        program, plan, gpu = staged.program, staged.plan, _gpu_of(staged)
        printer, load = choice.backend("cuda" if gpu else backend)
        progress.phase = "differentiating and optimising"
        pipeline.optimise(program)
        progress.phase = "lowering to loops"
        pipeline.lower_to_loops(program)
        source, messages = printer(program)
        progress.phase = "making machine code"
        binary = load(source)
    plan.handlers = [message.handler() for message in messages]
    plan.is_brief = not gpu and not any(op.primitive in _MAY_TAKE_LONG for op in walk(program.body))
    return Built(plan, binary, gpu, decisions.copy())


def stage_as_called(function: Compiled, args: tuple[Any, ...], kwargs: dict[str, Any]) -> StagedProgram:
    """The version that such a call would run now, or would compile. The function learns nothing from it."""
    found = function._dispatcher.find(None, (args, kwargs))
    if not isinstance(found, Miss):
        return stage_call(function, args, kwargs, found.decisions.copy(), found.inputs_overlap, runs_here=True)
    decisions = function._history.decisions().copy()
    if found == Miss.NONE_FITS:
        staged = stage_call(function, args, kwargs, decisions, runs_here=True)
        if staged.plan.try_on((args, kwargs), gpu=_gpu_of(staged)) != Miss.INPUTS_OVERLAP:
            return staged
    return stage_call(function, args, kwargs, decisions, inputs_overlap=True, runs_here=True)


def stage_for_gpu(function: Compiled, args: tuple[Any, ...], kwargs: dict[str, Any]) -> StagedProgram:
    """NumPy's arrays stand for those of a GPU. The function learns nothing from it."""
    return stage_call(function, args, kwargs, function._history.decisions().copy(), device="cuda")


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
    code, names = getattr(function._undecorated, "__code__", None), function._parameters

    def places(argnums: int | tuple[int, ...]) -> set[int | str]:
        numbers = argnums if isinstance(argnums, tuple) else (argnums,)
        return {names[n] if len(args) <= n < len(names) else n % len(args) if n < 0 < len(args) else n for n in numbers}

    def callee() -> Any:
        return staged_callee(function, current_inputs().constant(function, "callee"))

    origin = code or getattr(inspect.unwrap(function), "__code__", None)
    location = Location(origin.co_filename, origin.co_firstlineno, origin.co_name) if origin else NOWHERE
    differentiated = places(function._derivative.argnums if function._derivative else function._differentiated)
    name = f"{'The gradient of ' * bool(function._derivative)}{getattr(function, '__name__', 'a function')}"
    static = places(function._static_argnums)
    request = Request(
        name,
        location,
        callee,
        names,
        args,
        kwargs,
        differentiated,
        static,
        TARGETS,
        inputs_overlap,
        device,
        runs_here,
        recall,
    )
    return stage(request, decisions)
