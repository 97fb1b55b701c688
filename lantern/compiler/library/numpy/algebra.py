"""Products of vectors and tensors, other than `@`, `dot` and `einsum`."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.ir.nodes import ONE
from lantern.compiler.library.numpy.operands import as_array, axes_of, result, result_dtype, tensor
from lantern.compiler.library.numpy.rows import as_rows, common_dtype, flattened, resized, shaped
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.views import spread
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.iteration import items
from lantern.compiler.stage.outputs import refuse_unless
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray, is_number


@declare(np.outer, compiled=True, split="arrays")
def _outer(a: Any, b: Any, out: Any = None) -> Any:
    return np.multiply(flattened(a)[:, None], flattened(b), out=out)


@declare(np.vdot, compiled=True, split="arrays")
def _vdot(a: Any, b: Any, /) -> Any:
    return flattened(a).conj() @ flattened(b)


@declare()
def _paired_axes(axes: Any) -> tuple[tuple[int, ...], ...]:
    what = "the axes of `np.tensordot`"
    if is_number(axes):
        return tuple(range(-static(axes, what), 0)), tuple(range(axes))
    return tuple(static((each,) if is_number(each) else tuple(items(each)), what) for each in items(axes))


@declare()
def _other_sizes(shape: tuple[Any, ...], axes: tuple[int, ...]) -> tuple[Any, ...]:
    taken = axes_of(axes, len(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in taken)


@declare(compiled=True)
def _contracted(a: Any, b: Any, first: Any, second: Any) -> Any:
    if len(first) != len(second) or tuple([a.shape[n] for n in first]) != tuple([b.shape[n] for n in second]):
        raise ValueError("shape-mismatch for sum")
    shape = _other_sizes(a.shape, first) + _other_sizes(b.shape, second)
    left, right = as_rows(a, first), as_rows(b, second)
    return shaped(left @ right.T, shape) if shape else left[0] @ right[0]


@declare(np.tensordot, compiled=True, split="arrays")
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    first, second = _paired_axes(axes)
    return np.asarray(_contracted(np.asarray(a), np.asarray(b), first, second))


@declare(np.inner, compiled=True, split="arrays")
def _inner(a: Any, b: Any, /) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    return _contracted(a, b, (-1,), (-1,)) if a.ndim and b.ndim else a * b


@declare(np.vecdot, compiled=True, split="arrays")
def _vecdot(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    if np.ndim(x1) == 0 or np.ndim(x2) == 0:
        raise ValueError("vecdot: Input operand does not have enough dimensions")
    x1, x2 = np.moveaxis(np.asarray(x1), axis, -1), np.moveaxis(np.asarray(x2), axis, -1)
    if x1.shape[-1] != x2.shape[-1]:
        raise ValueError("vecdot: the operands have a mismatch in their core dimension")
    return np.sum(x1.conj() * x2, -1, common_dtype(x1, x2))


@declare(compiled=True, split="arrays")
def _matvec(x1: Any, x2: Any, /) -> Any:
    if np.ndim(x1) < 2 or np.ndim(x2) < 1:
        raise ValueError("an operand does not have enough dimensions")
    return (x1 @ np.asarray(x2)[..., None])[..., 0]


if hasattr(np, "matvec"):  # from NumPy 2.2
    declare(np.matvec)(lambda x1, x2, /: call(_matvec, x1, x2))
    declare(np.vecmat)(lambda x1, x2, /: call(_matvec, call(np.matrix_transpose, x2), x1))


@declare(np.kron)
def _kron(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    rank, dtype = max(a.value.rank, b.value.rank), result_dtype(a, b)
    outer, inner = ([ONE] * (rank - x.value.rank) + shape_of(x.value) for x in (a, b))
    if not rank:
        return call(np.multiply, a, b)
    interleaved = [size for pair in zip(outer, inner, strict=True) for size in pair]
    first, second = (
        spread(tensor(x, dtype), interleaved, range(2 * (rank - x.value.rank) + parity, 2 * rank, 2))
        for parity, x in enumerate((a, b))
    )
    products = (ew.bitwise_and if dtype.kind == "b" else ew.multiply)(first, second)
    return result(resized(products, list(map(ew.multiply, outer, inner))), a, b)


@declare()
def _refuse_planar(vectors: NDArray) -> None:
    """The size may only be known at run time, and so may the refusal."""
    problem = "`np.cross` of vectors with 2 components, which NumPy deprecates, is not supported"
    is_spatial = ew.not_equal(shape_of(vectors.value)[-1], 2)
    refuse_unless(is_spatial, problem, "write `a[0] * b[1] - a[1] * b[0]`")


@declare(compiled=True)
def _components(vectors: Any, axis: Any) -> Any:
    vectors = np.moveaxis(vectors, axis, -1)
    _refuse_planar(vectors)
    if vectors.shape[-1] != 3:
        raise ValueError("incompatible dimensions for cross product (dimension must be 3)")
    return vectors[..., 0], vectors[..., 1], vectors[..., 2]


@declare(np.cross, compiled=True, split="arrays")
def _cross(a: Any, b: Any, *, axis: Any = None) -> Any:
    a, b, axis = np.asarray(a), np.asarray(b), -1 if axis is None else axis
    if a.ndim == 0 or b.ndim == 0:
        raise ValueError("At least one array has zero dimension")
    (ax, ay, az), (bx, by, bz) = _components(a, axis), _components(b, axis)
    first = ay * bz - az * by
    found = np.empty((*first.shape, 3), first.dtype)
    found[..., 0], found[..., 1], found[..., 2] = first, az * bx - ax * bz, ax * by - ay * bx
    return np.moveaxis(found, -1, axis)
