"""Keeps the long sums of a float32 adjoint from drifting on a GPU.

The CPU now and then moves a total aside, which threads that add at once cannot do. Here the terms go to a float64 twin.
"""

from __future__ import annotations

from lantern.compiler.ir.builder import Builder, located, named
from lantern.compiler.ir.nodes import Block, Program, insert_before, splice
from lantern.compiler.ir.types import FLOAT
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.memory import alloc, read, write
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.views import with_root
from lantern.compiler.optimise.long_sums import long_sums_in


def widen_long_sums(program: Program) -> None:
    for made, end, additions, homes in long_sums_in(program):
        array = made.result
        with Builder(Block()) as opening, located(made.location):
            wide = named(alloc(*shape_of(array), dtype=FLOAT, zeroed=True), f"{array.name}_wide")
        splice(homes[made], made, [made, *opening.block.ops])
        for addition in additions:
            target, terms, *index = addition.operands
            with Builder(Block()) as adding, located(addition.location):
                write(with_root(target, wide), ew.cast(terms, dtype=FLOAT), *index, add=True)
            splice(homes[addition], addition, adding.block.ops)
        with Builder(Block()) as closing, located(made.location):
            write(array, ew.cast(read(wide), dtype=array.dtype), add=True)
        insert_before(homes[made], end, closing.block.ops)
