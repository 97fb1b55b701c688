"""Replaces each `invoke`: by a copy of its subroutine, or where copies would cost too much, by a call of one function.

A region that a transformation works on gets functions of its own, so each is differentiated for just that region.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lantern.compiler.analysis.magnitudes import is_magnitude
from lantern.compiler.analysis.reach import seem_to_depend_on
from lantern.compiler.ir.builder import Builder, located, named
from lantern.compiler.ir.nodes import (
    Block,
    Op,
    Program,
    Value,
    constant,
    copy_block,
    free_values,
    substitute,
    types_of,
    walk,
)
from lantern.compiler.ir.types import INT, Array, Tensor, known_size, words
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops import subroutines
from lantern.compiler.ops.control import FunctionAttrs, FunctionKind, call, define, if_, loop
from lantern.compiler.ops.host import MessageAttrs, check, send
from lantern.compiler.ops.memory import new, read, touched_rows
from lantern.compiler.ops.products import matmul
from lantern.compiler.ops.regions import custom_adjoint, gradient, parallel, tangent
from lantern.compiler.ops.subroutines import Subroutine, all_within, holds, invoke, must_be_inlined
from lantern.compiler.ops.tables import get
from lantern.compiler.ops.tuned import works_on_images
from lantern.compiler.ops.views import root_of
from lantern.compiler.optimise.by_value import Interfaces, retype_views_of_tensors
from lantern.compiler.optimise.defer_products import THICKEST_FACTOR
from lantern.errors import Trace, layers_of, lines_of

LIGHTEST_FUNCTION = 40  # by weight; a call takes about as much code
LARGE_MATRIX = 1 << 12  # elements
MOST_TRACES = 1024  # for one function. Past that, a trace starts in the function's caller


class _Callers(NamedTuple):
    """The traces that may lead to a function, and the value in it that says which one has."""

    traces: tuple[Trace, ...] = ((),)
    selector: Value = constant(0)


class _Use(NamedTuple):
    op: Op
    callers: _Callers
    is_in_loop: bool
    varied: list[int]  # the positions of the arguments that seem to depend on what is differentiated


def inline_by_cost(program: Program, may_keep: bool) -> None:
    if any(op.primitive is invoke for op in walk(program.body)):
        linker = _Linker(program, may_keep)
        linker.link_region(program.body, _Callers(), is_differentiated=False, seeds=[])
        substitute(program.body, linker.finished_replacements())
        retype_views_of_tensors(program.body)


class _Linker:
    def __init__(self, program: Program, may_keep: bool) -> None:
        self.may_keep, self.interfaces = may_keep, Interfaces(program.inputs_overlap)
        self.expansions: dict[Op, list[Op]] = {}
        self.replacements: dict[Value, Value] = {}
        self.local_params: set[Value] = set()  # whose every argument is known not to come from outside
        # The arrays that meet in a parameter are taken to share memory, for which these programs could be refused.
        ops = program.body.ops
        self.needs_exact_aliases = holds(ops, lambda op: op.primitive is parallel) or (
            holds(ops, _is_derivative) and holds(ops, _loads_float_array)
        )
        self.table_shapes = {op.operands[0].shape for op in all_within(ops) if op.primitive is touched_rows}
        self.has_custom_adjoints = holds(ops, lambda op: op.primitive is custom_adjoint)
        self.has_images = holds(ops, works_on_images)
        self.has_curvature = holds(ops, lambda op: _is_derivative(op) and holds(op.blocks[0].ops, _is_derivative))

    def link_region(self, region: Block, callers: _Callers, is_differentiated: bool, seeds: list[Value]) -> None:
        """Callers are settled before their callees, whose uses are then all known.

        The calls that depend on no `seeds` get a function of their own, which then needs no derivative.
        """
        uses: dict[tuple[Subroutine, bool], list[_Use]] = defaultdict(list)
        queue: list[tuple[int, bool, Subroutine]] = []

        def collect(block: Block, callers: _Callers, is_in_loop: bool, varied: set[Value]) -> None:
            for op in block.ops:
                if op.primitive is invoke:
                    subroutine, positions = invoke.attrs(op).subroutine, _positions_in(varied, op.operands)
                    if (subroutine, bool(positions)) not in uses:
                        heapq.heappush(queue, (-subroutine.order, bool(positions), subroutine))
                    uses[subroutine, bool(positions)].append(_Use(op, callers, is_in_loop, positions))
                for inner in op.blocks:
                    if op.primitive in (if_, loop, define):
                        collect(inner, callers, is_in_loop or op.primitive is not if_, varied)
                    else:
                        leaves = inner.params if _is_derivative(op) else []
                        outer = [x for x in free_values(inner) if x in varied] if varied else []
                        self.link_region(inner, callers, is_differentiated or _is_derivative(op), leaves + outer)

        def collect_body(body: Block, callers: _Callers, own: list[_Use]) -> None:
            seeds = [body.params[position] for use in own for position in use.varied]
            collect(body, callers, any(use.is_in_loop for use in own), seem_to_depend_on(seeds, body))

        collect(region, callers, False, seem_to_depend_on(seeds, region))
        functions: list[Op] = []
        while queue:
            _, is_varied, subroutine = heapq.heappop(queue)
            own = [use for use in uses[subroutine, is_varied] if not self.may_pass_a_table(use)]
            if self.is_worth_keeping(subroutine, own) and not (is_differentiated and self.hinders_ad(subroutine, own)):
                function, inner_callers = self.keep(subroutine, own)
                functions.insert(0, function)
                if is_differentiated and self.interfaces.of(subroutine).written:
                    self.local_params.update(function.blocks[0].params)
                collect_body(function.blocks[0], inner_callers, own)
            for use in uses[subroutine, is_varied]:
                if use.op not in self.expansions:
                    collect_body(self.inline(use), use.callers, [use])
        region.ops[:0] = functions
        self.expand(region)

    def is_worth_keeping(self, subroutine: Subroutine, uses: list[_Use]) -> bool:
        in_loops = any(use.is_in_loop for use in uses)
        allowed = subroutines.REPEATS_IN_LOOPS if in_loops else subroutines.REPEATS_OUTSIDE_LOOPS
        if not self.may_keep or subroutine.weight < LIGHTEST_FUNCTION or (len(uses) - 1) * subroutine.weight < allowed:
            return False
        if self.has_images and _maps_images(subroutine.body):  # between the kernels, they are to keep their layout
            return False
        ops, by_reference = subroutine.body.ops, self.interfaces.of(subroutine).dtypes_by_reference
        is_kinked = self.has_curvature and holds(ops, is_magnitude)  # `smooth_squares` must see which factors are equal
        return not (must_be_inlined(ops) or is_kinked or (by_reference and self.needs_exact_aliases))

    def hinders_ad(self, subroutine: Subroutine, uses: list[_Use]) -> bool:
        """Whether a function would make its derivative worse than that of its copies, or have it refused."""
        interface = self.interfaces.of(subroutine)
        # Only an adjoint that is local to a function is kept from drifting, and has its thin products gathered.
        if np.dtype(np.float32) in interface.dtypes_by_reference:
            return True
        if any(use.is_in_loop for use in uses) and holds(subroutine.body.ops, _is_thin_product):
            return True
        # What meets in a parameter is as active as any of it, and as written. So an input could seem to be overwritten,
        # and the values of a custom rule could seem to bypass it.
        floats = (x for use in uses for x in self.roots_by_reference(use) if x.dtype.kind == "f")
        from_outside = (x.op is None and x not in self.local_params for x in floats)
        return self.has_custom_adjoints or (bool(interface.written) and any(from_outside))

    def may_pass_a_table(self, use: _Use) -> bool:
        """Or its gradient, whose touched rows are tracked only while every access to it is in sight."""
        return bool(self.table_shapes) and any(x.shape in self.table_shapes for x in self.roots_by_reference(use))

    def roots_by_reference(self, use: _Use) -> Iterator[Value]:
        by_value = self.interfaces.of(invoke.attrs(use.op).subroutine).params
        for position, x in enumerate(use.op.operands):
            if isinstance(x.type, Array) and position not in by_value:
                while (x := root_of(x)) in self.replacements:
                    x = self.replacements[x]
                yield x

    def inline(self, use: _Use) -> Block:
        op, subroutine = use.op, invoke.attrs(use.op).subroutine
        body = copy_block(subroutine.body)
        _retrace(body, subroutine.trace, invoke.attrs(op).trace, use.callers)
        self.replacements.update(zip(body.params + op.results, op.operands + body.outputs, strict=True))
        for result, output in zip(op.results, body.outputs, strict=True):
            named(output, result.name)
        self.expansions[op] = body.ops
        return body

    def keep(self, subroutine: Subroutine, uses: list[_Use]) -> tuple[Op, _Callers]:
        interface, body = self.interfaces.of(subroutine), copy_block(subroutine.body)
        traces, offsets = _traces_to(uses)
        callers = _Callers(traces, Value(Tensor(INT), "caller")) if len(traces) > 1 else _Callers()
        _retrace(body, subroutine.trace, () if len(traces) > 1 else traces[0], callers)
        with Builder(body), located(uses[0].op.location):
            body.outputs = [read(x) if n in interface.results else x for n, x in enumerate(body.outputs)]
        for position in interface.params:
            body.params[position].type = Tensor(body.params[position].dtype, body.params[position].shape)
        body.params += [callers.selector] * (len(traces) > 1)
        function = define.declare(subroutine.name, body, types_of(body.outputs), FunctionAttrs(FunctionKind.SUBROUTINE))
        function.location = uses[0].op.location
        for use, offset in zip(uses, offsets, strict=True):
            with Builder(Block()) as builder, located(use.op.location):
                arguments = [read(x) if n in interface.params else x for n, x in enumerate(use.op.operands)]
                results = call(function.result, *arguments, *[ew.add(*offset)] * (len(traces) > 1))
                for n, (old, result) in enumerate(zip(use.op.results, results, strict=True)):
                    self.replacements[old] = named(new(result) if n in interface.results else result, old.name)
            self.expansions[use.op] = builder.block.ops
        return function, callers

    def expand(self, block: Block) -> None:
        pending, block.ops = block.ops[::-1], []
        while pending:
            if (op := pending.pop()) in self.expansions:
                pending += self.expansions.pop(op)[::-1]
                continue
            block.ops.append(op)
            for inner in op.blocks if op.primitive in (if_, loop, define) else ():
                self.expand(inner)

    def finished_replacements(self) -> dict[Value, Value]:
        def final(value: Value) -> Value:
            while value in self.replacements:
                value = self.replacements[value]
            return value

        return {old: final(old) for old in self.replacements}


def _maps_images(body: Block) -> bool:
    return all(any(isinstance(x.type, Array) and x.rank == 4 for x in side) for side in (body.params, body.outputs))


def _is_derivative(op: Op) -> bool:
    return op.primitive in (gradient, tangent)


def _positions_in(varied: set[Value], operands: list[Value]) -> list[int]:
    return [position for position, x in enumerate(operands) if root_of(x) in varied]


def _loads_float_array(op: Op) -> bool:
    return op.primitive is get and isinstance(op.result.type, Array) and op.result.dtype.kind == "f"


def _is_thin_product(product: Op) -> bool:
    if product.primitive is not matmul:
        return False
    sizes = [size for x in product.operands for size in x.shape]
    is_large = any((known_size(x.shape) or LARGE_MATRIX) >= LARGE_MATRIX for x in product.operands)
    return is_large and any(size is None or size <= THICKEST_FACTOR for size in sizes)


def _traces_to(uses: list[_Use]) -> tuple[tuple[Trace, ...], list[tuple[Value, Value]]]:
    """Every way to reach a function, and for each use two numbers whose sum says which way it was."""
    keys = [(use.callers, invoke.attrs(use.op).trace) for use in uses]
    if sum(len(callers.traces) for callers, _ in set(keys)) > MOST_TRACES:
        keys = [(_Callers(), trace) for _, trace in keys]
    traces: list[Trace] = []
    starts = {}
    for callers, trace in dict.fromkeys(keys):
        starts[callers, trace] = constant(len(traces))
        traces += [outer + trace for outer in callers.traces]
    return tuple(traces), [(key[0].selector, starts[key]) for key in keys]


def _retrace(body: Block, old: Trace, start: Trace, callers: _Callers) -> None:
    """Makes the positions in a copy of a subroutine those of other calls. The library's code has its caller's."""
    old_lines, new_lines = lines_of(old), lines_of(start)

    def moved(trace: Trace) -> Trace:
        return *start, *layers_of(trace)[len(layers_of(old)) :], *lines_of(trace)[len(old_lines) :]

    for op in walk(body):
        if new_lines and old_lines and op.location == old_lines[-1]:
            op.location = new_lines[-1]
        if op.primitive is invoke:
            op.attrs = invoke.attrs(op)._replace(trace=moved(invoke.attrs(op).trace))
        elif isinstance(op.attrs, MessageAttrs):
            message = replace(op.attrs.message, calls=moved(op.attrs.message.calls))
            if len(callers.traces) > 1 and op.primitive in (check, send):
                sent = op.operands[op.primitive is check :]
                message = message.from_any_of(callers.traces, sum(words(x.type) for x in sent))
                op.operands.append(callers.selector)
            op.attrs = MessageAttrs(message)
