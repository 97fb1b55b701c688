"""Operations on sparse matrices element by element."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from scipy import sparse

from lantern.compiler.library.numpy.matrices import as_matrix, is_array_like, is_scalar, plain_array
from lantern.compiler.library.scipy.limits import refuse_if
from lantern.compiler.library.scipy.sparse.conversions import construct, entries_in, made_in_any_format
from lantern.compiler.library.scipy.sparse.entries import (
    Entries,
    aligned,
    as_marks,
    changed,
    in_format,
    is_known_to_be_one,
    sampled,
    to_dense,
    transposed,
    with_values,
    without_zeros,
)
from lantern.compiler.library.scipy.sparse.objects import (
    ALL,
    ARRAYS,
    DOK,
    KEYED,
    STORED,
    class_like,
    dense_like,
    entries_of,
    made,
    part,
    shape_as_matrix,
)
from lantern.compiler.library.scipy.sparse.structure import with_data
from lantern.compiler.library.scipy.sparse.tidying import present_entries, replace_entries, tidied_entries
from lantern.compiler.library.slopes import derivative_order
from lantern.compiler.stage.rules import declare

KEEP_ZERO = (
    *(np.sin, np.tan, np.arcsin, np.arctan, np.sinh, np.tanh, np.arcsinh, np.arctanh, np.deg2rad, np.rad2deg),
    *(np.expm1, np.log1p, np.sqrt, np.sign, np.rint, np.floor, np.ceil, np.trunc),
)


@declare(compiled=True)
def mapped(x: Any, function: Any, is_linear: bool = False) -> Any:
    """With a function of the stored values."""
    if x.format == "dia":
        return with_data(x, function(x.data))
    e = present_entries(x) if is_linear else tidied_entries(x)
    cls = compressed_class(x) if isinstance(x, KEYED) and not is_linear else type(x)
    return made(cls, with_values(e, function(e.values)), x.ndim)


def _define_function(function: Any) -> None:
    declare(method=(ALL, function.__name__), compiled=True)(lambda x: mapped(x, function))


for _function in KEEP_ZERO:
    _define_function(_function)

declare(method=(ALL, "__abs__"), compiled=True)(lambda x: mapped(x, np.abs))
declare(method=(ALL, "__round__"), compiled=True)(lambda x, ndigits=0: mapped(x, lambda data: np.round(data, ndigits)))


@declare(method=(ALL, "__neg__"), compiled=True)
def _negative(x: Any) -> Any:
    if x.dtype == bool:
        raise NotImplementedError("negating a boolean sparse array is not supported")
    return mapped(x, np.negative, x.format != "lil")


@declare(method=(ALL, "power"), compiled=True, split="arrays")
def _power(x: Any, n: Any, dtype: Any = None) -> Any:
    if not is_scalar(n) or not n:
        raise NotImplementedError("the power of a sparse matrix must be a number other than zero")
    return mapped(x, lambda data: (data if dtype is None else data.astype(dtype)) ** n)


declare(method=(ARRAYS, "__pow__"), compiled=True)(lambda x, n: x.power(n))


@declare(compiled=True)
def scaled(x: Any, factor: Any) -> Any:
    return mapped(x, lambda data: data * factor, True)


@declare(method=(STORED, "__imul__"), compiled=True, split="arrays")
def _scale_in_place(x: Any, factor: Any) -> Any:
    if not is_scalar(factor):
        return NotImplemented
    e = None if x.format == "dia" else entries_of(x)
    if e is None or e.dropped is None:
        data = part(x, "data")
        data *= factor
    else:  # a write would lose the entries that were dropped
        values = e.values.copy()
        values *= factor
        replace_entries(x, with_values(e, values))
    return x


@declare(method=(STORED, "__itruediv__"), compiled=True, split="arrays")
def _divide_in_place(x: Any, divisor: Any) -> Any:
    return _scale_in_place(x, 1.0 / divisor) if is_scalar(divisor) else NotImplemented


declare(method=(STORED + DOK, "__iadd__", "__isub__"))(lambda x, other: NotImplemented)
declare(method=(ALL, "__rtruediv__"))(lambda x, other: NotImplemented)


@declare(compiled=True)
def compressed_class(x: Any) -> Any:
    return class_like(type(x), "csc" if x.format == "csc" else "csr")


@declare(compiled=True)
def _operands(x: Any, other: Any) -> Any:
    """The entries of both, in the format and the dtype of their result."""
    format = "csc" if x.format == "csc" else "csr"
    a, b, dtype = entries_in(x, format), entries_in(other, format), np.promote_types(x.dtype, other.dtype)
    return changed(a, values=a.values.astype(dtype)), changed(b, values=b.values.astype(dtype), shape=a.shape)


@declare(compiled=True)
def _combined(x: Any, other: Any, function: Any) -> Any:
    """Element by element, for a function that gives zero for zeros."""
    if x.shape != other.shape:
        raise ValueError(f"inconsistent shapes {x.shape} and {other.shape}")
    ours, theirs = _operands(x, other)
    a, b = aligned(ours, theirs)
    found, may_have_slopes = changed(a, values=function(a.values, b.values)), True
    if function is np.multiply and derivative_order():
        in_a, in_b = aligned(as_marks(ours), as_marks(theirs))
        may_have_slopes = in_a.values & in_b.values
    stays_diagonal = x.format == other.format == "dia" and function in (np.add, _difference, np.multiply)
    return made_in_any_format(
        type(x) if stays_diagonal else compressed_class(x), without_zeros(found, may_have_slopes), x.ndim
    )


@declare(compiled=True)
def _difference(a: Any, b: Any) -> Any:
    return a != b if a.dtype == bool else a - b


@declare(compiled=True)
def _beside_number(x: Any, number: Any, function: Any) -> Any:
    """For a function that gives zero for zero and this number."""
    e = tidied_entries(x) if x.format in ("csr", "csc") else entries_in(x, "csr")
    found = with_values(e, function(e.values, number))
    return made(compressed_class(x), without_zeros(found, (e.values == 0) | (e.values == number)), x.ndim)


@declare(compiled=True)
def _with_dense(x: Any, other: Any, function: Any) -> Any:
    return dense_like(x, function(x.toarray(), np.broadcast_to(plain_array(other), x.shape)))


@declare(compiled=True)
def _is_dense(x: Any) -> Any:
    return isinstance(x, np.ndarray)


@declare(compiled=True)
def _require_zero(number: Any) -> None:
    if number != 0:
        raise NotImplementedError("adding a nonzero scalar to a sparse array is not supported")


@declare(method=(ALL, "__add__", "__radd__"), compiled=True, split="arrays")
def _add(x: Any, other: Any) -> Any:
    if x.format == "dok" and sparse.issparse(other):
        return _combined(x, other, np.add).todok()
    if is_scalar(other):
        if x.format == "dok":
            refuse_if(other != 0, "a number is added to a sparse matrix", "make it dense")
        _require_zero(other)
        return x.copy()
    if sparse.issparse(other):
        return _combined(other, x, np.add) if x.format == "dia" != other.format else _combined(x, other, np.add)
    return _with_dense(x, other, np.add) if _is_dense(other) else NotImplemented


@declare(method=(ALL, "__sub__"), compiled=True, split="arrays")
def _subtract(x: Any, other: Any) -> Any:
    if is_scalar(other):
        return x + other
    if sparse.issparse(other):
        return _combined(x, other, _difference)
    return _with_dense(x, other, np.subtract) if _is_dense(other) else NotImplemented


@declare(method=(ALL, "__rsub__"), compiled=True, split="arrays")
def _subtract_from(x: Any, other: Any) -> Any:
    if is_scalar(other):
        return -(x + other)
    return _with_dense(x, other, lambda ours, theirs: theirs - ours) if _is_dense(other) else NotImplemented


@declare(compiled=True)
def _stretched_down(e: Any, height: Any) -> Any:
    """A row in the format "coo", so many times."""
    rows = np.repeat(np.arange(height, dtype=e.rows.dtype), len(e.values))
    dropped = None if e.dropped is None else np.tile(e.dropped, height)
    return Entries(
        np.tile(e.values, height), rows, np.tile(e.columns, height), (height, e.shape[1]), "coo", False, dropped
    )


@declare(compiled=True)
def _times_elements(e: Any, dense: Any) -> Any:
    """In the format "coo". Only an axis that is known to have one element stretches to the dense matrix's."""
    e = in_format(e, "coo")
    if is_known_to_be_one(e.shape[0]) and not is_known_to_be_one(dense.shape[0]):
        e = _stretched_down(e, dense.shape[0])
    if is_known_to_be_one(e.shape[1]) and not is_known_to_be_one(dense.shape[1]):
        e = transposed(_stretched_down(transposed(e), dense.shape[1]))
    would_stretch = (e.shape[0] == 1 and dense.shape[0] != 1) or (e.shape[1] == 1 and dense.shape[1] != 1)
    refuse_if(would_stretch, "a sparse matrix whose shape has varied is broadcast", "give it the other's shape")
    return with_values(e, e.values * sampled(dense, e))


