"""Which numbers may be a magnitude: an absolute value or a root that has since only been scaled, chosen or moved."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator

from lantern.compiler.analysis.aliases import Aliases, Memory
from lantern.compiler.ir.nodes import Effect, Op, Program, Value, literal
from lantern.compiler.ir.types import Array, Table, has_adjoint
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import call, define, if_, loop
from lantern.compiler.ops.memory import alloc, is_addition, new, read, write
from lantern.compiler.ops.reductions import reduce
from lantern.compiler.ops.regions import checkpoint, gradient, tangent
from lantern.compiler.ops.tables import get, put
from lantern.compiler.ops.views import reshape, view

JOINS = (if_, checkpoint, loop, call, define)
EXTREMES = (ew.maximum, ew.minimum)
MOVES = (view, reshape, read)  # each element of the result is one of the first operand


def is_magnitude(op: Op) -> bool:
    is_root = op.primitive is ew.power and 0 < (literal(op.operands[1]) or 0) < 1
    return (is_root or op.primitive in (ew.sqrt, ew.absolute, ew.hypot)) and has_adjoint(op.result.type)


def reads_memory(op: Op) -> bool:
    return op.primitive in (read, get) and isinstance(op.operands[0].type, Array | Table)


def stored_by(op: Op) -> Value:
    return op.operands[-1] if op.primitive in (new, put) else op.operands[1]


class Magnitudes:
    """They are followed through memory only if it is private: made by the program, and filled by plain stores."""

    def __init__(self, program: Program) -> None:
        self.aliases = Aliases(program)
        self.stores: dict[Memory, list[Op]] = defaultdict(list)
        self._not_private = set(self._memory_that_is_not_private(program))
        targets: dict[Hashable, list[Hashable]] = defaultdict(list)
        for op in self.aliases.flows.ops:
            if op.primitive in (new, write, put):
                self.stores[self.memory_of(op)].append(op)
            for source, target in self._steps(op):
                targets[source].append(target)
        pending: list[Hashable] = [op.result for op in self.aliases.flows.ops if is_magnitude(op)]
        self._reached = set(pending)
        while pending:
            further = set(targets[pending.pop()]) - self._reached
            self._reached |= further
            pending += further

    def __contains__(self, value: Value) -> bool:
        return value in self._reached and has_adjoint(value.type)

    def memory_of(self, op: Op) -> Memory:
        return self.aliases.of(op.result) if op.primitive is new else self.aliases.touched_by(op)

    def _steps(self, op: Op) -> Iterator[tuple[Hashable, Hashable]]:
        if op.primitive in JOINS:
            yield from self.aliases.flows.edges(op)
        elif op.primitive in (new, write, put):
            if has_adjoint(stored_by(op).type) and self.memory_of(op) not in self._not_private:
                yield stored_by(op), self.memory_of(op)
        elif len(op.results) == 1 and has_adjoint(op.result.type):
            sources = [self.memory_of(op)] if reads_memory(op) else _kept_by(op)
            yield from ((source, op.result) for source in sources)

    def _memory_that_is_not_private(self, program: Program) -> Iterator[Memory]:
        aliases, lent = self.aliases, [*program.body.outputs]
        yield from aliases.behind(program.body.params)
        for op in aliases.flows.ops:
            if op.primitive.effect is Effect.ORDERED:
                lent += op.operands
            if op.primitive in (gradient, tangent):
                yield from aliases.behind(op.blocks[0].params)
            if op.primitive.effect is Effect.WRITES and (op.primitive not in (write, put) or is_addition(op)):
                yield aliases.touched_by(op)
            if op.primitive not in (alloc, new, get, view, reshape, *JOINS):
                yield from (aliases.of(x) for x in op.results if isinstance(x.type, Array))
        yield from aliases.behind(x for x in lent if isinstance(x.type, Table))  # others know their layout


def _kept_by(op: Op) -> list[Value]:
    """The operands whose kink at zero is also the result's."""
    if op.primitive in (ew.multiply, ew.select, *EXTREMES):
        return op.operands
    is_extreme = op.primitive is reduce and reduce.attrs(op).combine in EXTREMES
    return op.operands[:1] if is_extreme or op.primitive in (ew.divide, ew.negative, ew.cast, *MOVES) else []
