"""Hands what a block stores in the whole of a new array to its later reads, so `a += b` hides no more than `a + b`."""

from __future__ import annotations

from lantern.compiler.analysis.aliases import Aliases
from lantern.compiler.ir.builder import Builder, append, located
from lantern.compiler.ir.nodes import Program, Value, blocks_of, substitute
from lantern.compiler.ops.memory import index_of, is_addition, new, read, write
from lantern.compiler.ops.views import root_of, with_root


def forward_whole_writes(program: Program) -> None:
    aliases, found = Aliases(program), dict[Value, Value]()
    for block in list(blocks_of(program.body)):
        contents: dict[Value, Value] = {}
        ops, block.ops = block.ops, []
        with Builder(block):
            for op in ops:
                append(op)
                target = op.operands[0] if op.primitive in (read, write) and not index_of(op) else None
                is_stored = op.primitive is write and target in contents and not is_addition(op)
                if written := aliases.writes(op):
                    contents = {x: held for x, held in contents.items() if aliases.of(x) not in written}
                if op.primitive is new and op.result.rank:
                    contents[op.result] = found.get(op.operands[0], op.operands[0])
                elif target and is_stored:
                    contents[target] = found.get(op.operands[1], op.operands[1])
                elif target and op.primitive is read and root_of(target) in contents:
                    with located(op.location):
                        found[op.result] = with_root(target, contents[root_of(target)])
    substitute(program.body, found)
