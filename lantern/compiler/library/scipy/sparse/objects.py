"""Sparse matrices as the objects that SciPy has: how they come in, and how they are made of entries."""

from __future__ import annotations

import dataclasses
from functools import partial
from typing import Any, NoReturn

import numpy as np
from scipy import sparse

from lantern import trees
from lantern._runtime import Kind, Layout
from lantern.compiler.boundary import actions
from lantern.compiler.library.numpy.matrices import as_matrix
from lantern.compiler.library.numpy.operands import array_rule
from lantern.compiler.library.scipy.limits import refuse_if
from lantern.compiler.library.scipy.sparse.cells import entries_of_cells, fill
from lantern.compiler.library.scipy.sparse.diagonals import entries_of_diagonals
from lantern.compiler.library.scipy.sparse.entries import (
    Entries,
    canonical,
    changed,
    copied,
    in_format,
    without_dropped,
)
from lantern.compiler.ops.questions import may_be_written
from lantern.compiler.stage.branches import over_choices
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.containers import LibraryObject
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.operators import is_instance
from lantern.compiler.stage.outputs import throw, tied_to
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.protocols import binary
from lantern.compiler.stage.real_only import refuse_complex
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.steps import Fetched
from lantern.compiler.stage.target import current_target
from lantern.compiler.stage.values import NDArray, Poison, is_complex, number


def _classes(*formats: str) -> tuple[type, ...]:
    return tuple(getattr(sparse, f"{format}_{kind}") for format in formats for kind in ("array", "matrix"))


COMPRESSED, COO, DIA = _classes("csr", "csc"), _classes("coo"), _classes("dia")
LIL, DOK = _classes("lil"), _classes("dok")
STORED, KEYED = COMPRESSED + COO + DIA, LIL + DOK  # in arrays, and as `cells`
ALL = STORED + KEYED
MATRICES = tuple(cls for cls in ALL if issubclass(cls, sparse.spmatrix))
ARRAYS = tuple(cls for cls in ALL if cls not in MATRICES)

IS_CANONICAL = ".is_canonical"
WITH_DROPPED = ".with_dropped"  # None, or its `Entries` with those that SciPy has dropped
_LARGEST_NARROW_INDEX = 2**31 - 1


def _constant_parts(cls: Any) -> dict[str, Any]:
    flags = {"has_canonical_format": False} if cls in COO else {}
    return {"maxprint": 50, **flags, IS_CANONICAL: False, WITH_DROPPED: None}


def _names(cls: type) -> tuple[str, ...]:
    return "_shape", "data", *trees.pattern_names(cls), *_constant_parts(cls)


def _require_cpu() -> None:
    if not current_target().has_sparse_kernels:
        refuse("sparse matrices are not supported on a GPU", "keep the call's arrays on the CPU, or make them dense")


def _imported(fetched: Fetched) -> LibraryObject:
    """The number of entries is never compiled in. Nor are SciPy's notes on their order, which come and go."""
    _require_cpu()
    inputs, cls = current_inputs(), type(fetched.object)
    inputs.expect(fetched, Layout(Kind.INSTANCE, cls))
    own = inputs.attribute(fetched, "__dict__")
    parts, data = _constant_parts(cls), inputs.entry(own, "data")
    shape = inputs.entry(own, "_shape")
    if shape.free_inputs:  # these numbers are sizes, and not settings
        shape = shape._replace(free_inputs=dataclasses.replace(shape.free_inputs, structure=shape.has_free_sizes))
    parts["_shape"] = inputs.bring(shape)
    if cls in DIA:
        parts |= {"data": inputs.bring(data), "offsets": inputs.vector_of_any_length(inputs.entry(own, "offsets"))}
    elif cls in COO:
        inputs.expect(coords := inputs.entry(own, "coords"), Layout(Kind.SEQUENCE, tuple, index=len(coords.object)))
        parts["data"] = inputs.vector_of_any_length(data)
        parts["coords"] = tuple(
            inputs.vector_of_any_length(inputs.item(coords, n), data) for n in range(len(coords.object))
        )
    else:
        parts["data"], parts["indptr"] = inputs.vector_of_any_length(data), inputs.bring(inputs.entry(own, "indptr"))
        parts["indices"] = inputs.vector_of_any_length(inputs.entry(own, "indices"), data)
    outside = tied_to(fetched, parts.__getitem__, actions.update_attribute)
    return LibraryObject(parts, cls=cls, names=_names(cls), outside=outside, born=0)


