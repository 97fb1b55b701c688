"""Stages one call from Python into a whole program."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

from lantern import settings
from lantern._runtime import Fetch, Kind, Layout
from lantern.compiler.boundary.devices import Device
from lantern.compiler.boundary.paths import ARGUMENTS, KEYWORDS
from lantern.compiler.boundary.plans import Plan, Recall
from lantern.compiler.ir.builder import Builder, located
from lantern.compiler.ir.nodes import Block, Program, Value
from lantern.compiler.stage import operators
from lantern.compiler.stage.attempts import finish, until_settled
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.decisions import Decisions
from lantern.compiler.stage.error_modes import follows_errstate
from lantern.compiler.stage.functions import rewritten_operators
from lantern.compiler.stage.heap_layouts import runtime_class
from lantern.compiler.stage.inputs import Inputs, current_inputs
from lantern.compiler.stage.late_refusals import LateRefusals, late_refusals
from lantern.compiler.stage.nesting import Unreachable
from lantern.compiler.stage.outputs import OutputWriter
from lantern.compiler.stage.positions import here, tells_layers_apart, tells_operations_apart
from lantern.compiler.stage.representations import heap_classes
from lantern.compiler.stage.scopes import Assignment, assignments
from lantern.compiler.stage.sharing import current_sharing
from lantern.compiler.stage.split_results import SplitResultWriter
from lantern.compiler.stage.steps import Fetched, current_steps
from lantern.compiler.stage.target import Target, current_device, current_precision, current_target, is_only_inspected
from lantern.errors import CompileError, Location


@dataclass
class Request:
    """`callee` gives the staged value for the function. Arguments are named by position or keyword."""

    name: str
    location: Location
    callee: Callable[[], Any]
    parameters: tuple[str, ...]
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    differentiated: set[int | str]
    static: set[int | str]
    inputs_overlap: bool = False
    device: str | None = None  # by default, that of the arrays
    runs_here: bool = False  # whether it is to run in this process, under its `np.errstate`
    recall: Recall | None = None
    may_retry: bool = False  # as for a `Program`
    checks_nans: bool = False  # likewise
    is_inspected: bool = False  # by `explain` or `profile`


@dataclass
class StagedProgram:
    program: Program
    plan: Plan
    device: Device
    examples: dict[Value, Any]  # what the call gives for each parameter
    assignments: list[Assignment]  # to the user's variables, if the request asks for them


def stage_program(request: Request, decisions: Decisions, device: Device, target: Target) -> StagedProgram:
    """A program that is to run elsewhere is refused at once, also for an arm that may not run."""
    refusals = LateRefusals()
    attempt = partial(_attempt, request, device, target, refusals)
    try:
        return until_settled(attempt, decisions, request.location)
    except CompileError as error:
        if not (request.runs_here and error in refusals.found):
            raise
    refusals.are_allowed = True
    return until_settled(attempt, decisions, request.location)


def _path(argument: int | str) -> tuple[Hashable, ...]:
    return (ARGUMENTS, argument) if isinstance(argument, int) else (KEYWORDS, (argument,))


def _attempt(request: Request, device: Device, target: Target, refusals: LateRefusals) -> StagedProgram:
    top = Builder(Block())
    differentiated, static = set(map(_path, request.differentiated)), set(map(_path, request.static))
    inputs = current_inputs.set(Inputs(top, request.parameters, differentiated, static, request.recall))
    late_refusals.set(refusals).found.clear()
    current_device.set(device)
    current_steps.set(inputs)
    current_target.set(target)
    is_only_inspected.set(request.is_inspected)
    follows_errstate.set(request.runs_here)
    rewritten_operators.set(operators)
    tells_operations_apart.set(request.checks_nans)
    tells_layers_apart.set(request.checks_nans or (request.is_inspected and request.location.is_lanterns))
    assigned = assignments.set([]) if request.is_inspected else []
    with top, located(here):
        given = inputs.fetch(Fetch.GIVEN, None, None, (request.arguments, request.keywords))
        positional, named = inputs.item(given, 0, ARGUMENTS), inputs.item(given, 1, KEYWORDS)
        precision = current_precision.set(_precision(inputs, target))
        try:
            returned = call(request.callee(), *_arguments(inputs, positional), **_keywords(inputs, named))
            writer = SplitResultWriter(inputs.workers) if inputs.workers else OutputWriter()
            result = writer.final_layout(returned)
        except Unreachable:
            if refusals.found:  # no path gets through
                raise refusals.found[0] from None
            writer = OutputWriter()
            result = writer.layout(None)
    current_sharing().start_again_if_worthwhile()
    top.block.ops[:0] = inputs.prologue
    top.block.outputs = writer.values
    program = Program(request.name, top.block, request.inputs_overlap, device.name, precision)
    program.may_retry = request.may_retry and not request.inputs_overlap and not inputs.workers
    program.checks_nans, program.twin_sizes, program.workers = request.checks_nans, inputs.twin_sizes, inputs.workers
    aliases = finish(program)
    if isinstance(writer, SplitResultWriter):
        result = writer.noting_writes(result, aliases)
    for array, layout in inputs.arrays.items():
        layout.written = aliases.of(array) in aliases.written
    inputs.memory.add_guards()
    classes = [runtime_class(heap_class, aliases) for heap_class in heap_classes().values()]
    plan = Plan(
        inputs.steps, list(inputs.assumptions.values()), classes, inputs.word_count, result, request.inputs_overlap
    )
    plan.obstacle = "an arm is refused, for a cause that no guard may see" if refusals.found else inputs.obstacle
    return StagedProgram(program, plan, device, inputs.examples, assigned)


def _precision(inputs: Inputs, target: Target) -> str:
    if not target.settings:
        return "float32"
    chosen = inputs.constant(inputs.assume(getattr, settings, target.settings), "settings")
    return inputs.bring(inputs.entry(chosen, "precision"))


def _arguments(inputs: Inputs, fetched: Fetched) -> tuple[Any, ...]:
    inputs.expect(fetched, Layout(Kind.SEQUENCE, tuple, index=len(fetched.object)))
    return inputs.items(fetched)


def _keywords(inputs: Inputs, fetched: Fetched) -> dict[str, Any]:
    inputs.expect(fetched, Layout(Kind.DICT, tuple(fetched.object)))
    return {name: inputs.bring(inputs.entry(fetched, name)) for name in fetched.object}
