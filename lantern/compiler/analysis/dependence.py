"""Which elements of memory operations touch, and whether, and how many iterations apart, two accesses can meet.

It holds for whole arrays as for elements, so before lowering as after. Only memory is its subject: the values that a
loop carries, its checks and its messages are left to the caller.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

from lantern.compiler.analysis.aliases import Aliases, Memory
from lantern.compiler.analysis.integers import Integers, Linear
from lantern.compiler.ir.nodes import Block, Effect, Op, Program, Value, literal, walk
from lantern.compiler.ir.types import Array, Table
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import call, define
from lantern.compiler.ops.memory import alloc, is_addition, new, read, write
from lantern.compiler.ops.regions import parallel
from lantern.compiler.ops.views import reshape, view, window_of

Position = tuple[Linear | None, ...]  # None along an axis where it may be anywhere


class Access(NamedTuple):
    memory: Memory
    subscripts: tuple[tuple[Value, Position], ...]  # where it is in its array, and in each that this is a view of
    writes: bool = False
    overwrites: bool = False  # and does not add

    @property
    def base(self) -> Value:
        return next(array for array, _ in self.subscripts if not array.made_by(view))

    @property
    def position(self) -> tuple[Linear, ...] | None:
        """In the base, if it is of one element, and no other position there names that element."""
        array, position = next(each for each in self.subscripts if not each[0].made_by(view))
        known = tuple(index for index in position if index is not None)
        return known if _is_contiguous(array) and len(known) == len(position) else None


class Distances(NamedTuple):
    """Bounds on how many iterations after one access another can touch the same element."""

    least: float
    most: float

    @property
    def is_never(self) -> bool:
        return self.least > self.most

    @property
    def is_carried(self) -> bool:
        """Whether they may meet in different iterations."""
        return self.least <= self.most and (self.least, self.most) != (0, 0)


NEVER, SAME_ITERATION, ANY = Distances(1, 0), Distances(0, 0), Distances(-math.inf, math.inf)


class Loop:
    """A `loop` or a `parallel`, with the values in it that may change from one iteration to the next."""

    def __init__(self, op: Op) -> None:
        self.op, self.index, self.varying = op, op.blocks[0].params[0], set(op.blocks[0].params)
        for inner in walk(op.blocks[0]):
            if inner.primitive.effect is not Effect.NONE or not self.varying.isdisjoint(inner.operands):
                self.varying.update(inner.results, *(block.params for block in inner.blocks))

    def varying_part(self, form: Linear) -> Linear:
        return Linear(frozenset(term for term in form.terms if term[0] in self.varying))

    def owns(self, access: Access) -> bool:
        """Whether each iteration makes the buffer anew."""
        return any(array in self.varying and array.made_by(alloc, new) for array, _ in access.subscripts)


class Dependences:
    def __init__(self, program: Program, aliases: Aliases | None = None) -> None:
        self.aliases, self.integers = aliases or Aliases(program), Integers(program)
        self.order = {
            value: position
            for position, op in enumerate(self.aliases.flows.ops)
            for value in (*op.results, *(x for block in op.blocks for x in block.params))
        }

    def accesses(self, op: Op) -> list[Access]:
        """Those of the operation itself, and not of its regions."""
        if op.primitive.effect not in (Effect.READS, Effect.WRITES):
            return []
        (target, *rest), writes = op.operands, op.primitive.effect is Effect.WRITES
        if isinstance(target.type, Table):
            return [Access(self.aliases.touched_by(op), ((target, (None,)),), writes)]
        if not isinstance(target.type, Array):
            return []
        index = rest[writes:] if op.primitive in (read, write) else []
        overwrites = op.primitive is write and not is_addition(op)
        first = self.access(target, index)._replace(writes=writes, overwrites=overwrites)
        return [first, *(self.access(x) for x in rest if isinstance(x.type, Array))]

    def access(self, array: Value, index: Sequence[Value] = ()) -> Access:
        """A read of one element, or of the whole array."""
        position = tuple(map(self.integers.form, index)) or (None,) * array.rank
        return Access(self.aliases.of(array), tuple(self._subscripts(array, position)))

    def _subscripts(self, array: Value, position: Position) -> Iterator[tuple[Value, Position]]:
        while op := array.made_by(view, reshape):
            base = op.operands[0]
            outer: list[Linear | None] = [None] * base.rank
            window = window_of(op) if op.primitive is view else None
            if window:
                outer = list(map(self.integers.form, window.starts))
                for axis, along, step in window.walks:
                    start, count, size = outer[along], position[axis], literal(step)
                    outer[along] = None if start is None or count is None or size is None else start + count * size
            # With constant steps the base says as much, and also shows whether the view repeats elements.
            if not window or array.layout.contiguous or any(literal(each.step) is None for each in window.walks):
                yield array, position
            array, position = base, tuple(outer)
        yield array, position

    def may_share(self, a: Access, b: Access) -> bool:
        """Whether their buffers may be the same. A new buffer is none of those that were there before it."""
        if a.memory != b.memory or not (a.subscripts and b.subscripts):
            return a.memory == b.memory
        earlier, later = sorted([a.subscripts[-1][0], b.subscripts[-1][0]], key=lambda x: self.order.get(x, -1))
        return earlier is later or not later.made_by(alloc)

    def may_meet(self, a: Access, b: Access) -> bool:
        """For accesses in the same iteration of any loop that holds both."""
        gaps = (x - y for x, y in _common_axes(a, b))
        return self.may_share(a, b) and not any(self.integers.least(d) > 0 or self.integers.most(d) < 0 for d in gaps)

    def distances(self, a: Access, first: Loop, b: Access, second: Loop) -> Distances:
        """Of `b` in the second loop after `a` in the first, which may be the same loop."""
        if not self.may_share(a, b):
            return NEVER
        found = SAME_ITERATION if first is second and (first.owns(a) or first.owns(b)) else ANY
        for x, y in _common_axes(a, b, first.varying):
            if found.is_carried:
                least, most = self._along_axis(x, first, y, second)
                found = Distances(max(found.least, least), min(found.most, most))
        return found

    def _along_axis(self, x: Linear, first: Loop, y: Linear, second: Loop) -> Distances:
        """If `x = step * i + p` and `y = step * j + q`, they are equal only when `step * (j - i) = p - q`."""
        least, most = self.integers.least, self.integers.most
        if x == y and first.op.primitive is parallel and len(terms := first.varying_part(x).terms) == 1:
            if all(_is_own_index(value) for value, _ in terms):
                return SAME_ITERATION
        if most(x) < least(y) or most(y) < least(x):
            return NEVER
        is_one_fixed = not (first.varying_part(x).terms and second.varying_part(y).terms)
        if is_one_fixed and (least(x - y) > 0 or most(x - y) < 0):
            return NEVER
        step = x.factor(first.index) if x.factor(first.index) == y.factor(second.index) else 0
        p, q = (x.without(first.index), y.without(second.index)) if step else (x, y)
        in_p, in_q = first.varying_part(p), second.varying_part(q)  # these do not cancel, even if they look alike
        fixed = (p - in_p) - (q - in_q)
        low, high = least(fixed) + least(in_p) - most(in_q), most(fixed) + most(in_p) - least(in_q)
        if not step:
            return ANY if low <= 0 <= high else NEVER
        low, high = (low, high) if step > 0 else (high, low)
        return Distances(-(-low // step), high // step)

    def callees(self, loop: Loop) -> Block:
        """The definitions of the functions from outside that the loop may call, directly or not."""
        flows, found, called = self.aliases.flows, Block(), set[object]()
        pending = [loop.op]
        while pending:
            calls = {flows.functions.find(op.operands[0]) for op in walk(Block([], pending)) if op.primitive is call}
            further, called = calls - called, called | calls
            outside = (op for op in flows.ops if op.primitive is define and op.result not in loop.varying)
            pending = [op for op in outside if flows.functions.find(op.result) in further] if further else []
            found.ops += pending
        return found

    def accesses_in(self, loop: Loop) -> dict[Access, list[Op]]:
        """Each distinct access, in order, with the operations that make it. A callee's may be anywhere."""
        found: dict[Access, list[Op]] = defaultdict(list)
        for block in loop.op.blocks[0], self.callees(loop):
            for op in walk(block):
                for access in self.accesses(op):
                    found[access if block in loop.op.blocks else access._replace(subscripts=())].append(op)
        return found

    def carried(self, loop: Loop, accesses: Iterable[Access]) -> Iterator[tuple[Access, Access]]:
        """The pairs that may meet in different iterations, where one writes. An access may be paired with itself."""
        earlier: dict[Memory, list[Access]] = defaultdict(list)
        for b in accesses:
            earlier[b.memory].append(b)
            for a in earlier[b.memory]:
                if (a.writes or b.writes) and self.distances(a, loop, b, loop).is_carried:
                    yield a, b

    def divided(self, loop: Loop) -> set[Memory]:
        """The memory in which each iteration keeps to its own elements, so that it may also add to their adjoints."""
        by_memory: dict[Memory, list[Access]] = defaultdict(list)
        for access in self.accesses_in(loop):
            by_memory[access.memory].append(access._replace(writes=True, overwrites=False))
        return {memory for memory, additions in by_memory.items() if not any(self.carried(loop, additions))}