@declare(compiled=True)
def _is_known_vector(x: Any) -> Any:
    return x.ndim == 1 or is_known_to_be_one(x.shape[0]) or is_known_to_be_one(x.shape[1])


@declare(compiled=True)
def _times_sparse_elements(x: Any, other: Any) -> Any:
    if x.shape == other.shape:
        return _combined(x, other, np.multiply)
    if not (_is_known_vector(x) or _is_known_vector(other)):
        refuse_if(1 in (*x.shape, *other.shape), "a sparse matrix whose shape has varied is broadcast", "make it dense")
        raise ValueError(f"inconsistent shapes {x.shape} and {other.shape}")
    matrix, vector = (x, other) if _is_known_vector(other) else (other, x)
    found = without_zeros(_times_elements(entries_of(matrix), to_dense(entries_of(vector))))
    is_column = is_known_to_be_one(shape_as_matrix(vector.shape)[1])
    return made(class_like(type(x), "csr") if is_column else compressed_class(matrix), found, max(x.ndim, other.ndim))


@declare(method=(ALL, "multiply"), compiled=True, split="arrays")
def _multiply(x: Any, other: Any) -> Any:
    if is_scalar(other):
        return scaled(x, other)
    if sparse.issparse(other):
        return _times_sparse_elements(x, other)
    if not is_array_like(other):
        return NotImplemented
    dense = np.asarray(plain_array(other))
    if dense.ndim > 2 or all(map(is_known_to_be_one, x.shape)) and not is_known_to_be_one(dense.size):
        return x.toarray() * dense
    ndim = max(x.ndim, dense.ndim)
    if is_known_to_be_one(dense.size) and ndim == x.ndim:
        return scaled(x if x.format != "coo" else x.tocsr(), dense.flatten()[0])
    found = _times_elements(entries_in(x, "csr") if x.format == "coo" else present_entries(x), np.atleast_2d(dense))
    return made_in_any_format(class_like(type(x), "dia" if x.format == "dia" else "coo"), found, ndim)


