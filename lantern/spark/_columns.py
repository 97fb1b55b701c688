"""Arrow columns as NumPy arrays, and back. Nothing here visits the rows one by one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse

BLOCK_ROWS = 256  # bounds the memory of densified vectors, and of a model's activations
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


def dtype_for(kind: pa.DataType, name: str) -> np.dtype:
    """That of the numbers in such a column."""
    element, _ = element_and_rank(kind)
    if is_vector(kind) or pa.types.is_decimal(element) or pa.types.is_null(element):
        return np.dtype(np.float64)
    if pa.types.is_integer(element):
        return np.dtype(np.int64)
    if pa.types.is_floating(element) or pa.types.is_boolean(element):
        return np.dtype(element.to_pandas_dtype())
    raise TypeError(
        f"{name} is of type {kind}, but Lantern takes only numbers, booleans, arrays of them and ML vectors"
    )


def _refuse_nulls(column: pa.Array, name: str) -> None:
    if column.null_count:
        raise ValueError(f"{name} holds a null; drop those rows or fill them in")


def numbers_of(column: pa.Array, name: str) -> np.ndarray:
    """It may be Arrow's own memory, which cannot be written."""
    _refuse_nulls(column, name)
    dtype = dtype_for(column.type, name)
    return np.asarray(column.cast(pa.from_numpy_dtype(dtype)).to_numpy(zero_copy_only=False), dtype)


def arrays_of(column: pa.Array, name: str) -> Arrays:
    _, rank = element_and_rank(column.type)
    owners, shapes = np.arange(len(column)), np.zeros((len(column), rank), np.int64)
    for axis in range(rank):
        _refuse_nulls(column, name)
        lengths = column.value_lengths().to_numpy()
        shapes[owners, axis] = lengths
        if np.any(shapes[owners, axis] != lengths):
            raise ValueError(f"{name} is ragged: the arrays within one of its rows differ in length; pad them")
        column = column.flatten()
        if axis + 1 < rank:
            owners = np.repeat(owners, lengths)
    return Arrays(numbers_of(column, name), _starts(shapes.prod(1)), shapes)


def _starts(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)])


def vectors_of(column: pa.Array, name: str) -> Vectors:
    _refuse_nulls(column, name)
    kinds, sizes, indices, values = column.flatten()
    is_sparse, stored = kinds.to_numpy() == SPARSE, arrays_of(values, name)
    return Vectors(
        np.where(is_sparse, sizes.fill_null(0).to_numpy(), stored.shapes[:, 0]),
        is_sparse,
        arrays_of(indices.fill_null([]), name),
        stored,
    )


def blocks_of(rows: Any) -> Iterator[Any]:
    return (rows[start : start + BLOCK_ROWS] for start in range(0, len(rows), BLOCK_ROWS))


def ragged(name: str, one: Any, other: Any) -> ValueError:
    shapes = " and ".join(str(tuple(map(int, shape))) for shape in (one, other))
    return ValueError(f"{name} is ragged: it has rows of the shapes {shapes}; pad them to one shape")


def table_of(column: pa.Array, name: str, float_dtype: np.dtype) -> np.ndarray:
    """Some rows of one shape, as a dense array."""
    if is_vector(column.type):
        vectors = vectors_of(column, name)
        return _densified(vectors, _common_shape(vectors.sizes[:, None], name), float_dtype)
    values, _, shapes = arrays_of(column, name)
    table = values.reshape(len(column), *_common_shape(shapes, name))
    return table.astype(float_dtype, copy=False) if table.dtype.kind == "f" else table


def sparse_table_of(column: pa.Array, name: str, dtype: np.dtype, index_dtype: np.dtype) -> Any:
    """ML vectors of one size, as a `csr_array`. The zeros of a dense one are left out."""
    if not is_vector(column.type):
        raise TypeError(f"{name} is of type {column.type}, but only a column of ML vectors can be sparse")
    vectors = vectors_of(column, name)
    (width,), lengths = _common_shape(vectors.sizes[:, None], name), vectors.values.shapes[:, 0]
    values, of_sparse = vectors.values.values, np.repeat(vectors.is_sparse, lengths)
    indices = np.arange(len(values)) - np.repeat(vectors.values.starts[:-1], lengths)
    indices[of_sparse] = vectors.indices.values
    if np.any((indices < 0) | (indices >= width)):
        raise ValueError(f"{name} holds a sparse vector with an index outside its size of {width}")
    is_kept, table = of_sparse | (values != 0), scipy.sparse.csr_array((len(column), int(width)))
    table.data, table.indices = values[is_kept].astype(dtype), indices[is_kept].astype(index_dtype)
    table.indptr = _starts(is_kept)[vectors.values.starts].astype(index_dtype)
    return table


def _common_shape(shapes: np.ndarray, name: str) -> tuple[int, ...]:
    if len(odd := shapes[np.any(shapes != shapes[0], 1)]):
        raise ragged(name, shapes[0], odd[0])
    return tuple(shapes[0])


def _densified(vectors: Vectors, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    table, values = np.zeros((len(vectors.sizes), *shape), dtype), vectors.values.values
    of_sparse = np.repeat(vectors.is_sparse, vectors.values.shapes[:, 0])
    table[~vectors.is_sparse] = values[~of_sparse].reshape(np.count_nonzero(~vectors.is_sparse), *shape)
    table[np.repeat(np.arange(len(table)), vectors.indices.shapes[:, 0]), vectors.indices.values] = values[of_sparse]
    return table


def nested(values: pa.Array, shapes: np.ndarray, is_null: np.ndarray | None = None) -> pa.Array:
    """The column whose rows have these shapes, given all their elements in order."""
    for axis in reversed(range(shapes.shape[1])):
        starts = _starts(np.repeat(shapes[:, axis], shapes[:, :axis].prod(1)))
        mask = pa.array(is_null) if axis == 0 and is_null is not None else None
        values = pa.ListArray.from_arrays(pa.array(starts, pa.int32()), values, mask=mask)
    return values


def column_of(table: np.ndarray) -> pa.Array:
    return nested(pa.array(table.ravel()), np.tile(np.array(table.shape[1:], np.int64), (len(table), 1)))


def sparse_column_of(table: Any, kind: pa.DataType) -> pa.Array:
    """As ML vectors, whose indices must rise."""
    table, (count, width) = table.tocsr(copy=True), table.shape
    table.sum_duplicates()
    lists = (pa.ListArray.from_arrays(table.indptr, x) for x in (table.indices, table.data))
    parts = [pa.array(np.full(count, SPARSE)), pa.array(np.full(count, width)), *lists]
    return pa.StructArray.from_arrays(
        [x.cast(field.type) for x, field in zip(parts, kind, strict=True)], fields=list(kind)
    )
