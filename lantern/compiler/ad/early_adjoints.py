"""Finds the adjoints that are one number, and that can be written down without running a backward pass.

Such is the adjoint of a sum that the result is a multiple of. Each is an expression in the program's own values, built
apart from the program, and is of use wherever those values already exist.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from lantern.compiler.ad.activity import Activity
from lantern.compiler.analysis.aliases import Memory
from lantern.compiler.ir.nodes import Block, Effect, Op, Value, constant, inputs_of, walk
from lantern.compiler.ir.types import FLOAT, Array, Tensor, has_adjoint, is_scalar
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import call, if_, is_counted, loop
from lantern.compiler.ops.memory import new, read
from lantern.compiler.ops.reductions import reduce
from lantern.compiler.ops.sizes import dim
from lantern.compiler.ops.views import is_whole, root_of, view, window_of

UNKNOWN = Value(Tensor(FLOAT), "unknown")
_ANY_MEMORY = object()  # what a function may use unseen
_LINEAR = (ew.add, ew.accumulate, ew.subtract, ew.negative, ew.multiply, ew.divide, ew.cast, ew.select)


class Adjoints:
    """Of one block, from its end back to some point. A tensor or a buffer has one if all its elements have the same."""

    def __init__(self, activity: Activity, block: Block, seeds: Iterable[Value | None]) -> None:
        self.activity, self.block, self.seeds = activity, block, list(seeds)
        self.found: dict[Hashable, Value] = {}  # by value, or by class of memory. What is absent is zero
        self.reads: dict[Hashable, list[Op]] = defaultdict(list)  # those that the adjoint of some memory comes from
        self.at_index: list[tuple[Op, Value]] = []  # the reads of a vector at the index of this block's loop
        for output, seed in zip(block.outputs, self.seeds, strict=True):
            if seed is not None and has_adjoint(output.type):
                self.add(output, seed)

    def active(self, value: Value) -> bool:
        return self.activity.is_active(value)

    def take(self, value: Value) -> Value | None:
        return self.found.get(value)

    def of_memory(self, memory: Memory) -> Value | None:
        return self.found.get(_ANY_MEMORY) or self.found.get(memory)

    def add(self, value: Value, adjoint: Value) -> None:
        if self.active(value):
            self._add(value, UNKNOWN if adjoint.rank else adjoint)

    def _add(self, node: Hashable, adjoint: Value) -> None:
        if (so_far := self.found.get(node)) is not None:
            adjoint = UNKNOWN if UNKNOWN in (so_far, adjoint) else ew.accumulate(so_far, adjoint)
        self.found[node] = adjoint

    def inside(self, op: Op) -> list[Adjoints]:
        """At the end of each arm of a branch, or of a loop's body. A loop's seeds are placeholders."""
        if op.primitive is if_:
            return [Adjoints(self.activity, arm, map(self.take, op.results)) for arm in op.blocks]
        if op.primitive is not loop:
            return []
        (body,) = op.blocks
        return [Adjoints(self.activity, body, (Value(x.type) if is_scalar(x.type) else UNKNOWN for x in body.outputs))]

    def sums(self, position: int) -> bool:
        """Whether the loop that has this body only adds to what it carries there."""
        param = self.block.params[position]
        return is_scalar(param.type) and self.found.get(param) is self.seeds[position]

    def step_back(self, op: Op, inner: Sequence[Adjoints]) -> None:
        """`inner` is what `inside` gave, and has since been taken to the start of each block."""
        adjoints = [self.found[x] for x in op.results if x in self.found]
        if op.primitive is if_:
            self._join(op.operands[0], *inner)
        elif op.primitive is loop:
            self._leave_loop(op, *inner)
        elif op.primitive is new or op.primitive.effect in (Effect.REGIONS, Effect.WRITES):
            self._lose(op)
        elif adjoints and (adjoints[0] is UNKNOWN or not self._pass_on(op, adjoints[0])):
            self._lose(op)

    def _pass_on(self, op: Op, adjoint: Value) -> bool:
        source = op.operands[0]
        if isinstance(op.primitive, ew.Elementwise):
            is_linear = op.primitive in _LINEAR and all(
                x.rank == op.result.rank for x in filter(self.active, op.operands)
            )
            if is_linear:
                op.primitive.adjoint(op, self)  # type: ignore[arg-type]
            return is_linear
        if op.primitive is reduce and reduce.attrs(op).combine is ew.add:
            self.add(source, adjoint)
        elif op.primitive is view and window_of(op).only_rearranges(source) and not window_of(op).repeated_axes():
            self.add(source, adjoint)
        elif op.primitive is not read or not isinstance(source.type, Array):
            return False
        elif len(op.operands) == 1 and is_whole(source):
            self._note_read(op, adjoint)
        elif source.rank == 1 and op.operands[1:] == (self.block.params[:1] or None) and source is root_of(source):
            self.at_index.append((op, adjoint))
        else:
            return False
        return True

    def _note_read(self, op: Op, adjoint: Value) -> None:
        memory = self.activity.aliases.touched_by(op)
        self._add(memory, adjoint)
        self.reads[memory].append(op)

    def _lose(self, op: Op) -> None:
        inputs = inputs_of(op)
        self.found.update(dict.fromkeys([*filter(self.active, inputs), *self.activity.aliases.behind(inputs)], UNKNOWN))
        if any(inner.primitive is call for inner in walk(Block([], [op]))):
            self.found[_ANY_MEMORY] = UNKNOWN

    def _join(self, condition: Value, *arms: Adjoints) -> None:
        for node in arms[0].found | arms[1].found:
            if isinstance(node, Value) and has_adjoint(node.type):
                terms = [arm.take(node) or constant(0, node.dtype) for arm in arms]
                self._add(node, UNKNOWN if UNKNOWN in terms else ew.select(condition, *terms))
            else:
                self._add(node, UNKNOWN)

    def _leave_loop(self, op: Op, body: Adjoints) -> None:
        placeholders: dict[Value | None, Value] = {}
        for position, (initial, result) in enumerate(zip(op.operands[2:], op.results[1:], strict=True), 1):
            if not body.sums(position):
                self.found[initial] = UNKNOWN
            elif (adjoint := self.take(result)) is not None:
                self.add(initial, adjoint)
                placeholders[body.seeds[position]] = adjoint
        self.found.update(dict.fromkeys(body.found, UNKNOWN))
        for each, adjoint in body.at_index:
            covers_it = is_counted(op) and dim(each.operands[0], axis=0) is op.operands[0]
            self._note_read(each, placeholders.get(adjoint, UNKNOWN) if covers_it else UNKNOWN)
