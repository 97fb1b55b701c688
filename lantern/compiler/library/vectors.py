"""Lets elementwise code that is called for many shapes be compiled once."""

from __future__ import annotations

from typing import Any

from lantern.compiler.ir.builder import append
from lantern.compiler.ir.nodes import ZERO, Op
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.pairs import as_pairs
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.views import product, reshape
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray, is_complex


@declare()
def as_floats(x: Any) -> Any:
    """A complex array as a view with a last axis of two."""
    return NDArray(as_pairs(x.value), x.writeable) if is_complex(x) else x


@declare()
def as_vectors(*arrays: Any) -> tuple[Any, ...]:
    """Flat views of the floats in arrays of one shape, if all are contiguous. Staging does not know their length."""
    arrays = tuple(map(as_floats, arrays))
    if not all(x.value.layout.contiguous for x in arrays):
        return arrays
    count = product(shape_of(arrays[0].value))
    length = append(Op(ew.add, [count, ZERO])).add_result(count.type)  # unfolded; `simplify` finds the constant again
    return tuple(NDArray(reshape(x.value, length), x.writeable) for x in arrays)
