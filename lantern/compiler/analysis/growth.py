"""The stretch of an array's life in which it is only added to. Additions commute, so a pass may hold some back."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from lantern.compiler.analysis.aliases import Aliases
from lantern.compiler.ir.nodes import Block, Op, Program, Value, blocks_of, walk
from lantern.compiler.ops.control import call, define, loop
from lantern.compiler.ops.memory import is_addition, write
from lantern.compiler.ops.regions import parallel
from lantern.compiler.ops.sizes import dim
from lantern.compiler.ops.views import reshape, root_of, view


class Growth(NamedTuple):
    repeated: dict[Op, list[Op]]  # the additions that may run many times, each with the operations around it
    addition_count: int  # of those and the others
    end: Op | None  # the first operation of the array's own block that may look at it


class Growths:
    def __init__(self, program: Program) -> None:
        self.aliases = Aliases(program)
        self.homes = {op: block for block in blocks_of(program.body) for op in block.ops}
        self._owners = {block: op for op in self.homes for block in op.blocks}
        self._positions = {op: n for block in blocks_of(program.body) for n, op in enumerate(block.ops)}
        self._users: dict[Value, list[Op | Block]] = defaultdict(list)
        for block in blocks_of(program.body):
            for value in block.outputs:
                self._users[root_of(value)].append(block)
            for op in block.ops:
                for value in op.operands if op.primitive not in (view, reshape, dim) else ():
                    self._users[root_of(value)].append(op)

    def of(self, made: Op) -> Growth:
        home, root = self.homes[made], made.result
        paths = {user: self._path(user, home) for user in self._users[root]}
        starts = {user: self._positions[path[-1]] if path else len(home.ops) for user, path in paths.items()}
        # Anything else may look at the array, now or through a reference that it keeps.
        others = [user for user in paths if not (isinstance(user, Op) and _is_term(user))]
        end = min([starts[user] for user in others], default=len(home.ops))
        additions = [user for user in paths if isinstance(user, Op) and is_addition(user) and starts[user] < end]
        later, memory, repeated = Block([], home.ops[end:]), self.aliases.of(root), {}
        for addition in additions:
            around = {op.primitive for op in paths[addition][1:]}
            if around & {loop, define} and parallel not in around:
                calls = (op for op in walk(later) if op.primitive is call) if define in around else ()
                if not any(memory in self.aliases.writes(op) for op in calls):
                    repeated[addition] = paths[addition][1:]
        return Growth(repeated, len(additions), later.ops[0] if later.ops else None)

    def _path(self, user: Op | Block, home: Block) -> list[Op]:
        """From the user outwards, as far as the operation of that block which holds it."""
        ops, block = ([user], self.homes[user]) if isinstance(user, Op) else ([], user)
        while block is not home:
            ops.append(self._owners[block])
            block = self.homes[ops[-1]]
        return ops


def _is_term(op: Op) -> bool:
    return is_addition(op) or (op.primitive is write and write.attrs(op).begins_sum)
