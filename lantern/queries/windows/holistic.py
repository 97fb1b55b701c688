"""Plans the aggregate functions that no fold computes, since they need all the values of a group or a frame."""

from __future__ import annotations

from typing import Any

import pyarrow as pa

from lantern.queries import kinds
from lantern.queries.expressions import Expression, call, cast, literal, when
from lantern.queries.lowering import OPTIONS
from lantern.queries.problems import NotNative
from lantern.queries.windows import members, quantiles
from lantern.queries.windows.layout import Frame
from lantern.queries.windows.operators import SortKey, Window

HOLISTIC = {
    "Percentile": ("reverse",),
    "PercentileDisc": ("reverse",),
    "Mode": ("reverseOpt",),
    "CollectList": ("dataType.containsNull",),
    "CollectSet": ("dataType.containsNull",),
    "ListAgg": (),
}
OPTIONS.update(HOLISTIC, SortOrder=("isAscending", "nullOrdering.sql"))
# Their results do not depend on the order of the array that is their first argument.
ORDER_BLIND = frozenset({"SortArray", "Size", "ArrayContains", "ArrayMin", "ArrayMax"})


def sort_key_of(order: Expression) -> SortKey:
    return SortKey(order.arguments[0], order.option("isAscending") != "true", order.option("sql") == "NULLS FIRST")


def is_holistic(x: Expression) -> bool:
    return x.kind == "AggregateExpression" and x.arguments[0].kind in HOLISTIC


def holistic_value(whole: Expression, window: Window, frame: Frame, order_matters: bool = True) -> Expression:
    function, *condition = whole.arguments
    kind, type, (x, *rest) = function.kind, function.type, function.arguments
    is_distinct = whole.option("isDistinct") == "true" or kind == "CollectSet"
    keeps_nulls = function.option("containsNull") == "true"
    if condition and keeps_nulls:
        raise NotNative(f"{kind} has a filter, and does not ignore nulls")
    x = when(condition[0], x) if condition else x
    if (is_distinct or kind == "Mode") and not kinds.is_flat(x.type):
        raise NotNative(f"{kind} would compare arrays, structs or maps")
    if kind.startswith("Collect"):
        if is_distinct and order_matters:
            raise NotNative("the order of a set is that of Spark's hash table; put `sort_array` around it")
        return window.add(members.listed, [type], frame, window.input(x), type, is_distinct, keeps_nulls)[0]
    if kind == "ListAgg":
        separator, order = _constant(rest[0]), tuple(window.ordering(sort_key_of(each)) for each in rest[1:])
        if is_distinct and not order:
            raise NotNative("the order of distinct values is that of Spark's hash table")
        return window.add(members.joined, [type], frame, window.input(x), separator or "", is_distinct, order)[0]
    if is_distinct:
        raise NotNative(f"{kind} of distinct values is not supported")
    if kind == "Mode":
        prefers = {None: None, "true": "least", "false": "greatest"}[function.option("reverseOpt")]
        return window.add(members.commonest, [type], frame, window.input(x), prefers)[0]
    return _percentile(function, x, window, frame)


def _percentile(function: Expression, x: Expression, window: Window, frame: Frame) -> Expression:
    _, given, *frequency = function.arguments
    shares = _constant(given)
    shares = tuple(shares.as_py()) if isinstance(shares, pa.Scalar) else (shares,)
    if x.type == kinds.DURATION or any(each.kind != "Literal" or each.value != 1 for each in frequency):
        raise NotNative("a percentile of intervals, or with frequencies, is not supported")
    if not shares or None in shares:
        raise NotNative("a percentile has no percentage")
    how = function.kind == "PercentileDisc", function.option("reverse") == "true"
    name = window.input(cast(x, kinds.DOUBLE))
    return window.add(quantiles.percentiles, [function.type], frame, name, function.type, shares, *how)[0]


def _constant(x: Expression) -> Any:
    if x.kind != "Literal":
        raise NotNative("an aggregate function's parameter is not a literal")
    return x.value


def with_value_for_no_rows(whole: Expression, found: Expression) -> Expression:
    """`found` is null for a group of no rows."""
    if not whole.arguments[0].kind.startswith("Collect"):
        return found
    return call("Coalesce", found.type, found, literal(pa.scalar([], found.type), found.type))
