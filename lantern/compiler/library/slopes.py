"""For library functions whose value is best computed in one way and whose derivatives in another.

A result that solves an equation gets its derivatives by *refinement*. Starting from the solution, which is `detached`,
it takes Newton steps on the `variation` of the residual, with the Jacobian held constant. The steps change no value,
and each makes the derivatives of one more order exact. So `derivative_order()` of them are enough, and code that is
not differentiated takes none.
"""

from __future__ import annotations

from typing import Any

from lantern.compiler.ir.nodes import Value
from lantern.compiler.library.numpy.operands import dtype_of, result, tensor
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.stage.nesting import nesting
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray, number, python_type


def _like(x: Any, value: Value) -> Any:
    return result(value) if isinstance(x, NDArray) else number(value, python_type(x))


@declare()
def derivative_order() -> int:
    """The highest order of derivative that can be taken of what is computed here."""
    return nesting().levels


@declare()
def detached(x: Any) -> Any:
    return _like(x, ew.stop_gradient(tensor(x))) if derivative_order() else x


@declare()
def start_from(found: Any) -> Any:
    """A copy to refine. Sharing a loop's variable would give the constant `found` derivatives of its own to carry."""
    return _like(found, tensor(found)) if derivative_order() else found


@declare()
def with_slope(x: Any, carrier: Any) -> Any:
    """Equal to `x`, with the derivatives of `carrier`, which has the same shape."""
    return _like(x, ew.straight_through(tensor(x), tensor(carrier, dtype_of(x))))


@declare()
def variation(x: Any) -> Any:
    """Zero, with the derivatives of `x`."""
    return _like(x, ew.straight_through(0, tensor(x)))
