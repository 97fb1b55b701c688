"""Lets elementwise code that is called for many shapes be compiled once."""

from __future__ import annotations

from typing import Any

from lantern.compiler.ir.builder import append
from lantern.compiler.ir.nodes import ZERO, Op
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.views import product, reshape
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray


@declare()
def as_vectors(*arrays: Any) -> tuple[Any, ...]:
    """Flat views of arrays of one shape, if all are contiguous. To staging, their length is a run-time value."""
    if not all(x.value.layout.contiguous for x in arrays):
        return arrays
    count = product(shape_of(arrays[0].value))
    length = append(Op(ew.add, [count, ZERO])).add_result(count.type)  # unfolded; `simplify` finds the constant again
    return tuple(NDArray(reshape(x.value, length), x.writeable) for x in arrays)
