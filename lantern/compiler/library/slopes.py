"""For library functions whose value is best computed in one way and whose derivatives in another.

A result that solves an equation gets its derivatives by *refinement*. Starting from the solution, which is `detached`,
it takes Newton steps on the `variation` of the residual, with the Jacobian held constant. The steps change no value,
and each makes the derivatives of one more order exact. So `derivative_order()` of them are enough, and code that is
not differentiated takes none.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.ir.builder import append
from lantern.compiler.ir.nodes import Op, Value, fresh_like
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.memory import new, read
from lantern.compiler.ops.regions import CustomAdjointAttrs, custom_adjoint
from lantern.compiler.ops.sizes import declare_size, dim, sized
from lantern.compiler.ops.views import zeros_like
from lantern.compiler.stage.branches import staged_region
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.containers import current_journal
from lantern.compiler.stage.nesting import nested, nesting
from lantern.compiler.stage.positions import refusal
from lantern.compiler.stage.representations import scalar
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray, is_number, number, python_type


def _value(x: Any) -> Value:
    return scalar(x) if is_number(x) else read((x if isinstance(x, NDArray) else call(np.asarray, x)).value)


def _like(x: Any, value: Value) -> Any:
    if value.rank:
        return NDArray(new(value))
    return number(value, value.dtype.type if isinstance(x, NDArray) else python_type(x))


@declare()
def derivative_order() -> int:
    """The highest order of derivative that can be taken of what is computed here."""
    return nesting().levels


@declare()
def detached(x: Any) -> Any:
    return _like(x, ew.stop_gradient(_value(x))) if derivative_order() else x


@declare()
def start_from(found: Any) -> Any:
    """A copy to refine. Sharing a loop's variable would give the constant `found` derivatives of its own to carry."""
    return _like(found, _value(found)) if derivative_order() else found


@declare()
def with_slope(x: Any, carrier: Any) -> Any:
    """Equal to `x`, with the derivatives of `carrier`, which has the same shape."""
    value = _value(x)
    return _like(x, ew.straight_through(value, ew.cast(_value(carrier), dtype=value.dtype)))


@declare()
def variation(x: Any) -> Any:
    """Zero, with the derivatives of `x`."""
    return _like(x, ew.straight_through(0, _value(x)))


@declare()
def variation_under_symmetric(linear_map: Any, x: Any) -> Any:
    """The `variation` of a symmetric map of a vector. The map is called only by derivatives, and not differentiated."""
    return NDArray(new(_under_symmetric(linear_map, _value(x), derivative_order(), zeros_like(_value(x)))))


def _under_symmetric(linear_map: Any, x: Value, order: int, value: Value) -> Value:
    if not order:
        return value
    with staged_region(fresh_like([x])) as rule, nested(boundaries=1):
        (given,) = rule.block.params
        declare_size(given, 0, dim(x, axis=0))
        mark = current_journal().mark()
        image = _value(call(linear_map, NDArray(new(ew.stop_gradient(given)))))
        current_journal().roll_back(mark)  # such as a count of its calls
        rule.block.outputs = [_under_symmetric(linear_map, given, order - 1, ew.stop_gradient(image))]
    attrs = CustomAdjointAttrs(refusal("the map depends on what is differentiated", "detach it"), None)
    return sized(append(Op(custom_adjoint, [x, value], attrs, [rule.block])).add_result(value.type), dim(x, axis=0))
