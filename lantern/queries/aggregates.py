"""Writes SQL's aggregate functions as expressions of folds."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import pyarrow as pa

from lantern.queries import kinds
from lantern.queries.digits import MOST_DIGITS
from lantern.queries.expressions import Expression, Fold, all_of, call, cast, literal, test, when
from lantern.queries.kinds import DOUBLE, LONG
from lantern.queries.lowering import OPTIONS
from lantern.queries.problems import NotNative
from lantern.queries.values import require_comparable

F = TypeVar("F", bound=Callable[..., Any])
Names = Iterator[str]  # fresh ones
AGGREGATES: dict[str, Callable[..., Expression]] = {}


def aggregate(*names: str, options: tuple[str, ...] = ()) -> Callable[[F], F]:
    """Declares `f(function, folds, *arguments) -> Expression`. A null argument must leave the result as it was."""

    def declare(implementation: F) -> F:
        AGGREGATES.update(dict.fromkeys(names, implementation))
        OPTIONS.update(dict.fromkeys(names, options))
        return implementation

    return declare


class Folds:
    """Those that some functions need. Functions share what they can."""

    def __init__(self, names: Names) -> None:
        self._names, self._found = names, dict[tuple[Any, ...], Fold]()

    def __iter__(self) -> Iterator[Fold]:
        return iter(self._found.values())

    def add(self, kind: str, *inputs: Expression, mode: str = "ANSI") -> tuple[Expression, ...]:
        """The columns of its final state."""
        if (key := (kind, inputs, mode)) not in self._found:
            self._found[key] = Fold(kind, inputs, tuple(itertools.islice(self._names, len(inputs))), mode)
        return self._found[key].merging().inputs

    def count(self, *arguments: Expression) -> Expression:
        return self.add("count", cast(all_of(test("IsNotNull", x) for x in arguments), LONG), mode="LEGACY")[0]

    def value_of(self, function: Expression) -> Expression:
        if function.kind not in AGGREGATES:
            raise NotNative(f"the aggregate function {function.kind} is not supported")
        return AGGREGATES[function.kind](function, self, *function.arguments)


def when_present(arguments: tuple[Expression, ...], then: Expression) -> Expression:
    return call("If", then.type, all_of(test("IsNotNull", x) for x in arguments), then, literal(None, then.type))


def filtered(x: Expression) -> Expression:
    """The function of an `AggregateExpression`, with nulls for the rows that its filter drops."""
    function, *condition = x.arguments
    if not condition:
        return function
    if function.option("ignoreNulls") == "false":
        raise NotNative(f"{function.kind} has a filter, and does not ignore nulls")
    return replace(function, arguments=tuple(when(condition[0], each) for each in function.arguments))


@aggregate("Count")
def _count(function: Expression, folds: Folds, *arguments: Expression) -> Expression:
    return folds.count(*arguments)


@aggregate("Sum", options=("evalContext.evalMode",))
def _sum(function: Expression, folds: Folds, x: Expression) -> Expression:
    if function.type == kinds.DURATION:
        return folds.add("sum", x)[0]
    if function.type == LONG and function.option("evalMode") == "TRY":
        total, has_overflowed = folds.add("try_sum", cast(x, LONG), literal(False, kinds.BOOLEAN))
        return when(test("Not", has_overflowed), total)
    return folds.add(
        "sum", cast(x, function.type), mode=function.option("evalMode") if function.type == LONG else "ANSI"
    )[0]


@aggregate("Average", options=("evalMode",))
def _average(function: Expression, folds: Folds, x: Expression) -> Expression:
    if x.type == kinds.DURATION:
        raise NotNative("an average of intervals is not supported")
    if not kinds.is_decimal(x.type):
        return call(
            "Divide", DOUBLE, folds.add("sum", cast(x, DOUBLE))[0], cast(folds.count(x), DOUBLE), evalMode="LEGACY"
        )
    (total,) = folds.add("sum", cast(x, pa.decimal128(min(x.type.precision + 10, MOST_DIGITS), x.type.scale)))
    return call(
        "Divide", function.type, total, cast(folds.count(x), pa.decimal128(20, 0)), evalMode=function.option("evalMode")
    )


@aggregate("Min", "Max")
def _extreme(function: Expression, folds: Folds, x: Expression) -> Expression:
    require_comparable(x.type)
    if kinds.is_float(x.type):
        return folds.add(f"tied_{function.kind.lower()}", x, literal(1.0, DOUBLE))[0]
    return folds.add(function.kind.lower(), x)[0]


@aggregate("First", "Last", options=("ignoreNulls",))
def _first_or_last(function: Expression, folds: Folds, x: Expression) -> Expression:
    marker = () if function.option("ignoreNulls") == "true" else (literal(True, kinds.BOOLEAN),)
    return folds.add(function.kind.lower(), *marker, x)[-1]
