"""Gives a vectorised loop a version with plain products, for when the factors that do not change allow it.

In lanes, the chain rule's product takes five instructions. If one factor is finite and not zero, it takes one.
"""

from __future__ import annotations

import math
from functools import reduce

from lantern.compiler.ir.builder import Builder, append, located
from lantern.compiler.ir.nodes import Block, Op, Program, Value, blocks_of, copy_block, defined_in, walk
from lantern.compiler.lower.versioning import choose_version
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import is_in_lanes, loop

MOST_OPERATIONS, MOST_FACTORS, MOST_COPIES = 32, 4, 16


def use_plain_products(program: Program) -> None:
    repeated = {inner for op in walk(program.body) if op.primitive is loop for inner in blocks_of(op.blocks[0])}
    copies = 0
    for block in reversed([block for block in blocks_of(program.body) if block in repeated]):
        ops, block.ops = block.ops, []
        with Builder(block):
            for op in ops:
                if copies < MOST_COPIES and is_in_lanes(op) and (factors := _fixed_factors(op.blocks[0])):
                    with located(op.location):
                        _add_plain_version(op, factors)
                    copies += 1
                else:
                    append(op)


def _fixed_factors(body: Block) -> list[Value]:
    """None, unless they are in most of the products."""
    products, inside = [op for op in body.ops if op.primitive is ew.chain], set(defined_in(body))
    fixed = [x for op in products if (x := next((x for x in op.operands if x not in inside), None))]
    is_worthwhile = len(body.ops) <= MOST_OPERATIONS and 2 * len(fixed) > len(products)
    return list(dict.fromkeys(fixed)) if is_worthwhile and len(set(fixed)) <= MOST_FACTORS else []


def _add_plain_version(op: Op, factors: list[Value]) -> None:
    body = copy_block(op.blocks[0])
    for inner in body.ops:
        if inner.primitive is ew.chain and any(x in factors for x in inner.operands):
            inner.primitive = ew.multiply
    with Builder(Block()) as plain:
        plain.block.outputs = list(loop(op.operands[0], op.operands[1], op.operands[2:], body, loop.attrs(op)))
    tests = [ew.bitwise_and(ew.not_equal(x, 0), ew.less(ew.absolute(x), math.inf)) for x in factors]
    choose_version(reduce(ew.bitwise_and, tests), op, plain.block)
