"""Lets a function that works along any axes be written for the rows of a matrix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lantern.compiler.ir.nodes import ONE, ZERO, Value
from lantern.compiler.library.numpy.operands import as_array, axes_of, operand, result, result_dtype, tensor
from lantern.compiler.ops.memory import new, read
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.views import product, reshape, spread, transpose
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray


def resized(x: Value, sizes: Sequence[Value]) -> Value:
    """`reshape` for a tensor, where either side may be a scalar."""
    if not x.rank:
        return spread(x, sizes) if sizes else x
    return reshape(x, *sizes) if sizes else read(x, *[ZERO] * x.rank)


def _split(rank: int, axis: Any) -> tuple[list[int], list[int]]:
    """The axes that tell rows apart, and the axes that a row runs along."""
    along = list(axes_of(axis, rank))
    return [n for n in range(rank) if n not in along], along


@declare()
def as_rows(a: Any, axis: Any) -> Any:
    """A matrix whose rows run along the given axes. It is a view where it can be, so it is read-only."""
    x = as_array(a).value
    across, along = _split(x.rank, axis)
    shape = shape_of(x)
    sizes = [product([shape[n] for n in axes]) for axes in (across, along)]
    moved = transpose(x, across + along)
    if len(across) <= 1 and len(along) <= 1:
        return NDArray(spread(moved, sizes, [n for n, axes in enumerate((across, along)) if axes]), False)
    return NDArray(reshape(moved if moved.layout.contiguous else new(read(moved)), *sizes), False)


@declare()
def flattened(a: Any) -> Any:
    """Like `np.ravel`, for reading only: whether it is a view makes no difference."""
    x = as_array(a).value
    if x.rank < 2:
        return NDArray(x if x.rank else spread(x, [ONE]), False)
    return NDArray(reshape(x if x.layout.contiguous else new(read(x)), product(shape_of(x))), False)


@declare()
def from_rows(rows: NDArray, a: NDArray, axis: Any) -> Any:
    """Undoes `as_rows(a, axis)`."""
    across, along = _split(a.value.rank, axis)
    order, shape = across + along, shape_of(a.value)
    moved = resized(read(rows.value), [shape[n] for n in order])
    return result(transpose(moved, [order.index(n) for n in range(len(order))]), a)


@declare()
def one_per_row(found: Any, a: NDArray, axis: Any, keepdims: Any) -> Any:
    """The result of reducing `a`, from an array whose last axis has an element for each of its rows."""
    across, _ = _split(a.value.rank, axis)
    keeps = static(keepdims, "`keepdims`")
    sizes = [size if n in across else ONE for n, size in enumerate(shape_of(a.value)) if keeps or n in across]
    return result(resized(read(found.value), shape_of(found.value)[:-1] + sizes), a)


@declare()
def shaped(found: Any, shape: Any) -> Any:
    """A copy in another shape of the same size, which is a NumPy scalar if there are no axes."""
    return result(resized(read(found.value), [tensor(size) for size in shape]))


@declare()
def common_dtype(*operands: Any) -> Any:
    return result_dtype(*map(operand, operands))
