"""When the library leaves sorting and searching to the runtime's kernels, and how it calls them."""

from __future__ import annotations

from typing import Any

from lantern.compiler.ir.nodes import ONE, ZERO, Value, constant
from lantern.compiler.ir.types import BOOL, INT, known_size
from lantern.compiler.library.numpy.operands import array_rule, tensor
from lantern.compiler.library.python.arithmetic import as_int
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.memory import new, read
from lantern.compiler.ops.searches import KEY_DTYPES, PLACE_EXTREMES, SORTS, count_marks, list_marks
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.views import product, reshape
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.target import current_target
from lantern.compiler.stage.values import NDArray, number

_FEWEST_LISTED = 256  # marks, below which an inline loop costs less than the call
_FEWEST_COUNTED = 4096


@array_rule
def has_kernels_for(keys: NDArray) -> bool:
    return current_target().has_search_kernels and keys.value.dtype in KEY_DTYPES


@array_rule
def has_dense_rows(rows: NDArray) -> bool:
    """Others would be copied for a kernel."""
    return rows.value.layout.contiguous


@array_rule
def sorted_by_kernel(rows: NDArray) -> NDArray:
    return NDArray(new(SORTS[rows.value.dtype](tensor(rows), *shape_of(rows.value))))


@array_rule
def places_of_extremes(rows: NDArray, is_maximum: bool) -> NDArray:
    kernel, height = PLACE_EXTREMES[rows.value.dtype], shape_of(rows.value)[0]
    return NDArray(new(kernel(tensor(rows), height, ONE if is_maximum else ZERO)))


def _may_have(fewest: int, x: Value) -> bool:
    size = known_size(x.shape)
    return current_target().has_search_kernels and (size is None or size >= fewest)


@array_rule
def is_worth_listing(marks: NDArray) -> bool:
    return _may_have(_FEWEST_LISTED, marks.value)


@array_rule
def marked_columns(rows: NDArray, total: Any) -> NDArray:
    return NDArray(new(list_marks(tensor(rows), as_int(total))))


def may_be_long_mask(a: Any) -> bool:
    """One that lies in memory. A mask that is still to be computed is best counted in the same loop."""
    if not isinstance(a, NDArray) or a.value.dtype != BOOL or a.value.made_by(new):
        return False
    return a.value.layout.contiguous and _may_have(_FEWEST_COUNTED, a.value)


@declare()
def is_long_mask(a: Any) -> Any:
    return may_be_long_mask(a) and number(ew.greater_equal(product(shape_of(a.value)), _FEWEST_COUNTED), bool)


@array_rule
def counted_marks(marks: NDArray, sought: bool = True, enough: int = 2**63 - 1) -> Any:
    """How many are `sought`. The count may stop once it has reached `enough`."""
    flat = reshape(tensor(marks), product(shape_of(marks.value)))
    return number(read(count_marks(flat, ONE, constant(sought, INT), constant(enough, INT)), ZERO), int)
