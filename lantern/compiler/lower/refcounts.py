"""Inserts reference counts, so that memory is reused as soon as its last user is done.

A block owns the references that its operations make, and a loop's body owns its parameters. Views, parameters of
functions, and what is read from a field that never changes are borrowed and cost nothing. Outputs, and the initial
values of loops, pass ownership on.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import pairwise

from lantern.compiler.analysis.aliases import Aliases
from lantern.compiler.analysis.lifetimes import last_uses
from lantern.compiler.ir.builder import Builder, append
from lantern.compiler.ir.nodes import Block, Constant, Op, Program, Value, blocks_of, uses_in
from lantern.compiler.ir.types import has_count
from lantern.compiler.ops.control import loop
from lantern.compiler.ops.device import launch
from lantern.compiler.ops.ownership import is_in_frame, release, retain
from lantern.compiler.ops.tables import get, put
from lantern.compiler.ops.views import root_of


def count_references(program: Program) -> None:
    aliases, glances = Aliases(program), _glances(program)

    def borrows(op: Op) -> bool:
        if op.primitive is get:
            return has_count(op.result.type) and (op in glances or aliases.is_stable(op, aliases.written))
        return op.primitive.borrows

    def rewrite(block: Block, owned_params: list[Value]) -> None:
        ops, last = block.ops, last_uses(block, borrows)
        made = dict.fromkeys(owned_params, -1)
        for position, op in enumerate(ops):
            if not borrows(op) and not is_in_frame(op):
                made.update(dict.fromkeys(op.results, position))
        owned = {value: position for value, position in made.items() if has_count(value.type)}
        shared = [x for x in block.outputs if _is_counted(x) and owned.pop(root_of(x), None) is None]
        dying = defaultdict(list)
        for value, position in owned.items():
            dying[last.get(value, position)].append(value)
        block.ops = []
        with Builder(block):
            for value in dying[-1]:
                release(value)
            for position, op in enumerate(ops):
                for inner in op.blocks if op.primitive is not launch else ():  # a kernel owns nothing
                    rewrite(inner, inner.params if op.primitive is loop else [])
                for value in filter(_is_counted, op.operands) if op.primitive is loop else ():
                    retain(value)
                append(op)
                if op.primitive is get and _is_counted(op.result) and not borrows(op):
                    retain(op.result)
                for value in dying[position]:
                    release(value)
            for value in shared:
                retain(value)
            for value in dying[len(ops)]:
                release(value)

    rewrite(program.body, [])


def _glances(program: Program) -> set[Op]:
    """Those that fetch a list's rows only for the next operation, which moves a number in or out."""
    uses = Counter(uses_in(program.body))
    return {
        op
        for block in blocks_of(program.body)
        for op, user in pairwise(block.ops)
        if op.primitive is get and user.primitive in (get, put) and uses[op.result] == 1
        if user.operands[0] is op.result and not any(has_count(x.type) for x in user.operands[1:] + user.results)
    }


def _is_counted(value: Value) -> bool:
    return has_count(value.type) and not isinstance(value, Constant)
