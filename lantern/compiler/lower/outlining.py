"""Makes functions of the loops of a long program, and one function of all the loops that are alike.

A C++ compiler takes time that grows faster than the size of a function, so this keeps it linear in the program. What is
left of a long function only calls, allocates and frees, and is marked to be optimised lightly.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from lantern.compiler.ir.nodes import (
    Block,
    Constant,
    Op,
    Program,
    Value,
    blocks_of,
    free_values,
    fresh_like,
    substitute,
    types_of,
    uses_in,
    walk,
)
from lantern.compiler.ir.types import Function, has_adjoint
from lantern.compiler.lower.polls import work_of
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import (
    FunctionAttrs,
    FunctionKind,
    call,
    define,
    if_,
    is_element_loop,
    is_outlined_loop,
    is_subroutine,
    loop,
)
from lantern.compiler.ops.element_loops import split
from lantern.compiler.ops.products import gemm, matvec
from lantern.compiler.ops.regions import parallel
from lantern.compiler.ops.tuned import run_kernel

MOST_STEPS_INLINE = 48  # loops, calls and products in one function
MANY_LARGE_LOOPS = 8  # beside so many, the small ones do not matter either
LEAST_WORK = 1 << 14  # in additions
MOST_ARITHMETIC_A_STEP = 8  # with more scalar arithmetic than this, a function is optimised fully all the same
_STEPS = (loop, split, call, gemm, matvec, run_kernel)
_INDIFFERENT_TO_CONSTANTS = (ew.add, ew.subtract, ew.multiply, ew.select)


@dataclass
class _Loop:
    op: Op
    inputs: list[Value]
    results: list[Value]  # those that are used
    constants: list[tuple[Op, int]]  # the operands in which it may differ from the loops that are like it


def outline_loops(program: Program) -> None:
    bodies = [program.body, *(op.blocks[0] for op in walk(program.body) if op.primitive in (define, parallel))]
    if sum(map(_steps_in, bodies)) <= MOST_STEPS_INLINE:
        return
    alike: dict[Hashable, list[_Loop]] = defaultdict(list)
    used = set(uses_in(program.body))
    for body in bodies:
        loops = [op for op in _own_ops(body) if op.primitive in (loop, split) and not _stays(op)]
        large = list(filter(_is_large, loops))
        for op in loops if _steps_in(body) > MOST_STEPS_INLINE or len(large) >= MANY_LARGE_LOOPS else large:
            key, found = _described(op, used)
            alike[key].append(found)
    program.body.ops[:0] = map(_share, alike.values())


def is_glue(body: Block) -> bool:
    """Whether nearly all of a function's time is spent in what it calls."""
    ops, steps = list(_own_ops(body)), _steps_in(body)
    outlined = sum(op.primitive is call and _is_outlined(op.operands[0]) for op in ops)
    if any(op.primitive is loop and not _stays(op) for op in ops):
        return False
    if steps <= MOST_STEPS_INLINE and outlined < MANY_LARGE_LOOPS:
        return False
    arithmetic = sum(isinstance(op.primitive, ew.Elementwise) and has_adjoint(op.result.type) for op in ops)
    return arithmetic <= MOST_ARITHMETIC_A_STEP * steps


def closed_functions(program: Program) -> set[Op]:
    """The subroutines and outlined loops that use nothing from outside but one another, and are only called."""
    passed = {
        x for op in walk(program.body) for x in op.operands[op.primitive is call :] if isinstance(x.type, Function)
    }
    found: set[Op] = set()
    for op in walk(program.body):
        if is_subroutine(op) or is_outlined_loop(op):
            if op.result not in passed and all(x.op in found for x in free_values(op.blocks[0])):
                found.add(op)
    return found


def _is_outlined(function: Value) -> bool:
    return function.op is not None and is_outlined_loop(function.op)


def _own_ops(block: Block) -> Iterator[Op]:
    for op in block.ops:
        yield op
        for inner in op.blocks if _stays(op) else ():
            yield from _own_ops(inner)


def _steps_in(block: Block) -> int:
    return sum(op.primitive in _STEPS for op in _own_ops(block))


def _is_large(op: Op) -> bool:
    """Whether it is known to take so long that a call costs nothing."""
    return op.primitive is split or (is_element_loop(op) and LEAST_WORK <= work_of(op) < math.inf)


def _stays(op: Op) -> bool:
    """Whether it stays around its steps: a branch, or a loop that holds calls or tasks or is long itself."""
    if op.primitive is not loop or is_element_loop(op):
        return op.primitive is if_
    inside = [inner.primitive for inner in walk(op.blocks[0])]
    return not {call, define, parallel}.isdisjoint(inside) or sum(map(_STEPS.__contains__, inside)) > MOST_STEPS_INLINE


def _described(op: Op, used: set[Value]) -> tuple[Hashable, _Loop]:
    """Loops with one description differ only in their inputs, their names and some float constants."""
    whole = Block(ops=[op])
    found = _Loop(op, free_values(whole), [x for x in op.results if x in used], [])
    numbers = {x: n for n, x in enumerate(found.inputs)}
    parts: list[Hashable] = [types_of(found.inputs), tuple(x in used for x in op.results)]

    def number(x: Value) -> Hashable:
        return x if isinstance(x, Constant) else numbers.setdefault(x, len(numbers))

    for block in blocks_of(whole):
        parts.append(tuple((number(x), x.type) for x in block.params))
        for inner in block.ops:
            parts += [inner.primitive, inner.attrs, types_of(inner.results)]
            for position, x in enumerate(inner.operands):
                if inner.primitive in _INDIFFERENT_TO_CONSTANTS and isinstance(x, Constant) and has_adjoint(x.type):
                    found.constants.append((inner, position))
                    parts.append(x.type)
                else:
                    parts.append(number(x))
            parts.append(tuple(map(number, inner.results)))
        parts.append(tuple(map(number, block.outputs)))
    return tuple(parts), found


def _share(loops: list[_Loop]) -> Op:
    """The first loop becomes the body of a function, and each becomes a call of it."""
    first = loops[0]
    constants = [[op.operands[position] for op, position in each.constants] for each in loops]
    varying = [n for n, column in enumerate(zip(*constants, strict=True)) if len(set(column)) > 1]
    inside = Op(first.op.primitive, first.op.operands, first.op.attrs, first.op.blocks, first.op.location)
    outputs = [y for x in first.op.results if (y := inside.add_result(x.type, x.name)) and x in first.results]
    body = Block(fresh_like(first.inputs), [inside], outputs)
    substitute(body, dict(zip(first.inputs, body.params, strict=True)))
    for op, position in (first.constants[n] for n in varying):
        body.params.append(Value(op.operands[position].type))
        op.operands[position] = body.params[-1]
    function = define.declare("loop", body, types_of(outputs), FunctionAttrs(FunctionKind.OUTLINED_LOOP))
    function.location = inside.location
    for each, own in zip(loops, constants, strict=True):
        op = each.op
        op.primitive, op.operands = call, [function.result, *each.inputs, *(own[n] for n in varying)]
        op.attrs, op.blocks, op.results = None, [], each.results
    return function
