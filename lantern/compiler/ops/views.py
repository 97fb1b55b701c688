"""Other ways to index the same elements. These apply to tensors and to arrays alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from lantern.compiler.ir.builder import Builder
from lantern.compiler.ir.nodes import ONE, ZERO, Block, Op, Value, constant, literal
from lantern.compiler.ir.types import INT, Array, Tensor, Type, c_strides, is_scalar
from lantern.compiler.ops.elementwise import add, multiply
from lantern.compiler.ops.rules import Elements, Index, Lowering, Operation, Sweep, emit_like
from lantern.compiler.ops.sizes import dim, shape_of


class Walk(NamedTuple):
    """One step along the view's `axis` is `step` steps along its base's axis `along`."""

    axis: int
    along: int
    step: Value


class Window(NamedTuple):
    """An affine map from the indices of a view to those of its base. Along an axis with no walk, elements repeat."""

    starts: Sequence[Value]
    sizes: Sequence[Value]
    walks: Sequence[Walk]

    def of(self, base: Value) -> Value:
        pairs = tuple((walk.axis, walk.along) for walk in self.walks)
        return view(base, *self.starts, *self.sizes, *(walk.step for walk in self.walks), walks=pairs)

    def base_index(self, index: Index) -> Index:
        position = list(self.starts)
        for walk in self.walks:
            position[walk.along] = add(position[walk.along], multiply(index[walk.axis], walk.step))
        return position

    def repeated_axes(self) -> list[int]:
        return [axis for axis in range(len(self.sizes)) if all(walk.axis != axis for walk in self.walks)]

    def only_rearranges(self, base: Value) -> bool:
        """Whether it just reorders whole axes of the base, and adds axes along which they repeat."""
        walked = {walk.along: walk for walk in self.walks}
        if not len(walked) == len(self.walks) == len({walk.axis for walk in self.walks}):
            return False
        return all(
            walked[along].step is ONE and start is ZERO and self.sizes[walked[along].axis] is dim(base, axis=along)
            if along in walked
            else base.shape[along] == 1
            for along, start in enumerate(self.starts)
        )


def window_from(rank: int, operands: Sequence[Value], pairs: Sequence[tuple[int, int]]) -> Window:
    first_step = len(operands) - len(pairs)
    walks = [Walk(axis, along, step) for (axis, along), step in zip(pairs, operands[first_step:], strict=True)]
    return Window(operands[:rank], operands[rank:first_step], walks)


def window_of(op: Op) -> Window:
    return window_from(op.operands[0].rank, op.operands[1:], view.attrs(op).walks)


class ViewAttrs(NamedTuple):
    walks: tuple[tuple[int, int], ...]  # the `axis` and `along` of each walk; the steps are the last operands


class _View(Operation[ViewAttrs]):
    """Slices, transposes, diagonals and broadcasts. Staging has checked that the window lies inside the base.

    Its adjoint is a reduction or an addition to memory, which are built on views, so that rule is in `ad.steps`.
    """

    name, cheap, borrows = "view", True, True

    def infer(self, attrs: ViewAttrs, base: Value, *operands: Value) -> Type:
        window = window_from(base.rank, operands, attrs.walks)
        assert all(x.type == Tensor(INT) for x in operands), "a window is made of integers"
        shape = tuple(map(literal, window.sizes))
        if not isinstance(base.type, Array):
            return replace(base.elements, shape=shape)
        strides: list[int | None] = [0] * len(shape)
        for walk in window.walks:
            so_far, stride, step = strides[walk.axis], base.type.strides[walk.along], literal(walk.step)
            strides[walk.axis] = None if so_far is None or stride is None or step is None else so_far + stride * step
        known = zip(shape, strides, c_strides(shape), strict=True)
        contiguous = all(size == 1 or (stride is not None and stride == dense) for size, stride, dense in known)
        contiguous = contiguous or (base.type.contiguous and _selects_rows(window, base))
        return Array(base.dtype, shape, tuple(strides), contiguous)

    def fold(self, attrs: ViewAttrs, base: Value, *operands: Value) -> Value | None:
        window = window_from(base.rank, operands, attrs.walks)
        if sorted(attrs.walks) == [(axis, axis) for axis in range(base.rank)] and len(window.sizes) == base.rank:
            if window.only_rearranges(base):
                return base
        op = base.op
        return op.primitive.viewed(op, window) if op and isinstance(op.primitive, Operation) else None

    def viewed(self, op: Op, window: Window) -> Value:
        return compose(window_of(op), window).of(op.operands[0])

    def size(self, op: Op, axis: int) -> Value:
        return window_of(op).sizes[axis]

    def lower(self, op: Op, lowering: Lowering) -> None:
        base, window = lowering.elements(op.operands[0]), window_of(op)
        repeats = any(literal(window.sizes[axis]) != 1 for axis in window.repeated_axes())
        order = [walk.along for walk in sorted(window.walks) if literal(window.sizes[walk.axis]) != 1]
        if base.cost and (repeats or order != sorted(order)):  # compute it once, and along its own rows
            base = lowering.stored(op.operands[0])
        if base.array is not None and window.sizes:
            lowering.define_stored(op.result, window.of(base.array))
            return
        at, loads = base.at, frozenset((array, False) for array, _ in base.loads)
        moved = replace(base, shape=tuple(window.sizes), at=lambda index: at(window.base_index(index)), loads=loads)
        lowering.define(op.result, moved)


def compose(inner: Window, outer: Window) -> Window:
    walks = [
        Walk(second.axis, first.along, multiply(first.step, second.step))
        for second in outer.walks
        for first in inner.walks
        if first.axis == second.along
    ]
    return Window(inner.base_index(outer.starts), outer.sizes, walks)


def _selects_rows(window: Window, base: Value) -> bool:
    """Whether it takes a run along one axis, and the whole of every later axis."""
    walks = [walk for walk in sorted(window.walks) if literal(window.sizes[walk.axis]) != 1]
    return (
        all(literal(window.sizes[axis]) == 1 for axis in window.repeated_axes())
        and len({walk.axis for walk in walks}) == len(walks)
        and [walk.along for walk in walks] == list(range(base.rank - len(walks), base.rank))
        and all(walk.step is ONE for walk in walks)
        and all(is_size_of(window.sizes[walk.axis], base, walk.along) for walk in walks[1:])
    )


def is_size_of(size: Value, x: Value, axis: int) -> bool:
    """Like `size is dim(x, axis)`, but emits nothing, since type rules must not."""
    if x.shape[axis] is not None:
        return literal(size) == x.shape[axis]
    if op := size.made_by(dim):
        if op.operands[0] is x and dim.attrs(op).axis == axis:
            return True
    return x.op is not None and x.op.primitive.name in ("alloc", "reshape") and x.op.primitive.size(x.op, axis) is size


class ReshapeAttrs(NamedTuple):
    strided: bool = False  # whether the sizes are followed by the strides that reach those elements


class _Reshape(Operation[ReshapeAttrs]):
    """The same elements in C order under other sizes. Unless `strided`, it needs an array to be contiguous."""

    name, cheap, borrows = "reshape", True, True

    def infer(self, attrs: ReshapeAttrs, base: Value, *operands: Value) -> Type:
        known = tuple(map(literal, operands))
        if attrs.strided:
            assert isinstance(base.type, Array), "only an array has strides"
            return Array(base.dtype, known[: len(known) // 2], known[len(known) // 2 :], False)
        return Array.dense(base.dtype, known) if isinstance(base.type, Array) else replace(base.elements, shape=known)

    def fold(self, attrs: ReshapeAttrs, base: Value, *sizes: Value) -> Value | None:
        keeps_type = not attrs.strided and self.infer(attrs, base, *sizes) == base.type
        return base if keeps_type and list(sizes) == shape_of(base) else None

    def size(self, op: Op, axis: int) -> Value:
        return op.operands[1 + axis]

    def adjoint(self, op: Op, sweep: Sweep) -> None:
        base = op.operands[0]
        if not isinstance(base.type, Array) and (adjoint := sweep.take(op.result)) is not None:
            sweep.add(base, reshape(adjoint, *shape_of(base)))

    def lower(self, op: Op, lowering: Lowering) -> None:
        array = lowering.stored(op.operands[0], contiguous=True).array
        lowering.define_stored(op.result, reshape(array, *op.operands[1:]))


class _Iota(Operation[None]):
    """0, 1, 2, ..."""

    name, cheap = "iota", True

    def infer(self, attrs: None, count: Value) -> Type:
        return Tensor(INT, (literal(count),))

    def size(self, op: Op, axis: int) -> Value:
        return op.operands[0]

    def lower(self, op: Op, lowering: Lowering) -> None:
        lowering.define(op.result, Elements(INT, (op.operands[0],), lambda index: index[0]))


view, reshape, iota = _View(), _Reshape(), _Iota()


def root_of(x: Value) -> Value:
    """The value that a chain of views starts from."""
    while op := x.made_by(view, reshape):
        x = op.operands[0]
    return x


def is_whole(array: Value) -> bool:
    """Whether it has each element of its root exactly once."""
    if (op := array.made_by(view, reshape)) is None:
        return True
    if op.primitive is view:
        window, base = window_of(op), op.operands[0]
        if None in base.shape or not window.only_rearranges(base):
            return False
        if any(array.shape[axis] != 1 for axis in window.repeated_axes()):
            return False
    return is_whole(op.operands[0])


def with_root(x: Value, root: Value) -> Value:
    """Apply the views that lead to `x` to another root of the same shape."""
    op = x.made_by(view, reshape)
    return emit_like(op, with_root(op.operands[0], root), *op.operands[1:]) if op else root


def product(sizes: Sequence[Value]) -> Value:
    return reduce(multiply, sizes, ONE)


def spread(x: Value, sizes: Sequence[Value], axes: Sequence[int] = ()) -> Value:
    """Put the axes of `x` at `axes` of a view with the given sizes, repeating it along the others."""
    return Window([ZERO] * x.rank, sizes, [Walk(axis, along, ONE) for along, axis in enumerate(axes)]).of(x)


def part_at(x: Value, index: Sequence[Value]) -> Value:
    """The view that fixes the first axes of an array or tensor. The index has been checked."""
    rest = range(len(index), x.rank)
    walks = [Walk(axis, along, ONE) for axis, along in enumerate(rest)]
    return Window([*index, *[ZERO] * len(rest)], [dim(x, axis=along) for along in rest], walks).of(x)


def rows_of(matrix: Value, start: Value, count: Value) -> Value:
    return Window([start, ZERO], [count, dim(matrix, axis=1)], [Walk(0, 0, ONE), Walk(1, 1, ONE)]).of(matrix)


def transpose(x: Value, order: Sequence[int]) -> Value:
    return spread(x, [dim(x, axis=along) for along in order], [list(order).index(along) for along in range(x.rank)])


def transposed_from(x: Value) -> Value | None:
    """The matrix of which it is the whole transpose, if there is one."""
    op = x.made_by(view)
    if op is None or (x.rank, op.operands[0].rank) != (2, 2) or sorted(view.attrs(op).walks) != [(0, 1), (1, 0)]:
        return None
    base, window = op.operands[0], window_of(op)
    is_whole = all(walk.step is ONE and _is_length(window.sizes[walk.axis], base, walk.along) for walk in window.walks)
    return base if is_whole and set(window.starts) == {ZERO} else None


def _is_length(size: Value, x: Value, axis: int) -> bool:
    with Builder(Block()):
        own = dim(x, axis=axis)
    op = own.made_by(dim)
    return size is own or (op is not None and is_size_of(size, op.operands[0], dim.attrs(op).axis))


def zeros_like(x: Value) -> Value:
    zero = constant(0, x.dtype)
    return zero if is_scalar(x.type) else spread(zero, shape_of(x))
