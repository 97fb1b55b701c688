"""Arrow columns as the tables that models take, and back. Nothing here visits the rows one by one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse

from lantern.udfs.columns import SPARSE, Vectors, arrays_of, is_vector, nested, starts_of, vectors_of

BLOCK_ROWS = 256  # bounds the memory of densified vectors, and of a model's activations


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
    table.indptr = starts_of(is_kept)[vectors.values.starts].astype(index_dtype)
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


def column_of(table: np.ndarray) -> pa.Array:
    """Spark has no unsigned integers, so those become int64."""
    if table.dtype == np.uint64 and np.any(table >= np.uint64(2**63)):
        raise ValueError("a uint64 that does not fit in Spark's integers cannot be a column")
    table = table.astype(np.int64) if table.dtype.kind == "u" else table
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
