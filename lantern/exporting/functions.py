"""Takes one function through the compiler, and writes the plan that csrc/host follows in place of Python."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
from collections import Counter
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from lantern._runtime import KERNELS, Kind, Layout, kernel_family
from lantern.api import dispatch, versions
from lantern.api.compiled import Compiled
from lantern.compiler import pipeline
from lantern.compiler.codegen import choice
from lantern.compiler.ir.nodes import walk
from lantern.compiler.library.transforms.gradients import hvp
from lantern.compiler.ops.tuned import run_kernel
from lantern.compiler.stage.decisions import Decisions, FreeInputs
from lantern.compiler.stage.programs import StagedProgram
from lantern.errors import NOWHERE, CompileError, Location
from lantern.exporting import free_inputs, usage
from lantern.exporting.arguments import Arguments, Parameter
from lantern.exporting.handlers import handler_of
from lantern.exporting.specs import HostPlan
from lantern.nn.module import Module


class Translated(NamedTuple):
    name: str
    parameters: list[str]
    outputs: list[str]
    source: str
    plan: bytes
    usage: str
    families: frozenset[str]  # of the runtime's kernels that it calls


def translate(
    name: str, f: Callable[..., Any], examples: tuple[Any, ...], static_shapes: bool | Collection[str], device: str
) -> Translated:
    compiled = f if isinstance(f, Compiled) else Compiled(f)
    parameters, where = _parameters(f, examples), _definition_of(f)
    if "result" in parameters:
        raise CompileError("an exported function cannot have a parameter named `result`", "rename it", [where])
    fixed = static_shapes if isinstance(static_shapes, Collection) else parameters if static_shapes else ()
    free = [position for key, each in parameters.items() if key not in fixed for position in each.positions]

    def in_files(staged: StagedProgram) -> tuple[Arguments, Layout]:
        arguments = Arguments(HostPlan(staged.plan, where), parameters, _left_to_defaults(f, parameters))
        return arguments, arguments.outputs.in_file(staged.plan.result)

    with dispatch.compiling():
        staged = _stage(compiled, examples, free_inputs.for_examples(examples, free), device, in_files)
        if staged.program.device != device:
            raise ValueError(f'{name} reads an array that is on a GPU; move it to the CPU, or pass `device="cuda"`')
        pipeline.optimise(staged.program)
        pipeline.lower_to_loops(staged.program)
        ops = walk(staged.program.body) if device == "cpu" else ()
        kernels = [run_kernel.attrs(op).kernel for op in ops if op.primitive is run_kernel]
        source, messages = choice.backend("cuda" if device == "cuda" else "cpp").print(staged.program)

        arguments, result = in_files(staged)
        plan = arguments.plan
        handlers = [handler_of(message, arguments) for message in messages]
        changed = arguments.changed()
        text = usage.describe(arguments.layout, changed, result, plan)
        contents = plan.serialise(arguments.layout, arguments.baked, changed, result, handlers, text)
    kernels += [message.label for message in messages if message.meaning and message.meaning.action == "lapack"]
    families = frozenset(kernel_family(KERNELS[kernel]) for kernel in kernels)
    return Translated(name, list(parameters), [*changed, "result"], source, contents, text, families)


def _stage(
    function: Compiled,
    examples: tuple[Any, ...],
    wanted: FreeInputs,
    device: str,
    in_files: Callable[[StagedProgram], object],
) -> StagedProgram:
    """Not all that compiles for a list of three compiles for a list of any length. Then only arrays' sizes are free."""

    def stage(chosen: FreeInputs) -> StagedProgram:
        decisions = Decisions(sizes_are_independent=True, free_inputs=chosen)
        stand_in_for = None if device == "cpu" else device
        staged = versions.stage_call(function, examples, {}, decisions, device=stand_in_for)
        if staged.program.workers:
            raise TypeError("an exported program cannot take or hold a matrix of Spark's; use `np.asarray` of it")
        if _writes_a_repeated_array(staged):
            return versions.stage_call(function, examples, {}, decisions, inputs_overlap=True, device=stand_in_for)
        return staged

    with contextlib.suppress(CompileError):
        in_files(staged := stage(wanted))  # a list of any length may hold dicts, which a file then cannot
        return staged
    modest = dataclasses.replace(wanted, structure=False, variants={})
    try:
        return stage(modest)
    except CompileError as error:
        stage(dataclasses.replace(modest, sizes=frozenset()))  # raises unless the sizes are to blame
        error.add_note("It compiles for the sizes of the examples: export it with `static_shapes=True`.")
        raise


def _writes_a_repeated_array(staged: StagedProgram) -> bool:
    arrays = [(id(step.example), step.layout.written) for step in staged.plan.steps if step.layout.kind == Kind.ARRAY]
    counts = Counter(identity for identity, _ in arrays)
    return any(written and counts[identity] > 1 for identity, written in arrays)


def _parameters(f: Callable[..., Any], examples: tuple[Any, ...]) -> dict[str, Parameter]:
    signature = inspect.signature(f.forward if isinstance(f, Module) else f)
    listed = list(signature.parameters.values())
    if isinstance(f, Compiled) and getattr(f._function, "func", None) is hvp:  # it has the signature of its function
        listed.insert(1, inspect.Parameter("v_" if "v" in signature.parameters else "v", listed[0].kind))
        signature = signature.replace(parameters=listed)
    parameters = {}
    for position, name in enumerate(signature.bind(*examples).arguments):
        is_variadic = listed[position].kind is inspect.Parameter.VAR_POSITIONAL
        parameters[name] = Parameter(range(position, len(examples) if is_variadic else position + 1), is_variadic)
    return parameters


def _left_to_defaults(f: Callable[..., Any], given: Collection[str]) -> list[str]:
    names = inspect.signature(f.forward if isinstance(f, Module) else f).parameters
    return [name for name in names if name not in (*given, "result")]


def _definition_of(f: Callable[..., Any]) -> Location:
    code = getattr(inspect.unwrap(f.forward if isinstance(f, Module) else f), "__code__", None)
    return Location(code.co_filename, code.co_firstlineno, code.co_name) if code else NOWHERE