def _unsupported(fetched: Fetched) -> Poison:
    current_inputs().expect(fetched, Layout(Kind.INSTANCE, cls := type(fetched.object)))
    return Poison(f"is a {cls.__name__}, which cannot come from outside", "convert it with `.tocsr()`", born=0)


for _cls in STORED:
    declare(instances=_cls)(lambda fetched: current_inputs().once(fetched, _imported))
for _cls in _classes("bsr") + KEYED:
    declare(instances=_cls)(_unsupported)

declare(sparse.issparse)(lambda x: is_instance(x, (sparse.sparray, sparse.spmatrix)))
declare(sparse.isspmatrix)(lambda x: is_instance(x, sparse.spmatrix))


def _define_test(cls: type) -> None:
    declare(getattr(sparse, f"isspmatrix_{cls.__name__[:3]}"))(lambda x: is_instance(x, cls))


for _cls in MATRICES:
    _define_test(_cls)


@declare()
def part(x: LibraryObject, name: str) -> Any:
    return x.load(name)


@declare(split="none")
def set_part(x: LibraryObject, name: str, value: Any) -> None:
    if x.peek(name) is not value:
        x.store(name, value)


@declare()
def format_of(cls: Any) -> str:
    return cls._format


@declare()
def class_like(cls: type, format: Any) -> type:
    """An array if `cls` is, and a matrix if it is."""
    if static(format, "`format`") == "bsr":
        refuse('the sparse format "bsr" is not supported', 'use "csr"')
    if format not in ("csr", "csc", "coo", "dia", "lil", "dok"):
        throw(ValueError, "Format {} is unknown.", format)
    return _classes(format)[cls in MATRICES]


@declare()
def instance(
    cls: type, shape: tuple[Any, ...], data: Any, *pattern: Any, is_canonical: Any = False, whole: Any = None
) -> LibraryObject:
    _require_cpu()
    parts = dict(zip(_names(cls), [shape, data, *pattern], strict=False)) | _constant_parts(cls)
    return LibraryObject(parts | {IS_CANONICAL: is_canonical, WITH_DROPPED: whole}, cls=cls, names=_names(cls))


class _Keyed(LibraryObject):
    def parts(self) -> NoReturn:
        refuse(f"a transformation cannot look into a {self.cls.__name__}", "convert it with `.tocsr()`")

    def maker(self) -> Any:
        return partial(actions.make_keyed_matrix, self.cls)


@declare()
def keyed(cls: type, shape: tuple[Any, ...], dtype: Any, cells: Any) -> LibraryObject:
    _require_cpu()
    if (dtype := call(np.dtype, dtype)).kind == "c":
        refuse_complex(cls.__name__)
    return _Keyed({"_shape": shape, "dtype": dtype, "cells": cells}, cls=cls, names=("_shape", "dtype", "cells"))


@declare()
def _require_supported(x: LibraryObject) -> None:
    _require_cpu()
    if is_complex(x.load("data")):
        refuse_complex(x.cls.__name__)
    if len(x.load("_shape")) > 2:
        refuse("a sparse array with more than two axes is not supported", "reshape it to two")


@declare(compiled=True)
def shape_as_matrix(shape: Any) -> Any:
    return (1, shape[0]) if len(shape) == 1 else shape


@declare(compiled=True)
def stored_entries(x: Any) -> Any:
    """Just what SciPy stores, in the matrix's own arrays. Not for the format "dia"."""
    _require_supported(x)
    data, shape, format = part(x, "data"), shape_as_matrix(part(x, "_shape")), format_of(type(x))
    if format == "coo":
        minor = part(x, "coords")[-1]
        major, expected = part(x, "coords")[0] if x.ndim == 2 else np.zeros_like(minor), len(minor)
    else:
        minor, major, expected = part(x, "indices"), part(x, "indptr"), shape[format == "csc"] + 1
    if (
        data.ndim != 1
        or minor.ndim != 1
        or major.ndim != 1
        or minor.dtype.kind not in "iu"
        or major.dtype.kind not in "iu"
    ):
        raise ValueError("the sparse matrix is malformed: it must hold vectors, with integers for indices")
    if len(data) != len(minor) or len(major) != expected or shape[0] < 0 or shape[1] < 0:
        raise ValueError("the sparse matrix is malformed: the lengths of its arrays do not fit each other or its shape")
    dtype = index_dtype(minor, major)
    major, minor = major.astype(dtype, copy=False), minor.astype(dtype, copy=False)
    rows, columns = (minor, major) if format == "csc" else (major, minor)
    return Entries(data, rows, columns, shape, format, part(x, IS_CANONICAL))


