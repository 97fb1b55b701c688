"""The constructors of the classes, and what changes only a matrix's format, dtype, shape or order."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from scipy import sparse

from lantern.compiler.library.numpy.matrices import plain_array
from lantern.compiler.library.numpy.operands import setting
from lantern.compiler.library.scipy.limits import refuse_use
from lantern.compiler.library.scipy.sparse.diagonals import check_diagonals, diagonals_of, transposed_diagonals
from lantern.compiler.library.scipy.sparse.entries import (
    Entries,
    canonical,
    changed,
    checked_coordinates,
    in_format,
    may_vary,
    to_dense,
    transposed,
    without_zeros,
)
from lantern.compiler.library.scipy.sparse.objects import (
    ALL,
    COMPRESSED,
    COO,
    DIA,
    KEYED,
    MATRICES,
    class_like,
    dense_like,
    entries_of,
    fitting_dtype,
    format_of,
    holding,
    index_dtype,
    instance,
    keyed,
    made,
    part,
    shape_as_matrix,
    sharing,
)
from lantern.compiler.library.scipy.sparse.structure import with_data
from lantern.compiler.library.scipy.sparse.tidying import present_entries, replace_entries
from lantern.compiler.library.slopes import derivative_order
from lantern.compiler.ops.sparse_patterns import TRANSPOSED
from lantern.compiler.stage.rules import declare


@declare(compiled=True)
def made_in_any_format(cls: Any, e: Any, ndim: int = 2) -> Any:
    return instance(cls, e.shape, *diagonals_of(canonical(e))) if cls in DIA else made(cls, e, ndim)


@declare(compiled=True)
def entries_in(x: Any, format: str) -> Any:
    """As SciPy's conversion gives them, which from "coo" sums the duplicates."""
    e = in_format(present_entries(x), format)
    return canonical(e) if x.format == "coo" and format != "coo" else e


@declare(method=(ALL, "asformat"), compiled=True)
def as_format(x: Any, format: Any, copy: Any = False) -> Any:
    if format is None or setting(format, "`format`") == x.format:
        return x.copy() if copy else x
    cls = class_like(type(x), format)
    if x.ndim == 1 and format == "dok":
        refuse_use("sparse.dok_array", "one axis", "give it two")
    if x.ndim == 1 and format in ("csc", "dia", "lil"):
        raise ValueError("an array with one axis cannot have this format")
    if format == "coo" and type(x) in COMPRESSED and not copy:
        return sharing(x, cls, lambda e: in_format(e, "coo"), x.ndim)
    return made_in_any_format(cls, entries_in(x, format if cls in COMPRESSED else "coo"), x.ndim)


def _define_conversion(format: str) -> None:
    @declare(method=(ALL, f"to{format}"), compiled=True)
    def convert(x: Any, copy: Any = None) -> Any:
        return as_format(x, format, (x.format, format) == ("csc", "coo") if copy is None else copy)


for _format in "csr", "csc", "coo", "dia", "bsr", "dok", "lil":
    _define_conversion(_format)


@declare(method=(ALL, "copy"), compiled=True)
def _copy(x: Any) -> Any:
    return with_data(x, part(x, "data").copy()) if x.format == "dia" else made(type(x), present_entries(x), x.ndim)


@declare(method=(ALL, "astype"), compiled=True)
def _as_type(x: Any, dtype: Any, casting: Any = "unsafe", copy: Any = True) -> Any:
    if np.dtype(dtype) == x.dtype:
        return x.copy() if copy else x
    if not np.can_cast(x.dtype, dtype, casting):
        raise TypeError("the values cannot be cast to this dtype under this rule")
    if x.format == "dia":
        return with_data(x, x.data.astype(dtype))
    e = entries_of(x)
    return made(type(x), canonical(changed(e, values=e.values.astype(dtype))), x.ndim)


@declare(method=(MATRICES, "asfptype"), compiled=True)
def as_floats(x: Any) -> Any:
    return x if x.dtype.kind == "f" else x.astype(np.promote_types(x.dtype, np.float32))


@declare(method=(ALL, "conj", "conjugate"), compiled=True)
def _conjugate(x: Any, copy: Any = True) -> Any:
    entries_of(x)
    return x.copy() if copy else x


declare(attribute=(ALL, "real"), compiled=True)(lambda x: x.conj())


@declare(method=(ALL, "toarray"), compiled=True)
def _to_array(x: Any, order: Any = None) -> Any:
    found = to_dense(entries_of(x))
    found = found[0] if x.ndim == 1 else found
    return found if order is None else np.array(found, order=order)


declare(method=(ALL, "todense"), compiled=True)(lambda x, order=None: dense_like(x, x.toarray(order)))


