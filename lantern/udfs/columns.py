"""Arrow columns of numbers, arrays and ML vectors as NumPy arrays, and back. Nothing here visits rows one by one."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa

SPARSE, DENSE = 0, 1  # the `type` field of an ML vector
_VECTOR_FIELDS = ["type", "size", "indices", "values"]


class Arrays(NamedTuple):
    """A column of arrays of one rank, each with its own shape."""

    values: np.ndarray
    starts: np.ndarray  # one more than there are rows
    shapes: np.ndarray  # (rows, rank)


class Vectors(NamedTuple):
    """A column of ML vectors. A dense one has no indices."""

    sizes: np.ndarray
    is_sparse: np.ndarray
    indices: Arrays
    values: Arrays


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind)


def is_vector(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and [field.name for field in kind] == _VECTOR_FIELDS


def element_and_rank(kind: pa.DataType) -> tuple[pa.DataType, int]:
    rank = 0
    while is_list(kind):
        kind, rank = kind.value_type, rank + 1
    return kind, rank


def dtype_for(kind: pa.DataType, name: str, others: str = "") -> np.dtype:
    """That of the numbers in such a column. The refusal also lists the `others` that the caller takes."""
    element, _ = element_and_rank(kind)
    if is_vector(kind) or pa.types.is_decimal(element) or pa.types.is_null(element):
        return np.dtype(np.float64)
    if pa.types.is_integer(element):
        return np.dtype(np.int64)
    if pa.types.is_floating(element) or pa.types.is_boolean(element):
        return np.dtype(element.to_pandas_dtype())
    raise TypeError(
        f"{name} is of type {kind}, but Lantern takes only {others}numbers, booleans, arrays of them and ML vectors"
    )


def refuse_nulls(column: pa.Array, name: str) -> None:
    if column.null_count:
        raise ValueError(f"{name} holds a null; drop those rows or fill them in")


def numbers_of(column: pa.Array, name: str) -> np.ndarray:
    """It may be Arrow's own memory, which cannot be written."""
    refuse_nulls(column, name)
    dtype = dtype_for(column.type, name)
    return np.asarray(column.cast(pa.from_numpy_dtype(dtype)).to_numpy(zero_copy_only=False), dtype)


def arrays_of(column: pa.Array, name: str) -> Arrays:
    _, rank = element_and_rank(column.type)
    owners, shapes = np.arange(len(column)), np.zeros((len(column), rank), np.int64)
    for axis in range(rank):
        refuse_nulls(column, name)
        lengths = column.value_lengths().to_numpy()
        shapes[owners, axis] = lengths
        if np.any(shapes[owners, axis] != lengths):
            raise ValueError(f"{name} is ragged: the arrays within one of its rows differ in length; pad them")
        column = column.flatten()
        if axis + 1 < rank:
            owners = np.repeat(owners, lengths)
    return Arrays(numbers_of(column, name), starts_of(shapes.prod(1)), shapes)


def starts_of(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)])


def vectors_of(column: pa.Array, name: str) -> Vectors:
    refuse_nulls(column, name)
    kinds, sizes, indices, values = column.flatten()
    is_sparse, stored = kinds.to_numpy() == SPARSE, arrays_of(values, name)
    return Vectors(
        np.where(is_sparse, sizes.fill_null(0).to_numpy(), stored.shapes[:, 0]),
        is_sparse,
        arrays_of(indices.fill_null([]), name),
        stored,
    )


def nested(values: pa.Array, shapes: np.ndarray, is_null: np.ndarray | None = None) -> pa.Array:
    """The column whose rows have these shapes, given all their elements in order."""
    for axis in reversed(range(shapes.shape[1])):
        starts = starts_of(np.repeat(shapes[:, axis], shapes[:, :axis].prod(1)))
        mask = pa.array(is_null) if axis == 0 and is_null is not None else None
        values = pa.ListArray.from_arrays(pa.array(starts, pa.int32()), values, mask=mask)
    return values
