"""Hands what a block stores in the whole of a new array to its later reads, so `a += b` hides no more than `a + b`."""

from __future__ import annotations

from collections.abc import Callable

from lantern.compiler.analysis.aliases import Aliases
from lantern.compiler.ir.builder import Builder, append, located
from lantern.compiler.ir.nodes import Program, Value, blocks_of, substitute
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.memory import allocates_zeros, index_of, is_addition, new, read, write
from lantern.compiler.ops.views import root_of, with_root


def forward_whole_writes(program: Program, is_chosen: Callable[[Value], bool] = lambda array: True) -> None:
    aliases, found = Aliases(program), dict[Value, Value]()
    for block in list(blocks_of(program.body)):
        contents: dict[Value, Value | None] = {}  # None stands for zeros
        ops, block.ops = block.ops, []
        with Builder(block):
            for op in ops:
                op.operands = [found.get(x, x) for x in op.operands]
                append(op)
                target = op.operands[0] if op.primitive in (read, write) and not index_of(op) else None
                before = contents
                if written := aliases.writes(op):
                    contents = {x: held for x, held in contents.items() if aliases.of(x) not in written}
                with located(op.location):
                    if (op.primitive is new or allocates_zeros(op)) and op.result.rank and is_chosen(op.result):
                        contents[op.result] = op.operands[0] if op.primitive is new else None
                    elif target and op.primitive is write and target in before:
                        so_far = before[target] if is_addition(op) else None
                        contents[target] = ew.add(so_far, op.operands[1]) if so_far else op.operands[1]
                    elif target and op.primitive is read and (held := contents.get(root_of(target))):
                        found[op.result] = with_root(target, held)
    substitute(program.body, found)