def _is_contiguous(x: Value) -> bool:
    return isinstance(x.type, Array) and x.type.contiguous


def _common_axes(a: Access, b: Access, varying: Container[Value] = ()) -> Iterator[tuple[Linear, Linear]]:
    """The pairs of indices that must be equal if the two touch one element.

    That needs an array whose elements are distinct. One that repeats them is read-only, and its adjoint is only added
    to, so any array that is overwritten will do.
    """
    for array, ours in a.subscripts:
        for other, theirs in b.subscripts:
            if array is other and array not in varying and (a.overwrites or b.overwrites or _is_contiguous(array)):
                yield from ((x, y) for x, y in zip(ours, theirs, strict=True) if x is not None and y is not None)


def _is_own_index(index: Value) -> bool:
    """Whether it differs in each iteration of a `prange`. It is then never negative, so it does not wrap."""
    if op := index.made_by(ew.select):
        test = op.operands[0].made_by(ew.less)
        wraps = test is not None and test.operands[0] is op.operands[2] and literal(test.operands[1]) == 0
        return wraps and _is_own_index(op.operands[2])
    if op := index.made_by(ew.add, ew.multiply):
        least = int(op.primitive is ew.multiply)
        pairs = op.operands, op.operands[::-1]
        return any(literal(b) is not None and literal(b) >= least and _is_own_index(a) for a, b in pairs)
    return index.made_by(ew.iteration) is not None
