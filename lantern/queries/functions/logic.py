"""Three-valued logic, comparisons and conditionals. An argument that Spark would not evaluate raises no error."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.queries import intrinsics, kinds
from lantern.queries.lowering import Call, function
from lantern.queries.terms import FALSE, TRUE, any_of, apply, equal, fresh, term
from lantern.queries.values import Value, choose, is_nan, less, literal_value, same, troubles_of

MOST_COMPARED = 16  # items of an IN, beyond which a search is quicker to compile and to run


@function("And", strict=False)
def _and(call: Call, *operands: Value) -> Value:
    goes_on, null, trouble = TRUE, FALSE, FALSE
    for x in operands:
        trouble, null, goes_on = trouble | (goes_on & x.trouble), null | x.null, goes_on & (x.data | x.null)
    return Value(call.type, goes_on, goes_on & null, trouble)


@function("Or", strict=False)
def _or(call: Call, *operands: Value) -> Value:
    found, null, trouble = FALSE, FALSE, FALSE
    for x in operands:
        trouble, null, found = trouble | (~found & x.trouble), null | x.null, found | x.is_true
    return Value(call.type, found, ~found & null, trouble)


@function("Not")
def _not(call: Call, x: Value) -> Value:
    return Value(call.type, ~x.data)


@function("IsNull", "IsNotNull", strict=False)
def _is_null(call: Call, x: Value) -> Value:
    return Value(call.type, x.null if call.expression.kind == "IsNull" else ~x.null, trouble=x.trouble)


@function("IsNaN", strict=False)
def _is_nan(call: Call, x: Value) -> Value:
    return Value(call.type, ~x.null & is_nan(x.data), trouble=x.trouble)


@function("EqualTo")
def _equal(call: Call, a: Value, b: Value) -> Value:
    return Value(call.type, same(a, b))


@function("EqualNullSafe", strict=False)
def _equal_or_both_null(call: Call, a: Value, b: Value) -> Value:
    return Value(call.type, (a.null & b.null) | (~a.null & ~b.null & same(a, b)), trouble=a.trouble | b.trouble)


@function("LessThan", "GreaterThan", "LessThanOrEqual", "GreaterThanOrEqual")
def _compare(call: Call, a: Value, b: Value) -> Value:
    kind = call.expression.kind
    holds = less(a, b) if kind in ("LessThan", "GreaterThanOrEqual") else less(b, a)
    return Value(call.type, ~holds if kind.endswith("OrEqual") else holds)


@function("In", strict=False)
def _in(call: Call, x: Value, *items: Value) -> Value:
    given = call.expression.arguments[1:]
    values = [each.value for each in given if each.kind == "Literal" and each.value is not None]
    is_searched = len(values) == len(items) > MOST_COMPARED
    if is_searched and kinds.is_float(x.type):
        numbers = sorted(each for each in values if each == each)
        has_nan = fresh(np.bool_, len(numbers) < len(values))
        found = apply(_is_among, x.data, fresh(np.array, numbers, np.float64)) | (has_nan & is_nan(x.data))
    elif is_searched and kinds.is_whole(x.type) and all(-(2**63) <= each < 2**63 for each in values):
        fits_a_word = TRUE if x.high is None else equal(x.high, x.data >> 63)
        found = apply(_is_among, x.data, fresh(np.array, sorted(values), np.int64)) & fits_a_word
    else:
        found = any_of(~item.null & same(x, item) for item in items)
    null = (x.null & term(bool(items))) | (~found & any_of(item.null for item in items))
    return Value(call.type, found, null, troubles_of([x, *items]))


def _is_among(x: Any, ordered: np.ndarray) -> Any:
    place = np.searchsorted(ordered, x)
    return np.bool_(place < len(ordered) and intrinsics.load(ordered, place) == x)


@function("If", "CaseWhen", strict=False)
def _case(call: Call, *parts: Value) -> Value:
    """Conditions and results alternate, and an odd one at the end is for `ELSE`."""
    result = parts[-1] if len(parts) % 2 else literal_value(None, call.type, call.is_wide)
    for condition, then in reversed(list(zip(parts[::2], parts[1::2], strict=False))):
        result = choose(condition.is_true, then, result)
        result = result.computed(trouble=condition.trouble | result.trouble)
    return result.computed(type=call.type)


@function("Coalesce", strict=False)
def _coalesce(call: Call, *operands: Value) -> Value:
    result = operands[-1]
    for x in reversed(operands[:-1]):
        trouble = x.trouble | (x.null & result.trouble)
        result = choose(x.null, result, x.computed(null=FALSE)).computed(trouble=trouble)
    return result


@function("NaNvl", strict=False)
def _unless_nan(call: Call, x: Value, otherwise: Value) -> Value:
    result = choose(~x.null & is_nan(x.data), otherwise, x)
    return result.computed(trouble=x.trouble | result.trouble)


@function("Least", "Greatest", strict=False)
def _extreme(call: Call, *operands: Value) -> Value:
    result = operands[0]
    for x in operands[1:]:
        result = extreme_of(result, x, call.expression.kind == "Greatest")
    return result.computed(trouble=troubles_of(operands))


def extreme_of(first: Value, second: Value, is_greatest: bool) -> Value:
    """Nulls lose, and the first wins a tie."""
    wins = first.null | (~second.null & (less(first, second) if is_greatest else less(second, first)))
    return choose(wins, second, first).computed(null=first.null & second.null)


@function("AtLeastNNonNulls", options=("n",), strict=False)
def _has_enough(call: Call, *operands: Value) -> Value:
    present = (~x.null & (~is_nan(x.data) if kinds.is_float(x.type) else TRUE) for x in operands)
    count = sum((apply(np.int64, each) for each in present), term(0))
    return Value(call.type, count >= fresh(np.int64, int(call.option("n"))), trouble=troubles_of(operands))


@function("NormalizeNaNAndZero")
def _normalised(call: Call, x: Value) -> Value:
    return Value(call.type, x.data + 0.0)
