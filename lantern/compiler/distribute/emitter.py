"""Keeps what has become of each value while a program is emitted again for one worker, and converts it on demand.

The old program stays as it is until the end, since the placement goes on asking about it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from lantern.compiler.analysis.flows import Node
from lantern.compiler.distribute.divisions import Sliced, Split, is_one_run
from lantern.compiler.distribute.loop_plans import LoopPlan
from lantern.compiler.distribute.moves import Mover, with_item
from lantern.compiler.distribute.placement import Placement
from lantern.compiler.distribute.schemes import Scheme
from lantern.compiler.distribute.shapes import back_through, fixes_axis
from lantern.compiler.ir.builder import append, current, located, named, region
from lantern.compiler.ir.nodes import ONE, Block, Constant, Op, Value, literal, undefined
from lantern.compiler.ir.types import Array, Function, Tensor, Type, is_tensor
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.memory import new, read
from lantern.compiler.ops.rules import emit_like
from lantern.compiler.ops.sizes import shape_of, sized
from lantern.compiler.ops.views import Walk, Window, iota, reshape, spread, view, window_of
from lantern.errors import NOWHERE, Location


class Known(Protocol):
    """The placement, or what is left of it inside a loop that has a plan."""

    @property
    def schemes(self) -> Mapping[Op, Scheme]: ...
    @property
    def plans(self) -> Mapping[Op, LoopPlan | None]: ...
    def split_of(self, x: Node | None) -> Split | None: ...
    def is_spread(self, x: Value) -> bool: ...
    def involves_splits(self, op: Op) -> bool: ...


class OwnRows(NamedTuple):
    """In a loop over rows."""

    accesses: Mapping[Op, int | None]  # as in `Accesses`
    row: Value  # the iteration's, counted from the worker's first


@dataclass
class Emitter:
    visit: Callable[[Emitter, Op], None]
    placement: Placement
    known: Known
    mover: Mover
    values: MutableMapping[Value, Value]  # each as it lies; a view of an array that lies in no one way is left out
    is_uniform: bool = True  # whether every worker runs this code, so that it may exchange
    has_partial_adjoints: bool = False  # see `derivatives`
    deferred: frozenset[Op] = frozenset()  # whose results go, not yet combined, into a sum that a loop combines
    own: OwnRows | None = None
    where: Location = NOWHERE

    # Values.

    def whole(self, values: Sequence[Value]) -> list[Value]:
        return [self.placed(x, None) for x in values]

    def placed(self, x: Value, wanted: Split | None) -> Value:
        """For an array that lies otherwise it is a copy. The placement has seen to it that one will do."""
        if isinstance(x, Constant):
            return x if literal(x) is not None else undefined(local_type(x.type, wanted))
        split = self.known.split_of(x)
        if split == wanted and (wanted or not self.known.is_spread(x)):
            return self.values[x]
        if isinstance(x.type, Array):
            return new(self.contents(x, wanted))
        if (found := current().recall(key := (Emitter, x, wanted))) is None:
            found = self.generated(x, wanted) if wanted and not split else None
            current().remember(key, found := found or self.moved(self.values[x], split, wanted))
        return found

    def moved(self, x: Value, split: Split | None, wanted: Split | None) -> Value:
        if split == wanted:
            return x
        x = self.mover.gather(x, split, self.where) if split else x
        return self.mover.part(x, wanted) if wanted else x

    def generated(self, x: Value, wanted: Split) -> Value | None:
        """A part of a whole tensor, computed without the rest."""
        if (op := x.op) is None:
            return None
        if op.primitive is iota and is_one_run(wanted.division):
            first, length, _ = self.mover.extent(wanted.division)
            return ew.add(iota(length), first)
        if isinstance(op.primitive, ew.Elementwise):
            return emit_like(op, *(self.placed(each, wanted if each.rank else None) for each in op.operands))
        if op.primitive in (view, reshape) and not self.known.is_spread(op.operands[0]):
            base = back_through(op, wanted, self.placement.is_total)
            return base and self.local_view(op, self.placed(op.operands[0], base), base, wanted)
        return None

    def contents(self, x: Value, wanted: Split | None) -> Value:
        """What an array holds now, or a tensor itself."""
        if isinstance(x.type, Tensor):
            return self.placed(x, wanted)
        if (split := self.known.split_of(x)) or not self.known.is_spread(x):
            return self.moved(read(self.values[x]), split, wanted)
        assert x.op is not None
        return self.moved(self.whole_view(x.op), None, wanted)

    def define(self, old: Value, x: Value) -> None:
        self.values[old] = named(x, old.name)

    def emit(self, op: Op, operands: Sequence[Value]) -> None:
        if (result := emit_like(op, *operands)) is not None:
            self.define(op.result, result)

    # Views.

    def window_of(self, op: Op) -> Window:
        starts, sizes, walks = window_of(op)
        steps = self.whole([walk.step for walk in walks])
        walks = [walk._replace(step=step) for walk, step in zip(walks, steps, strict=True)]
        return Window(self.whole(starts), self.whole(sizes), walks)

    def local_view(self, op: Op, x: Value, base: Split, split: Split) -> Value:
        """The worker's part of a view, reshape or `sized`, given its part of the base."""
        length = self.mover.extent(split.division).length
        if op.primitive is not view:
            return emit_like(op, x, *with_item(self.whole(op.operands[1:]), split.axis, length))
        starts, sizes, walks = self.window_of(op)
        if isinstance(split.division, Sliced) and split.division != base.division:
            starts = with_item(starts, base.axis, self.mover.start_of_slice(split.division))
        else:
            walks = [walk._replace(step=ONE) if walk.along == base.axis else walk for walk in walks]
        made = Window(starts, with_item(sizes, split.axis, length), walks).of(x)
        is_not_seen_to_be_dense = isinstance(made.type, Array) and op.result.layout.contiguous > made.type.contiguous
        return reshape(made, *shape_of(made)) if is_not_seen_to_be_dense else made

    def own_row(self, op: Op, split: Split) -> tuple[Value, Window]:
        """Whether the worker holds the one row that a view shows, and its window on that."""
        window = self.window_of(op)
        is_held, place = self.mover.locate(split.division, window.starts[split.axis])
        return is_held, window._replace(starts=with_item(window.starts, split.axis, place))

    def whole_view(self, op: Op) -> Value:
        """The elements of a view of split rows, which is not split itself."""
        split = self.known.split_of(op.operands[0])
        if not (split and fixes_axis(op, split.axis)):
            return emit_like(op, self.contents(op.operands[0], None), *self.whole(op.operands[1:]))
        is_held, window = self.own_row(op, split)
        kept = [axis for axis in range(len(window.sizes)) if axis not in window.repeated_axes()]
        walks = [Walk(kept.index(walk.axis), walk.along, walk.step) for walk in window.walks]
        once, base = Window(window.starts, [window.sizes[axis] for axis in kept], walks), self.values[op.operands[0]]
        row = self.mover.from_holder(is_held, lambda: read(once.of(base)), once.sizes, "fetch a row")
        return spread(row, window.sizes, kept) if window.sizes else row

    # Blocks.

    def visit_block(self, block: Block) -> None:
        outer = self.where
        for op in block.ops:
            self.where = op.location
            with located(op.location):
                self.visit(self, op)
        self.where = outer

    def type_of(self, x: Value, node: Node | None = None) -> Type:
        return local_type(x.type, self.known.split_of(node or x))

    def params_for(self, block: Block) -> list[Value]:
        return [Value(self.type_of(x), x.name) for x in block.params]

    def receive(self, olds: Sequence[Value], values: Sequence[Value]) -> None:
        """At a join. Tensors that lie alike get one value for their length, so that their loops can fuse."""
        for old, x in zip(olds, values, strict=True):
            if (split := self.known.split_of(old)) and is_tensor(x.type):
                x = sized(x, *with_item(shape_of(x), split.axis, self.mover.extent(split.division).length))
            self.values[old] = x

    def passed(self, values: Sequence[Value], targets: Sequence[Node | None]) -> list[Value]:
        return [self.placed(x, self.known.split_of(node)) for x, node in zip(values, targets, strict=True)]

    def rewritten(self, block: Block, targets: Sequence[Node | None]) -> Block:
        with region(self.params_for(block)) as builder:
            self.receive(block.params, builder.block.params)
            self.visit_block(block)
            builder.block.outputs = self.passed(block.outputs, targets)
        return builder.block

    def append_like(self, op: Op, operands: list[Value], blocks: list[Block]) -> list[Value]:
        made = append(Op(op.primitive, operands, op.attrs, blocks))
        return [made.add_result(self.type_of(result), result.name) for result in op.results]


def local_type(type: Type, split: Split | None) -> Type:
    """No stride is known but those of a contiguous array, since a part or a copy may have others."""
    if isinstance(type, Function):
        params, results = ([local_type(each, None) for each in types] for types in (type.params, type.results))
        return Function(tuple(params), tuple(results))
    if not isinstance(type, Tensor | Array):
        return type
    shape = tuple(None if split and axis == split.axis else size for axis, size in enumerate(type.shape))
    if isinstance(type, Tensor):
        return Tensor(type.dtype, shape)
    return Array.dense(type.dtype, shape) if type.contiguous else Array(type.dtype, shape, (None,) * len(shape), False)
