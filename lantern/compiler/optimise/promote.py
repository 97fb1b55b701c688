"""Passes arrays that no longer change through joins as tensors, so that they fuse and their adjoints are values.

The adjoint of a tensor at a join costs as much as the tensor is large. So a class of arrays is promoted only if the
program pays that much anyway, by making the array anew on the way to each join.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from lantern.compiler.analysis.aliases import Aliases, Memory
from lantern.compiler.analysis.buffers import lives_of_buffers
from lantern.compiler.ir.nodes import Effect, Op, Program, Value, blocks_of, walk
from lantern.compiler.ir.types import Array, Tensor, Type, known_size
from lantern.compiler.ops.control import call, define, if_, loop
from lantern.compiler.ops.memory import alloc, new, read
from lantern.compiler.ops.regions import checkpoint, gradient, leaves_of, tangent
from lantern.compiler.ops.tables import get, put
from lantern.compiler.ops.tiny import TINY_ELEMENTS
from lantern.compiler.ops.views import root_of
from lantern.compiler.optimise.joins import JoinRewriter


def promote_arrays(program: Program) -> None:
    arrivals = (x for op in walk(program.body) if op.blocks or op.primitive is call for x in _targets(op))
    if any(isinstance(x.type, Array) for x in arrivals):
        _Promoter(program).rewrite(program.body)


def _targets(op: Op) -> list[Value]:
    is_join = op.primitive in (if_, checkpoint, loop, call, define)
    return op.results + [param for inner in op.blocks for param in inner.params] if is_join else []


class _Promoter(JoinRewriter):
    def __init__(self, program: Program) -> None:
        self.aliases = Aliases(program)
        super().__init__(self.aliases.flows)
        kept = set(map(self.aliases.of, _unfit(program)))
        self.kept = kept | self.changed_later(program) | self.identified_later(program)

    def changed_later(self, program: Program) -> set[Memory]:
        """The writes that fill a new buffer, before it goes anywhere, do not count."""
        lives = lives_of_buffers(program).values()
        early = {op for life in lives for time, op in life.writes if time < life.first_escape}
        writes = (op for op in self.flows.ops if op.primitive.effect is Effect.WRITES and op not in early)
        return set(map(self.aliases.touched_by, writes))

    def identified_later(self, program: Program) -> set[Memory]:
        """Where the address matters of an array that may have come through a join."""
        outside = set(program.body.params)
        for op in self.flows.joins:
            if op.primitive in (gradient, tangent):
                pairs = zip(op.blocks[0].params, leaves_of(op), strict=True)
                outside.update(x for x, leaf in pairs if root_of(leaf) in outside or root_of(leaf).made_by(alloc, new))
        values = [*program.body.outputs, *self.aliases.identified_values()]
        return self.aliases.behind(
            x for x in values if root_of(x) not in outside and not root_of(x).made_by(alloc, new)
        )

    def parts(self, target: Hashable, type: Type) -> list[Type] | None:
        if not isinstance(type, Array) or self.aliases.of(target) in self.kept:
            return None
        return [Tensor(type.dtype, type.shape)]

    def split(self, source: Value, type: Type) -> list[Value]:
        return [read(source)]

    def join(self, parts: list[Value], type: Type) -> Value:
        return new(*parts)


def _unfit(program: Program) -> Iterator[Value]:
    """Arrays that reach a join without having been paid for, live in tables, or have a layout that would be lost."""
    for block in blocks_of(program.body):
        made = {x for op in block.ops if op.primitive in (alloc, new, if_, checkpoint, loop, call) for x in op.results}
        for op in block.ops:
            yield from (x for x in _targets(op) if isinstance(x.type, Array) and not x.type.contiguous)
            if op.primitive in (get, put):
                yield from op.operands[2:] + op.results
        arguments = [x for op in block.ops if op.primitive is call for x in op.operands[1:]]
        for source in arguments + block.outputs:
            if isinstance(source.type, Array) and root_of(source) not in made:
                size = known_size(source.shape)
                if size is None or size > TINY_ELEMENTS:
                    yield source