@declare(method=(ALL, "transpose"), attribute=(ALL, "T"), compiled=True)
def _transpose(x: Any, axes: Any = None, copy: Any = False) -> Any:
    if axes is not None and tuple(axes) != (1, 0):
        refuse_use("sparse", "these `axes` of a transpose", "leave them out")
    if x.format == "dia":
        return instance(type(x), x.shape[::-1], *transposed_diagonals(x.data, x.offsets, x.shape))
    if isinstance(x, KEYED):
        return made(type(x), transposed(entries_of(x)))
    found = x if x.ndim == 1 else sharing(x, class_like(type(x), _transposed_format(x.format)), transposed, 2)
    return found.copy() if copy else found


@declare()
def _transposed_format(format: str) -> str:
    return TRANSPOSED[format]


@declare(compiled=True)
def checked_shape(cls: Any, shape: Any) -> Any:
    shape = tuple(operator.index(size) for size in shape)
    if len(shape) == 1 and cls is sparse.dok_array:
        refuse_use("sparse.dok_array", "one axis", "give it two")
    if len(shape) > 2 and cls is sparse.coo_array:
        refuse_use("sparse.coo_array", "more than two axes", "reshape it to two")
    if len(shape) != 2 and not (len(shape) == 1 and cls in (sparse.coo_array, sparse.csr_array)):
        raise ValueError("this class of sparse matrices cannot have so many axes")
    if min(shape) < 0:
        raise ValueError("a shape cannot be negative")
    return shape


