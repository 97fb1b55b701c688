"""Structs, and the vectors of Spark ML, which are stored as structs."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lantern.queries import kinds, memory
from lantern.queries.by_value import marks_of, spread
from lantern.queries.expressions import Expression
from lantern.queries.lookups import Kernel, Total
from lantern.queries.lowering import host_function
from lantern.queries.nested import Runs, lists_of

_DENSE = 1  # in a vector's field `type`


@host_function("CreateNamedStruct", strict=False)
def _create(x: Expression) -> Kernel | None:
    def kernel(*arguments: Any) -> pa.Array:
        """Names and values alternate."""
        values = spread(*arguments)[1::2]
        return pa.StructArray.from_arrays([a.cast(b.type) for a, b in zip(values, x.type, strict=True)], fields=x.type)

    return kernel if x.arguments else None


@host_function("GetStructField", options=("ordinal",))
def _field(x: Expression) -> Kernel:
    return lambda structs: pc.struct_field(structs, [int(x.option("ordinal"))])


@host_function("GetArrayStructFields", options=("ordinal",))
def _fields(x: Expression) -> Kernel:
    field = _field(x)
    return Total(lambda lists: (runs := Runs.of(lists)).holding(field(runs.elements())))


@host_function("VectorToArray", strict=False)
def _vector_to_array(x: Expression) -> Kernel:
    def kernel(vectors: pa.Array) -> tuple[pa.Array, np.ndarray]:
        kind, size, indices, values = vectors.flatten()
        is_dense, stored = marks_of(pc.equal(kind, _DENSE), if_null=True), Runs.of(values)
        lengths = np.where(is_dense, stored.lengths, size.fill_null(0).to_numpy())
        numbers = stored.elements().to_numpy(zero_copy_only=False)
        if not is_dense.all():
            owners, positions = stored.owners(), stored.positions()
            positions[~is_dense[owners]] = Runs.of(indices.filter(~is_dense)).elements().to_numpy()
            given, numbers = numbers, memory.full(int(lengths.sum()), 0.0, np.float64)
            numbers[(lengths.cumsum() - lengths)[owners] + positions] = given
        return lists_of(lengths, pa.array(numbers).cast(x.type.value_type)), marks_of(vectors.is_null())

    return kernel


@host_function("ArrayToVector", strict=False)
def _array_to_vector(x: Expression) -> Kernel | None:
    def kernel(lists: pa.Array) -> tuple[pa.Array, np.ndarray]:
        runs, count = Runs.of(lists), len(lists)
        kind, size, indices, values = (field.type for field in x.type)
        troubles = runs.nulls | (runs.count(marks_of(runs.elements().is_null())) > 0)
        numbers = lists_of(runs.lengths, runs.elements().fill_null(0).cast(kinds.DOUBLE, safe=False)).cast(values)
        fields = [pa.repeat(pa.scalar(_DENSE, kind), count), pa.nulls(count, size), pa.nulls(count, indices), numbers]
        return pa.StructArray.from_arrays(fields, fields=x.type), troubles

    element = x.arguments[0].type.value_type
    return kernel if kinds.is_float(element) or kinds.is_integer(element) else None
