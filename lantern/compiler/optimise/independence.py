"""Makes sure that the iterations of a parallel loop cannot meet in memory."""

from __future__ import annotations

import itertools

from lantern.compiler.analysis.dependence import Dependences, Loop
from lantern.compiler.ir.nodes import Program, free_values, walk
from lantern.compiler.ops.host import message_of, send
from lantern.compiler.ops.regions import parallel


def refuse_dependent_iterations(program: Program) -> None:
    """In shared memory that is written, even reads must keep apart, since their adjoints are writes."""
    loops = [Loop(op) for op in walk(program.body) if op.primitive is parallel]
    if not loops:
        return
    dependences = Dependences(program)
    for loop in loops:
        error = parallel.attrs(loop.op).dependence_error
        assert error is not None
        blocks = loop.op.blocks[0], dependences.callees(loop)
        shared = dependences.aliases.behind(value for block in blocks for value in free_values(block))
        written = shared & dependences.aliases.writes(loop.op)
        accesses = [(x, ops[0]) for x, ops in dependences.accesses_in(loop).items() if x.memory in written]
        as_writes = {access._replace(writes=True, overwrites=True): op for access, op in accesses}
        for _, later in dependences.carried(loop, as_writes):
            raise error(as_writes[later].location)
        for op in itertools.chain(*map(walk, blocks)):
            if op.primitive is send and not message_of(op).is_pure:
                raise error(op.location)