declare(method=(ARRAYS, "__mul__", "__rmul__"), compiled=True)(lambda x, other: x.multiply(other))


@declare(method=(ALL, "__truediv__"), compiled=True, split="arrays")
def _divide(x: Any, other: Any) -> Any:
    if is_scalar(other) and isinstance(x, KEYED):
        return mapped(x, lambda data: data / other, True)
    if is_scalar(other):
        return scaled(x.astype(np.float64, copy=False), 1 / other)
    if sparse.issparse(other):
        if x.shape != other.shape:
            raise ValueError(f"inconsistent shapes {x.shape} and {other.shape}")
        return dense_like(x, x.astype(np.float64, copy=False).toarray() / other.toarray())
    return x.multiply(np.divide(1, plain_array(other))) if is_array_like(other) else NotImplemented


@declare(compiled=True)
def _beside_dense(x: Any, other: Any, function: Any) -> Any:
    found = function(x.toarray(), np.asarray(plain_array(other)))
    return as_matrix(found) if isinstance(other, np.matrix) else dense_like(x, found)


def _define_extreme(function: Any) -> None:
    @declare(method=(ALL, function.__name__), compiled=True, split="arrays")
    def extreme(x: Any, other: Any) -> Any:
        if sparse.issparse(other):
            return _combined(x, other, function)
        if not is_scalar(other):
            return _beside_dense(x, other, function)
        if function(0, other):
            return construct(type(x), function(x.toarray(), other))
        return _beside_number(x, other, function)


def _define_comparison(name: str, function: Any, opposite: Any) -> None:
    @declare(method=(ALL, f"__{name}__"), compiled=True, split="arrays")
    def compare(x: Any, other: Any) -> Any:
        if sparse.issparse(other):
            if x.shape != other.shape and name in ("eq", "ne"):
                return name == "ne"
            if not function(0, 0):
                return _combined(x, other, function)
            if x.shape != other.shape:
                raise ValueError(f"inconsistent shapes {x.shape} and {other.shape}")
            return construct(compressed_class(x), ~_combined(x, other, opposite).toarray())
        if not is_scalar(other):
            return _beside_dense(x, other, function) if is_array_like(other) else NotImplemented
        if function(0, other):
            return construct(compressed_class(x), function(x.toarray(), other))
        return _beside_number(x, other, function)


_define_extreme(np.maximum)
_define_extreme(np.minimum)
for _pair in ("eq", "ne"), ("lt", "ge"), ("gt", "le"):
    for _name, _opposite in _pair, _pair[::-1]:
        _define_comparison(_name, getattr(operator, _name), getattr(operator, _opposite))