@array_rule
def index_dtype(*indices: NDArray) -> np.dtype:
    return np.dtype(np.int32 if all(np.can_cast(x.value.dtype, np.int32) for x in indices) else np.int64)


@declare()
def may_have_dropped(x: LibraryObject) -> bool:
    return x.cls in STORED and x.peek(WITH_DROPPED) is not None


@declare(split="none")
def _may_be_written(*arrays: Any) -> Any:
    answers = [over_choices(lambda x: number(may_be_written(x.value), bool), [each]) for each in arrays]
    return binary("|", binary("|", answers[0], answers[1]), answers[2])


@declare(compiled=True)
def entries_of(x: Any) -> Any:
    """With those that SciPy has dropped, unless the program writes to what is stored, which they would not follow."""
    if type(x) in KEYED:
        return entries_of_cells(part(x, "cells"), x.shape, x.dtype, fitting_dtype(np.int32, x.shape))
    if x.format == "dia":
        _require_supported(x)
        shape = part(x, "_shape")
        return entries_of_diagonals(part(x, "data"), part(x, "offsets"), shape, fitting_dtype(np.int32, shape))
    stored = stored_entries(x)
    return _with_dropped_entries(stored, part(x, WITH_DROPPED)) if may_have_dropped(x) else stored


@declare(compiled=True, split="all")
def _with_dropped_entries(stored: Any, whole: Any) -> Any:
    if whole is None or _may_be_written(stored.values, stored.rows, stored.columns):
        return changed(copied(stored), dropped=np.zeros(len(stored.values), bool))
    return changed(whole, shape=stored.shape, is_canonical=stored.is_canonical)


@declare()
def _is_known_to_be_huge(shape: tuple[Any, ...]) -> bool:
    return any(type(size) is int and size > _LARGEST_NARROW_INDEX for size in shape)


@declare(compiled=True)
def fitting_dtype(dtype: Any, shape: Any) -> Any:
    """For the indices of a matrix of this shape, if `dtype` is too narrow."""
    if np.dtype(dtype) == np.int64 or _is_known_to_be_huge(shape):
        return np.dtype(np.int64)
    remedy = "use a sparse array, and not a matrix, with 64-bit indices"
    refuse_if(max(shape) > _LARGEST_NARROW_INDEX, "this shape, found at run time, needs 64-bit indices", remedy)
    return np.dtype(np.int32)


@declare(compiled=True)
def _with_indices_for(cls: Any, e: Any) -> Any:
    """SciPy's matrices narrow their indices where they can, and its arrays do not."""
    dtype = fitting_dtype(np.int32 if cls in MATRICES else index_dtype(e.rows, e.columns), e.shape)
    if dtype.itemsize < e.rows.dtype.itemsize or dtype.itemsize < e.columns.dtype.itemsize:
        for indices in e.rows, e.columns:
            if np.any(indices != indices.astype(dtype)):
                raise ValueError("the sparse matrix is malformed, or has too many entries for 32-bit indices")
    return changed(e, rows=e.rows.astype(dtype, copy=False), columns=e.columns.astype(dtype, copy=False))


@declare(compiled=True)
def holding(cls: Any, stored: Any, ndim: int = 2, whole: Any = None) -> Any:
    """An object that shares the arrays of the entries, which have its format."""
    e = _with_indices_for(cls, stored)
    shape = e.shape[2 - ndim :]
    whole = None if whole is None else copied(_with_indices_for(cls, whole))
    pattern = (e.columns, e.rows) if e.format == "csr" else (e.rows, e.columns)
    arrays = (pattern[2 - ndim :],) if e.format == "coo" else pattern
    return instance(cls, shape, e.values, *arrays, is_canonical=e.is_canonical, whole=whole)


@declare(compiled=True)
def made(cls: Any, e: Any, ndim: int = 2) -> Any:
    """An object with arrays of its own. Not of the format "dia"."""
    if cls in KEYED:
        cells: dict[int, Any] = {}
        fill(cells, canonical(in_format(e, "csr")))
        return keyed(cls, e.shape, e.values.dtype, cells)
    e = in_format(e, format_of(cls))
    return holding(cls, copied(without_dropped(e)), ndim, None if e.dropped is None else e)


@declare(compiled=True)
def sharing(x: Any, cls: Any, change: Any, ndim: int) -> Any:
    """An object that shares with `x` the arrays which `change` leaves alone."""
    return holding(cls, change(stored_entries(x)), ndim, change(entries_of(x)) if may_have_dropped(x) else None)


@declare(compiled=True)
def dense_like(x: Any, array: Any) -> Any:
    return as_matrix(array) if isinstance(x, MATRICES) else array
