"""The reductions that the IR has a primitive for: sums, extremes and truth."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.ir.nodes import ONE, Value, constant
from lantern.compiler.ir.types import BOOL, FLOAT, INT
from lantern.compiler.library.numpy.operands import ARRAYS, axes_of, broadcast_into, operand, result, supported, tensor
from lantern.compiler.library.numpy.search_kernels import counted_marks, is_long_in_memory, may_be_long_mask
from lantern.compiler.library.numpy.ufuncs import deliver
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.reductions import identity_of, reduce
from lantern.compiler.ops.sizes import dim, shape_of
from lantern.compiler.ops.views import product, spread
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.outputs import require_that, throw
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray, python_type


def reduction_axes(axis: Any, rank: int) -> tuple[int, ...]:
    """A ufunc's reduction takes no list of axes, and lets a scalar pass for a vector."""
    if python_type(axis) is list:
        throw(TypeError, "'list' object cannot be interpreted as an integer")
    return () if not rank and static(axis, "an axis") in (0, -1) else tuple(sorted(axes_of(axis, rank)))


def reduced(x: Value, combine: ew.Elementwise, axis: Any, keepdims: Any) -> Value:
    axes = reduction_axes(axis, x.rank)
    found = reduce(x, combine=ew.maximum if combine is ew.add and x.dtype == BOOL else combine, axes=axes)
    if not static(keepdims, "`keepdims`"):
        return found
    sizes = [ONE if n in axes else dim(x, axis=n) for n in range(x.rank)]
    return spread(found, sizes, [n for n in range(x.rank) if n not in axes])


def masked(x: Value, where: Any, neutral: Value) -> Value:
    """With `neutral` in place of the elements that a reduction is to leave out."""
    return x if where is True else ew.select(_mask(where, x), x, neutral)


def _mask(where: Any, x: Value) -> Value:
    if isinstance(where, NDArray) and where.value.dtype != BOOL:
        throw(TypeError, "`where` must be an array of booleans")
    return broadcast_into(tensor(where, BOOL), shape_of(x))


def count_along(x: Value, axis: Any) -> Value:
    return product([dim(x, axis=n) for n in axes_of(axis, x.rank)])


def _delivered(found: Value, out: Any, a: Any) -> Any:
    """Unlike a ufunc, a reduction does not broadcast into `out`, and may compute in its dtype."""
    if isinstance(out, NDArray):
        if out.value.dtype != found.dtype:
            refuse(f"this reduction gives {found.dtype}, but `out` holds {out.value.dtype}", "assign to `out[...]`")
        complaint = "output parameter for reduction operation has the wrong shape"
        require_that(constant(out.value.rank == found.rank, BOOL), ValueError, complaint)
        for size, wanted in zip(shape_of(out.value), shape_of(found), strict=True):
            require_that(ew.equal(size, wanted), ValueError, complaint)
    return deliver(found, out, a)


@declare()
def stored(found: Any, out: Any) -> Any:
    """The result of a reduction that has been computed apart, in `out` if there is one."""
    return found if out is None else _delivered(tensor(found), out, found)


def accumulator(dtype: np.dtype) -> np.dtype:
    """Narrow integers are summed in 64 bits."""
    return dtype if dtype.kind in "fc" else np.dtype(np.uint64 if dtype.kind == "u" else np.int64)


@declare(np.sum, method=(ARRAYS, "sum"), folds=True)
def _sum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    x = tensor(a := operand(a))
    x = ew.cast(x, dtype=accumulator(x.dtype) if dtype is None else supported(dtype))
    found = reduced(masked(x, where, constant(0, x.dtype)), ew.add, axis, keepdims)
    add = ew.bitwise_or if x.dtype == BOOL else ew.add
    return _delivered(found if initial is None else add(tensor(initial, x.dtype), found), out, a)


@declare(np.mean, method=(ARRAYS, "mean"))
def _mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Any:
    x = tensor(a := operand(a))
    wanted = supported(dtype) if dtype is not None else x.dtype if x.dtype.kind in "fc" else FLOAT
    total = reduced(masked(ew.cast(x, dtype=wanted), where, constant(0, wanted)), ew.add, axis, keepdims)
    count = (
        count_along(x, axis) if where is True else reduced(ew.cast(_mask(where, x), dtype=INT), ew.add, axis, keepdims)
    )
    real = wanted if wanted.kind in "fc" else FLOAT
    mean = ew.divide(ew.cast(total, dtype=real), ew.cast(count, dtype=real))
    return _delivered(ew.cast(mean, dtype=wanted), out, a)


def _define_extreme(combine: ew.Elementwise, name: str, *functions: Any) -> None:
    @declare(*functions, method=(ARRAYS, name), folds=True)
    def extreme(
        a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, initial: Any = None, where: Any = True
    ) -> Any:
        x = tensor(a := operand(a))
        if initial is None:
            if where is not True:
                throw(ValueError, "reduction operation {!r} needs `initial` to use a mask", combine.name)
            complaint = "zero-size array to reduction operation {} which has no identity"
            require_that(
                ew.greater(count_along(x, reduction_axes(axis, x.rank)), 0), ValueError, complaint, combine.name
            )
        found = reduced(masked(x, where, identity_of(combine, x.dtype)), combine, axis, keepdims)
        return _delivered(found if initial is None else combine(found, tensor(initial, x.dtype)), out, a)


@declare()
def _truth_of_all_elements(a: Any, is_any: bool) -> Any:
    return result(reduced(tensor(a), ew.maximum if is_any else ew.minimum, None, False))


@declare(compiled=True)
def _truth_of_mask(a: Any, is_any: bool) -> Any:
    """The first element that decides it ends the search."""
    if is_long_in_memory(a, "b"):
        return np.bool_((counted_marks(a, is_any, 1) > 0) == is_any)
    return _truth_of_all_elements(a, is_any)


def _define_truth(combine: ew.Elementwise, function: Any) -> None:
    @declare(function, method=(ARRAYS, function.__name__), folds=True)
    def truth(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True) -> Any:
        if axis is None and out is None and keepdims is False and where is True and may_be_long_mask(a):
            return call(_truth_of_mask, a, function is np.any)
        x = masked(tensor(a := operand(a), BOOL), where, identity_of(combine, BOOL))
        return _delivered(reduced(x, combine, axis, keepdims), out, a)


_define_extreme(ew.maximum, "max", np.max, np.amax)
_define_extreme(ew.minimum, "min", np.min, np.amin)
_define_truth(ew.maximum, np.any)
_define_truth(ew.minimum, np.all)
