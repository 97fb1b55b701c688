"""Emits the program again, which folds constants and shares repeats.

On the way it sees through arrays that nothing writes, reads an element once between writes, drops the tests that
it can prove, and unrolls tiny loops.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from lantern.compiler.analysis.aliases import Aliases, Memory
from lantern.compiler.analysis.integers import Integers
from lantern.compiler.ir.builder import Builder, append, current, located, named, resolved
from lantern.compiler.ir.nodes import (
    FALSE,
    TRUE,
    ZERO,
    Block,
    Constant,
    Effect,
    Op,
    Program,
    Value,
    constant,
    copy_block,
    literal,
    replaced,
    walk,
)
from lantern.compiler.ir.types import INT, Tensor, is_scalar
from lantern.compiler.ops.control import define, if_, is_counted, is_element_loop, is_subroutine, loop
from lantern.compiler.ops.elementwise import (
    Elementwise,
    add,
    assume,
    equal,
    less_equal,
    maximum,
    minimum,
    select,
    subtract,
)
from lantern.compiler.ops.host import check
from lantern.compiler.ops.memory import new, read, rereads
from lantern.compiler.ops.regions import gradient, parallel, tangent
from lantern.compiler.ops.rules import emit_like
from lantern.compiler.ops.tiny import is_tiny
from lantern.compiler.ops.views import root_of, view, window_of, with_root
from lantern.compiler.optimise.unrolling import is_worth_unrolling


def simplify(program: Program) -> None:
    _Simplifier(program).rebuild(program.body, None)


class _Simplifier:
    def __init__(self, program: Program) -> None:
        self.aliases = Aliases(program)
        self.integers = Integers(program)
        self.values: dict[Value, Value] = {}
        self.starts: dict[Value, dict[Value, Value]] = {}  # by a loop's index: what it carries in its first iteration
        self.writes_seen: Counter[Memory] = Counter()  # under None, of what may have been any memory
        self.depth = 0  # how many of the regions around the current block may run many times
        self.transposed: dict[Value, int] = {}  # the copies of transposes, each with the depth at which it is made

    def rebuild(self, block: Block, parent: Builder | None, fact: tuple[Value, bool] | None = None) -> None:
        with Builder(Block(), parent) as builder:
            if fact:
                assume(*fact)
            block.outputs = self.inline(block)
        block.ops = builder.block.ops

    def inline(self, block: Block) -> list[Value]:
        for op in block.ops:
            with located(op.location):
                self.visit(op)
        return replaced(block.outputs, self.values)

    def visit(self, op: Op) -> None:
        if op.primitive is rereads and len(set(map(self.aliases.of, op.operands))) == 2:
            self.values[op.result] = FALSE
            return
        stable = op.primitive.effect is Effect.READS and self.aliases.is_stable(op, self.aliases.written)
        written = self.may_write(op)
        memory = self.aliases.touched_by(op) if op.primitive is read and len(op.operands) > 1 else None
        op.operands = replaced(op.operands, self.values)
        if op.primitive is not if_:  # a region may run again, or later
            self.writes_seen.update(written)
        if op.primitive is new:
            named(op.operands[0], op.result.name)
        if op.primitive is if_:
            self.visit_if(op)
        elif op.primitive is loop:
            self.visit_loop(op)
        elif op.primitive.effect is Effect.REGIONS:
            with self.repeating(op.primitive in (define, parallel)):
                for block in op.blocks:
                    # What a gradient reads may be active though the same read outside it is not.
                    is_closed = op.primitive in (gradient, tangent) or is_subroutine(op)
                    self.rebuild(block, None if is_closed else current())
                    self.writes_seen.update(written)
            append(op)
        elif memory is not None and not stable:
            self.values[op.result] = self.shared_read(op, (self.writes_seen[None], self.writes_seen[memory]))
        elif (result := self.stable_read(op) if stable else self.emit(op)) is not None:
            self.values[op.result] = named(result, op.result.name)
            if op.primitive is new and _is_transpose(op.operands[0]):
                self.transposed[result] = self.depth

    def may_write(self, op: Op) -> Iterable[Memory]:
        if op.primitive is loop:
            is_plain = not any(_may_write_anything(inner) for inner in walk(op.blocks[0]))
            return self.aliases.writes(op) if is_plain else [None]
        return [None] if _may_write_anything(op) else () if op.blocks else self.aliases.writes(op)

    @contextmanager
    def repeating(self, repeats: bool = True) -> Iterator[None]:
        self.depth += repeats
        yield
        self.depth -= repeats

    def emit(self, op: Op) -> Value | None:
        if (outcome := self.integers.decide(op.primitive, op.operands)) is not None:
            return TRUE if outcome else FALSE
        if op.primitive in (maximum, minimum):
            for first, second in op.operands, op.operands[::-1]:
                if self.integers.decide(less_equal, [first, second]):
                    return first if op.primitive is minimum else second
        if op.primitive is select and (test := op.operands[0].made_by(equal)) and test.operands[1] is ZERO:
            if (starts := self.starts.get(test.operands[0])) and _agree(op.operands[1], op.operands[2], starts):
                return op.operands[2]
        return emit_like(op, *op.operands)

    def stable_read(self, op: Op) -> Value:
        source, *index = op.operands
        made = root_of(source).made_by(new) if op.primitive is read else None
        # A transpose is copied ahead of a loop so that the loop's rows lie together.
        if made and self.depth <= self.transposed.get(made.result, self.depth):
            return read(with_root(source, made.operands[0]), *index)
        return self.shared_read(op, ())

    def shared_read(self, op: Op, moment: tuple[int, ...]) -> Value:
        key = (op.primitive, op.attrs, *op.operands, moment)
        result = current().recall(key) or emit_like(op, *op.operands)
        current().remember(key, result)
        return named(result, op.result.name)

    def visit_if(self, op: Op) -> None:
        (condition,) = op.operands
        if (known := literal(resolved(condition))) is not None:
            self.values.update(zip(op.results, self.inline(op.blocks[not known]), strict=True))
            return
        then, otherwise = op.blocks
        self.rebuild(then, current(), (condition, True))
        self.rebuild(otherwise, current(), (condition, False))
        if _only_picks_integers(op):
            for block in op.blocks:
                current().block.ops += block.ops
                block.ops = []
        inner = {result for block in op.blocks for made in block.ops for result in made.results}
        append(op)
        for result, first, second in zip(op.results, then.outputs, otherwise.outputs, strict=True):
            if first is second:
                self.values[result] = first
            elif is_scalar(result.type) and first not in inner and second not in inner:
                self.values[result] = named(select(condition, first, second), result.name)

    def visit_loop(self, op: Op) -> None:
        (body,), (limit, go, *initial) = op.blocks, op.operands
        if go is FALSE or (isinstance(limit, Constant) and limit.literal <= 0):
            self.values.update(zip(op.results, [ZERO, *initial], strict=True))
            return
        if self.depth and is_worth_unrolling(op):
            self.unroll(op)
            return
        self.integers.add_loop(op)
        for param, start, output, result in zip(
            body.params[1:], initial, body.outputs[1:], op.results[1:], strict=True
        ):
            if output is param or self.values.get(output, output) is start:
                self.values[param] = self.values[result] = start
        self.starts[body.params[0]] = dict(zip(body.params[1:], initial, strict=True))
        with self.repeating():
            self.rebuild(body, current())
        if is_counted(op) and self.integers.decide(less_equal, [ZERO, limit]):
            self.values[op.results[0]] = limit
        elif is_element_loop(op):  # later passes merge and cut these loops, so nothing may use their counts
            self.values[op.results[0]] = maximum(limit, 0)
        append(op)

    def unroll(self, op: Op) -> None:
        limit, _, *carried = op.operands
        for index in range(literal(limit)):
            copies: dict[Value, Value] = {}
            body = copy_block(op.blocks[0], copies)
            for original, copy in copies.items():
                self.aliases.classes.unite(original, copy)
            self.values.update(zip(body.params, [constant(index), *carried], strict=True))
            _, *carried = self.inline(body)
        self.values.update(zip(op.results, [limit, *carried], strict=True))


def _is_transpose(tensor: Value) -> bool:
    loaded = tensor.made_by(read)
    shown = (loaded.operands[0] if loaded else tensor).made_by(view)
    if shown is None or tensor.rank < 2 or is_tiny(tensor.type):
        return False
    last = tensor.rank - 1
    return any(walk.axis == last and walk.along < shown.operands[0].rank - 1 for walk in window_of(shown).walks)


def _only_picks_integers(branch: Op) -> bool:
    """A selection would be quicker, and the backward pass can make it again."""
    ops = [op for block in branch.blocks for op in block.ops]
    is_cheap = len(ops) <= 2 and all(op.primitive in (add, subtract) and op.result.type == Tensor(INT) for op in ops)
    return is_cheap and all(x.type == Tensor(INT) for x in branch.results)


def _may_write_anything(op: Op) -> bool:
    effect = op.primitive.effect
    return (effect is Effect.REGIONS or effect is Effect.ORDERED) and op.primitive not in (if_, loop, check)


def _agree(first: Value, later: Value, starts: dict[Value, Value], depth: int = 3) -> bool:
    """Whether what a loop computes in its later iterations would also do for its first."""
    if first is later or starts.get(later) is first:
        return True
    a, b = first.op, later.op
    if not (depth and a and b and isinstance(a.primitive, Elementwise)):
        return False
    is_alike = (a.primitive, a.attrs) == (b.primitive, b.attrs)
    return is_alike and all(_agree(x, y, starts, depth - 1) for x, y in zip(a.operands, b.operands, strict=True))