@declare(method=(ALL, "reshape"), compiled=True)
def _reshape(x: Any, *shape: Any, order: Any = "C", copy: Any = False) -> Any:
    sizes = tuple(shape[0]) if len(shape) == 1 and isinstance(shape[0], tuple | list) else shape
    count, given = math.prod(x.shape), math.prod([size for size in sizes if size >= 0])
    cls = class_like(type(x), "lil" if x.format == "lil" else "coo")
    sizes = checked_shape(cls, tuple(size if size >= 0 else count // max(given, 1) for size in sizes))
    if math.prod(sizes) != count:
        raise ValueError(f"cannot reshape a sparse matrix of shape {x.shape} into {sizes}")
    if sizes == x.shape:
        return x.copy() if copy else x
    height, width = shape_as_matrix(sizes)

    def moved(e: Any) -> Any:
        e = checked_coordinates(e)
        if order == "C":
            rows, columns = np.divmod(e.rows.astype(np.int64) * e.shape[1] + e.columns, max(width, 1))
        else:
            columns, rows = np.divmod(e.columns.astype(np.int64) * e.shape[0] + e.rows, max(height, 1))
        dtype = fitting_dtype(e.rows.dtype, (height, width))
        return Entries(e.values, rows.astype(dtype), columns.astype(dtype), (height, width), "coo", False, e.dropped)

    if isinstance(x, COMPRESSED + COO) and not copy:
        return sharing(x, cls, moved, len(sizes))
    return made(cls, moved(entries_of(x)), len(sizes))


@declare(method=(COMPRESSED + COO, "eliminate_zeros"), compiled=True)
def _eliminate_zeros(x: Any) -> None:
    replace_entries(x, without_zeros(present_entries(x)))


@declare(method=(COMPRESSED, "sorted_indices"), compiled=True)
def _sorted_indices(x: Any) -> Any:
    found = x.copy()
    found.sort_indices()
    return found


@declare(compiled=True, split="arrays")
def entries_of_dense(dense: Any) -> Any:
    dense = np.atleast_2d(dense)
    height, width = dense.shape
    dtype = fitting_dtype(np.int32, (height, width))
    if derivative_order() and dense.dtype.kind == "f":
        rows, columns = np.nonzero((dense != 0) | may_vary(dense))
    else:
        rows, columns = np.nonzero(dense)
    values = dense[rows, columns]
    dropped = values == 0 if derivative_order() and dense.dtype.kind == "f" else None
    return Entries(values, rows.astype(dtype), columns.astype(dtype), (height, width), "coo", True, dropped)


@declare(compiled=True, split="arrays")
def _indices(given: Any) -> Any:
    indices = np.asarray(given)
    if indices.ndim != 1:
        raise ValueError("the indices of a sparse matrix must be vectors")
    return indices.astype(index_dtype(indices), copy=False)


@declare(compiled=True, split="arrays")
def _from_coordinates(cls: Any, data: Any, coords: Any, shape: Any) -> Any:
    coords = tuple(_indices(coords[axis]) for axis in range(setting(len(coords), "the number of axes")))
    if shape is None and len(coords[0]) == 0:
        raise ValueError("cannot infer the shape from no indices")
    shape = checked_shape(cls, tuple(int(np.max(each)) + 1 for each in coords) if shape is None else shape)
    if len(coords) != len(shape) or data.ndim != 1:
        raise ValueError("a sparse matrix needs a vector of values, and one of indices for each axis")
    for indices, size in zip(coords, shape, strict=True):
        if len(indices) != len(data):
            raise ValueError("all index and data arrays must have the same length")
        if np.any((indices < 0) | (indices >= size)):
            raise ValueError(f"an index is negative, or exceeds the shape {shape}")
    dtype = index_dtype(*coords)
    rows = coords[0].astype(dtype, copy=False) if len(shape) == 2 else np.zeros(len(data), dtype)
    e = Entries(data, rows, coords[-1].astype(dtype, copy=False), shape_as_matrix(shape), "coo")
    return holding(cls, e, len(shape)) if cls in COO else made(cls, canonical(in_format(e, format_of(cls))), len(shape))


@declare(compiled=True, split="arrays")
def _from_pointers(cls: Any, data: Any, indices: Any, indptr: Any, shape: Any) -> Any:
    indices, indptr, is_by_rows = _indices(indices), _indices(indptr), format_of(cls) == "csr"
    if shape is None:
        shape = (len(indptr) - 1, int(np.max(indices)) + 1)[:: 1 if is_by_rows else -1]
    shape = checked_shape(cls, shape)
    if data.ndim != 1 or len(data) != len(indices) or len(indptr) != shape_as_matrix(shape)[not is_by_rows] + 1:
        raise ValueError(f"the lengths of data, indices and indptr do not fit each other, or the shape {shape}")
    count, dtype = indptr[-1], index_dtype(indices, indptr)
    if indptr[0] != 0 or not 0 <= count <= len(indices):
        raise ValueError("indptr must start with 0, and end within the indices")
    pattern = indptr.astype(dtype, copy=False), indices[:count].astype(dtype, copy=False)
    rows, columns = pattern if is_by_rows else pattern[::-1]
    return holding(cls, Entries(data[:count], rows, columns, shape_as_matrix(shape), format_of(cls)), len(shape))


@declare(compiled=True, split="arrays")
def from_diagonals(cls: Any, data: Any, offsets: Any, shape: Any) -> Any:
    if shape is None:
        raise ValueError("expected a shape argument")
    shape = checked_shape(cls, shape)
    data, offsets = np.atleast_2d(data), np.atleast_1d(np.asarray(offsets, fitting_dtype(np.int32, shape)))
    check_diagonals(data, offsets)
    if np.sum(offsets[:, None] == offsets) != len(offsets):
        raise ValueError("offset array contains duplicate values")
    return instance(cls, shape, data, offsets)


@declare(compiled=True)
def empty(cls: Any, shape: Any, dtype: Any) -> Any:
    shape = checked_shape(cls, shape)
    if cls in KEYED:
        return keyed(cls, shape, dtype, {})
    none = np.zeros(0, fitting_dtype(np.int32, shape))
    e = Entries(np.zeros(0, dtype), none, none, shape_as_matrix(shape), "coo", True)
    return made_in_any_format(cls, e, len(shape))


@declare(compiled=True, split="arrays")
def construct(cls: Any, given: Any, shape: Any = None, dtype: Any = None, copy: Any = False) -> Any:
    if sparse.issparse(given):
        found = as_format(given, format_of(cls), copy)
        if found.format == "dia":
            found = instance(cls, found.shape, found.data, found.offsets)
        elif cls in KEYED:
            found = keyed(cls, found.shape, found.dtype, part(found, "cells"))
        else:
            found = sharing(found, cls, lambda e: e, len(checked_shape(cls, found.shape)))
    elif not isinstance(given, tuple):
        dense = np.asarray(plain_array(given))
        ndim = len(checked_shape(cls, np.atleast_2d(dense).shape if cls in MATRICES else dense.shape))
        found = made_in_any_format(cls, entries_of_dense(dense), ndim)
    elif all(isinstance(each, int | np.integer) for each in given):
        found = empty(cls, given, float if dtype is None else dtype)
    else:
        data = np.asarray(given[0], dtype)
        if len(given) == 2 and cls not in KEYED:
            found = (from_diagonals if cls in DIA else _from_coordinates)(cls, data, given[1], shape)
        elif len(given) == 3 and cls in COMPRESSED:
            found = _from_pointers(cls, data, given[1], given[2], shape)
        else:
            raise (TypeError if cls in COO + KEYED else ValueError)("a sparse matrix cannot be made of this tuple")
        return found.copy() if copy else found
    if shape is not None and tuple(shape) != found.shape:
        raise ValueError(f"inconsistent shapes: {shape} != {found.shape}")
    if dtype is None or np.dtype(dtype) == found.dtype:
        return found
    if found.format == "dia":
        return with_data(found, found.data.astype(dtype))
    e = entries_of(found)
    return made(cls, changed(e, values=e.values.astype(dtype)), found.ndim)


def _define_constructor(cls: type) -> None:
    @declare(cls, compiled=True)
    def constructor(arg1: Any, shape: Any = None, dtype: Any = None, copy: Any = False) -> Any:
        return construct(cls, arg1, shape, dtype, copy)


for _cls in ALL:
    _define_constructor(_cls)
