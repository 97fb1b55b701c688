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
from lantern.compiler.stage.raising import catchers
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.target import current_target
from lantern.compiler.stage.values import NDArray, number

_FEWEST_LISTED = 256  # marks, below which an inline loop costs less than the call
_FEWEST_REDUCED = 4096


def _are_allowed() -> bool:
    """A probe, as for the jumps of an ODE's rate, must see each comparison."""
    return current_target().has_search_kernels and not any(catcher.is_probe for catcher in catchers())


@array_rule
def has_kernels_for(keys: NDArray) -> bool:
    return _are_allowed() and keys.value.dtype in KEY_DTYPES


@array_rule
def has_dense_rows(rows: NDArray) -> bool:
    """Others would be copied for a kernel."""
    return rows.value.layout.contiguous


@array_rule
def sorted_by_kernel(rows: NDArray) -> NDArray:
    return NDArray(new(SORTS[rows.value.dtype](tensor(rows), *shape_of(rows.value))))


@array_rule
def places_of_extremes(rows: NDArray, is_maximum: bool, skips_nan: bool = False) -> NDArray:
    kernel, height = PLACE_EXTREMES[rows.value.dtype], shape_of(rows.value)[0]
    return NDArray(new(kernel(tensor(rows), height, constant(is_maximum, INT), constant(skips_nan, INT))))


def _may_have(fewest: int, x: Value) -> bool:
    size = known_size(x.shape)
    return _are_allowed() and (size is None or size >= fewest)


@array_rule
def is_worth_listing(marks: NDArray) -> bool:
    return _may_have(0 if current_target().is_distributed else _FEWEST_LISTED, marks.value)


@array_rule
def marked_columns(rows: NDArray, total: Any) -> NDArray:
    return NDArray(new(list_marks(tensor(rows), as_int(total))))


def _may_be_long_in_memory(a: Any) -> bool:
    """An array that is still to be computed is best reduced in the same loop."""
    if not isinstance(a, NDArray) or a.value.made_by(new):
        return False
    return a.value.layout.contiguous and _may_have(_FEWEST_REDUCED, a.value)


def may_be_long_mask(a: Any) -> bool:
    return _may_be_long_in_memory(a) and a.value.dtype == BOOL


@declare()
def is_long_in_memory(a: Any, kind: str) -> Any:
    if not _may_be_long_in_memory(a) or a.value.dtype.kind != kind:
        return False
    return number(ew.greater_equal(product(shape_of(a.value)), _FEWEST_REDUCED), bool)


@array_rule
def counted_marks(marks: NDArray, sought: bool = True, enough: int = 2**63 - 1) -> Any:
    """How many are `sought`. The count may stop once it has reached `enough`."""
    flat = reshape(tensor(marks), product(shape_of(marks.value)))
    return number(read(count_marks(flat, ONE, constant(sought, INT), constant(enough, INT)), ZERO), int)
