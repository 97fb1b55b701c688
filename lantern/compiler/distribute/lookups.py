"""Turns the product of a few sparse rows with a tall split table into a lookup of the rows that they name."""

from __future__ import annotations

import functools

from lantern.compiler.analysis.aliases import Aliases
from lantern.compiler.boundary import actions
from lantern.compiler.distribute.moves import refuse_unless
from lantern.compiler.ir.builder import Builder, located
from lantern.compiler.ir.nodes import Block, Op, Program, Value, blocks_of, literal, splice, substitute
from lantern.compiler.ir.types import INT
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.element_loops import for_each
from lantern.compiler.ops.exchanges import take
from lantern.compiler.ops.memory import alloc, load_at, read, write
from lantern.compiler.ops.reductions import reduce
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.sparse import sparse_product
from lantern.compiler.ops.sparse_patterns import listed
from lantern.compiler.ops.tuned import is_absent
from lantern.compiler.ops.views import part_at, spread

_MALFORMED = "the sparse matrix is malformed: a column is out of range"


def look_up_rows(program: Program) -> None:
    aliases, products = Aliases(program), dict[Value, Value]()
    tables = {aliases.of(x) for x, split in program.workers.inputs.items() if split.axis == 0}
    found = [(home, op) for home in blocks_of(program.body) for op in home.ops if op.primitive is sparse_product]
    for block, op in found:
        (pattern,), loaded = sparse_product.parts(op).patterns, op.operands[2].made_by(read)
        is_wide = pattern.format == "csr" and 0 < (literal(pattern.height) or 0) < (literal(pattern.width) or 0)
        if is_wide and is_absent(op.operands[1]) and loaded in block.ops and aliases.of(loaded.operands[0]) in tables:
            if not any(map(aliases.writes, block.ops[block.ops.index(loaded) : block.ops.index(op)])):
                with Builder(Block()) as builder, located(op.location):
                    products[op.result] = _by_lookup(op, loaded.operands[0])
                splice(block, op, builder.block.ops)
    substitute(program.body, products)


def _by_lookup(op: Op, table: Value) -> Value:
    (values, *_), (pattern,), sizes, *_ = sparse_product.parts(op)
    rows, columns = (ew.cast(x, dtype=INT) for x in listed(pattern)[:2])
    are_inside = ew.bitwise_and(ew.greater_equal(columns, 0), ew.less(columns, pattern.width))
    error = functools.partial(actions.formatted_error, ValueError, _MALFORMED)
    refuse_unless(reduce(are_inside, combine=ew.minimum, axes=(0,)), op.location, error)
    terms = take(table, columns)
    terms = ew.multiply(terms, spread(values, shape_of(terms), [0]))
    sums = alloc(*sizes, dtype=terms.dtype, zeroed=True)
    for_each([pattern.size], lambda at: write(part_at(sums, [read(rows, *at)]), load_at(terms, at), add=True), False)
    return read(sums)
