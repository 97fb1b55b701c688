"""`@` and `dot`."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.ir.nodes import FALSE, ONE, ZERO, Value
from lantern.compiler.ir.types import BOOL, INT, known_size
from lantern.compiler.library.numpy.layouts import is_contiguous
from lantern.compiler.library.numpy.operands import (
    ARRAYS,
    as_array,
    broadcast_shape,
    numbers,
    result,
    result_dtype,
    stretch,
)
from lantern.compiler.library.numpy.ufuncs import define_operator, deliver, sole_output
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.batches import multiply_batches
from lantern.compiler.ops.element_loops import for_each
from lantern.compiler.ops.memory import alloc, read, write
from lantern.compiler.ops.products import INLINE_MULTIPLICATIONS, matmul
from lantern.compiler.ops.reductions import total
from lantern.compiler.ops.sizes import dim, shape_of
from lantern.compiler.ops.views import Walk, Window, part_at, product, reshape, spread, transpose
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.outputs import require_that, throw
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.target import current_precision, current_target
from lantern.compiler.stage.values import NDArray


def _operands(a: Any, b: Any) -> tuple[Value, Value]:
    first, second = as_array(a), as_array(b)
    dtype = result_dtype(first, second)
    return ew.cast(read(first.value), dtype=dtype), ew.cast(read(second.value), dtype=dtype)


def _without_axis(x: Value, dropped: int) -> Value:
    kept = [axis for axis in range(x.rank) if axis != dropped]
    return Window(
        [ZERO] * x.rank, [dim(x, axis=axis) for axis in kept], [Walk(n, axis, ONE) for n, axis in enumerate(kept)]
    ).of(x)


def matrix_product(a: Value, b: Value) -> Value:
    """NumPy's `matmul` on tensors of one dtype."""
    if a.dtype == BOOL:
        return ew.not_equal(matrix_product(ew.cast(a, dtype=INT), ew.cast(b, dtype=INT)), 0)
    inner = dim(a, axis=a.rank - 1)
    complaint = "shapes {} and {} not aligned: a mismatch in the core dimension"
    require_that(
        ew.equal(inner, dim(b, axis=max(b.rank - 2, 0))),
        ValueError,
        complaint,
        numbers(shape_of(a)),
        numbers(shape_of(b)),
    )
    if a.rank == b.rank == 1:
        return total(ew.multiply(a, b))
    if a.rank == 1:
        found = matrix_product(spread(a, [ONE, dim(a, axis=0)], [1]), b)
        return _without_axis(found, found.rank - 2)
    if b.rank == 1:
        found = matrix_product(a, spread(b, [dim(b, axis=0), ONE], [0]))
        return _without_axis(found, found.rank - 1)
    if a.rank == b.rank == 2:
        return matmul(a, b)
    if b.rank == 2:
        rows = shape_of(a)[:-1]
        return reshape(matmul(reshape(a, product(rows), inner), b), *rows, dim(b, axis=1))
    batch = broadcast_shape([shape_of(a)[:-2], shape_of(b)[:-2]])
    a, b = (stretch(x, batch + shape_of(x)[-2:]) for x in (a, b))
    if current_target().multiplies_batches and a.dtype.kind == "f":
        work = known_size((*a.shape[-2:], b.shape[-1]))
        if work is None or work > INLINE_MULTIPLICATIONS:
            return multiply_batches(a, b, precision=current_precision())
    made = alloc(*shape_of(a)[:-1], shape_of(b)[-1], dtype=a.dtype, zeroed=False)
    for_each(batch, lambda at: write(part_at(made, at), matmul(part_at(a, at), part_at(b, at))), independent=False)
    return read(made)


@declare(np.matmul)
def _matmul(a: Any, b: Any, /, out: Any = None) -> Any:
    first, second = _operands(a, b)
    if not (first.rank and second.rank):
        throw(ValueError, "matmul: Input operand does not have enough dimensions")
    found, out = matrix_product(first, second), sole_output(out)
    _require_shape(found, out)
    return deliver(found, out, ufunc=np.matmul)


def _require_shape(found: Value, out: Any) -> None:
    """Unlike an elementwise result, a product does not stretch to fill `out`."""
    if isinstance(out, NDArray):
        for size, given in zip(shape_of(found)[::-1], shape_of(out.value)[::-1], strict=False):
            require_that(ew.equal(size, given), ValueError, "output array has the wrong shape")


def _deliver_exactly(found: Value, out: Any) -> Any:
    if isinstance(out, NDArray):
        is_alike = (found.dtype, found.rank) == (out.value.dtype, out.value.rank)
        complaint = "output array is not acceptable (must have the right datatype and dimensions, and be a C-Array)"
        require_that(is_contiguous(out.value) if is_alike else FALSE, ValueError, complaint)
    _require_shape(found, out)
    delivered = deliver(found, out)
    return delivered if found.rank else result(found)


@declare(np.dot, method=(ARRAYS, "dot"))
def _dot(a: Any, b: Any, out: Any = None) -> Any:
    first, second = _operands(a, b)
    if not (first.rank and second.rank):
        return call(np.multiply, as_array(a), as_array(b), out=out)
    if second.rank <= 2:
        return _deliver_exactly(matrix_product(first, second), out)
    moved = transpose(second, [second.rank - 2, *range(second.rank - 2), second.rank - 1])
    inner, *columns = shape_of(moved)
    found = matrix_product(first, reshape(moved, inner, product(columns)))
    return _deliver_exactly(reshape(found, *shape_of(first)[:-1], *columns), out)


define_operator("matmul", np.matmul)
