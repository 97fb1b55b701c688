"""Writes the integers that a loop carries as formulas of its index, where it can.

A cursor that moves by the same step each time is then neither saved nor a mystery to the analysis of dependences. A
flag that each iteration sets alike becomes a test of the index. A `while` that only waits for a cursor gets a count.
"""

from __future__ import annotations

from lantern.compiler.analysis.aliases import Aliases
from lantern.compiler.analysis.dependence import Loop
from lantern.compiler.ir.builder import Builder, append, located, named
from lantern.compiler.ir.nodes import (
    ONE,
    TRUE,
    ZERO,
    Block,
    Op,
    Program,
    Value,
    blocks_of,
    insert_before,
    literal,
    replaced,
    substitute,
)
from lantern.compiler.ir.types import BOOL, INT, Tensor
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import FOREVER, UNREACHED_LIMIT, is_counted, is_element_loop, loop
from lantern.compiler.ops.tables import get
from lantern.compiler.optimise.invariants import Preview

# Whether it holds while its first operand is the lesser, and whether it also holds when they are equal.
_ORDERS = {
    ew.less: (True, False),
    ew.less_equal: (True, True),
    ew.greater: (False, False),
    ew.greater_equal: (False, True),
}


def solve_inductions(program: Program) -> bool:
    """Returns whether there were any."""
    solved: dict[Value, Value] = {}
    _hoist_lengths(program, open_loops := _open_loops(program))
    for block in reversed(list(blocks_of(program.body))):  # an inner loop's formula may give an outer one its step
        ops, block.ops = block.ops, []
        with Builder(block):
            for op in ops:
                if op.primitive is loop and not is_element_loop(op):
                    with located(op.location):
                        _solve(op, solved)
                else:
                    append(op)
    substitute(program.body, solved)
    return bool(solved) or open_loops != _open_loops(program)


def _open_loops(program: Program) -> list[tuple[Block, Op]]:
    return [
        (block, op)
        for block in blocks_of(program.body)
        for op in block.ops
        if op.primitive is loop and op.operands[0] is FOREVER
    ]


def _hoist_lengths(program: Program, open_loops: list[tuple[Block, Op]]) -> None:
    """A loop over a list reads its length again each time. One that cannot change it reads it once, ahead."""
    aliases = None
    for home, op in open_loops:
        (body,), ahead = op.blocks, home.ops[: home.ops.index(op)]
        seen = {(*x.operands, x.attrs) for x in ahead if x.primitive is get and x.result.type == Tensor(INT)}
        for length in [x for x in body.ops if x.primitive is get and (*x.operands, x.attrs) in seen]:
            aliases = aliases or Aliases(program)
            if aliases.is_stable(length, aliases.writes(op)):
                body.ops.remove(length)
                insert_before(home, op, [length])


def _solve(op: Op, solved: dict[Value, Value]) -> None:
    (body,) = op.blocks
    integers = [n for n, x in enumerate(body.params) if n and x.type in (Tensor(INT), Tensor(BOOL))]
    if not integers and op.operands[0] is not FOREVER:
        append(op)
        return
    substitute(body, solved)
    op.operands = replaced(op.operands, solved)
    analysed = Loop(op)
    preview, starts = Preview(analysed), dict(zip(body.params[1:], op.operands[2:], strict=True))
    settled = {n: preview(body.outputs[n]) for n in integers if _is_fixed(body.outputs[n], analysed, preview)}
    steps = {n: step for n in integers if (step := _step(body.outputs[n], body.params[n], analysed, preview))}
    if op.operands[0] is FOREVER:
        cursors = {body.outputs[n]: (starts[body.params[n]], steps[n]) for n in steps}
        following = (x.result for x in body.ops if x.primitive is ew.add and x.operands == [body.params[0], ONE])
        _count_iterations(op, cursors | dict.fromkeys(following, (ZERO, ONE)), analysed, preview)

    def after(count: Value, n: int) -> Value:
        start = starts[body.params[n]]
        if n in steps:
            return named(ew.add(start, ew.multiply(count, steps[n])), body.params[n].name)
        return ew.select(ew.equal(count, 0), start, settled[n])

    append(op)
    count = ew.maximum(op.operands[0], 0) if is_counted(op) else op.results[0]
    solved.update({op.results[n]: after(count, n) for n in settled | steps})
    with Builder(Block()) as opening:
        solved.update({body.params[n]: after(body.params[0], n) for n in settled | steps})
    body.ops[:0] = opening.block.ops


def _is_fixed(value: Value, analysed: Loop, preview: Preview) -> bool:
    return value not in analysed.varying and preview.is_safe(value)


def _step(value: Value, param: Value, analysed: Loop, preview: Preview) -> Value | None:
    """What is added to the parameter to make the value, if that is the same in every iteration."""
    if param.dtype != INT:
        return None
    terms = []
    while value is not param:
        if (op := value.made_by(ew.add, ew.subtract)) is None:
            return None
        value, other = (
            op.operands[::-1] if op.primitive is ew.add and op.operands[1] in analysed.varying else op.operands
        )
        if not _is_fixed(other, analysed, preview):
            return None
        terms.append((op.primitive, other))
    step = ZERO
    for primitive, other in terms:
        step = (ew.add if primitive is ew.add else ew.subtract)(step, preview(other))
    return step


def _count_iterations(op: Op, cursors: dict[Value, tuple[Value, Value]], analysed: Loop, preview: Preview) -> None:
    """`cursors` gives the start and the step of each, by the value that it has when an iteration ends."""
    test = op.blocks[0].outputs[0].made_by(*_ORDERS)
    if test is None:
        return
    rises, is_inclusive = _ORDERS[test.primitive]  # type: ignore[index]
    cursor, bound = test.operands
    if cursor not in cursors:
        cursor, bound, rises = bound, cursor, not rises
    if cursor not in cursors or not _is_fixed(bound, analysed, preview):
        return
    start, step = cursors[cursor]
    if (speed := (literal(step) or 0) * (1 if rises else -1)) <= 0:
        return
    far, near = (preview(bound), start) if rises else (start, preview(bound))
    gap = ew.minimum(ew.maximum(ew.subtract(far, near), 0), UNREACHED_LIMIT)
    gap = ew.select(ew.subtract_overflows(far, near), ew.select(ew.less(far, near), ZERO, UNREACHED_LIMIT), gap)
    count = ew.maximum(ew.add(ew.floor_divide(ew.subtract(gap, int(not is_inclusive)), speed), 1), ONE)
    op.operands[:2] = ew.select(op.operands[1], count, ZERO), TRUE
    op.blocks[0].outputs[0] = TRUE
