"""Divides a program into the sections that `profile` times.

Reading the clock costs as much as dozens of additions, and would keep a loop out of vector lanes. So an innermost loop
is one section, as is each stretch of scalar code, and its lines share its time by the cost of their operations.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable

from lantern.compiler.ir.builder import Builder, append
from lantern.compiler.ir.nodes import Block, Op, Program, constant, literal, walk
from lantern.compiler.lower.work import UNKNOWN_COUNT
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import call, define, if_, is_element_loop, loop
from lantern.compiler.ops.element_loops import split
from lantern.compiler.ops.host import lap, send
from lantern.compiler.ops.memory import alloc
from lantern.compiler.ops.products import gemm, matvec
from lantern.compiler.ops.regions import parallel
from lantern.compiler.ops.tuned import run_kernel
from lantern.errors import Location

Section = dict[Location, float]  # the cost of each line's operations
NO_SECTION, ALLOCATION_COST = -1, 30
_OPAQUE = (gemm, matvec, run_kernel, send)
_SLOW = (*_OPAQUE, loop, split, parallel, call, define)


def place_laps(program: Program, sections: list[Section]) -> None:
    """Each section is added to the list, and its laps give its position there."""
    _divide(program.body, sections)
    with Builder(program.body):
        lap(constant(NO_SECTION))


def _divide(block: Block, sections: list[Section]) -> None:
    def begin(ops: Iterable[Op]) -> None:
        sections.append(costs := defaultdict[Location, float](float))
        _add_costs(ops, 1, costs)
        lap(constant(len(sections) - 1))

    ops, block.ops = block.ops, []
    with Builder(block):
        for is_slow, group in itertools.groupby(ops, _is_slow):
            if not is_slow:
                begin(stretch := list(group))
                block.ops += stretch
                continue
            for op in group:
                if _is_one_section(op):
                    begin([op])
                else:
                    for inner in op.blocks:
                        _divide(inner, sections)
                append(op)


def _is_slow(op: Op) -> bool:
    return any(each.primitive in _SLOW for each in walk(Block(ops=[op])))


def _is_one_section(op: Op) -> bool:
    if op.primitive is not loop:
        return op.primitive in (*_OPAQUE, split)
    inner = (each for each in walk(op.blocks[0]) if each.primitive in _SLOW)
    return all(is_element_loop(op) and is_element_loop(each) for each in inner)


def _add_costs(ops: Iterable[Op], times: float, costs: Section) -> None:
    for op in ops:
        cost = op.primitive.cost if isinstance(op.primitive, ew.Elementwise) else 1
        costs[op.location] += times * (ALLOCATION_COST if op.primitive is alloc else cost)
        repeats = (literal(op.operands[0]) or UNKNOWN_COUNT) if is_element_loop(op) else UNKNOWN_COUNT
        for block in op.blocks:
            _add_costs(block.ops, times * (0.5 if op.primitive is if_ else repeats), costs)
