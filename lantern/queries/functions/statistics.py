"""Aggregate functions beyond sums and extremes. Catalyst has rewritten `every`, `count_if` and the like as those."""

from __future__ import annotations

from typing import NamedTuple

from lantern.queries import kinds
from lantern.queries.aggregates import Folds, aggregate, when_present
from lantern.queries.expressions import Expression, call, literal, test, when
from lantern.queries.kinds import DOUBLE
from lantern.queries.problems import NotNative
from lantern.queries.values import require_comparable

# Spark's versions treat a constant column differently, and the text of the formula says how.
_FORMULA = ("evaluateExpression",)


class _Double(NamedTuple):
    """Lets a formula be written with operators."""

    expression: Expression

    def _with(self, kind: str, other: _Double | float, mode: str = "LEGACY") -> _Double:
        return _Double(call(kind, DOUBLE, self.expression, _expression_of(other), evalMode=mode))

    def minus(self, other: _Double | float) -> _Double:
        return self._with("Subtract", other)

    def times(self, other: _Double) -> _Double:
        return self._with("Multiply", other)

    def over(self, other: _Double) -> _Double:
        """A divisor of zero is left for Spark to judge."""
        return self._with("Divide", other, "ANSI")

    def root(self) -> _Double:
        return _Double(call("Sqrt", DOUBLE, self.expression))

    def unless_zero(self, x: _Double, instead: float | None = None) -> _Double:
        is_zero = test("EqualTo", x.expression, _expression_of(0.0))
        return _Double(when(is_zero, literal(instead, DOUBLE), self.expression))


def _expression_of(x: _Double | float) -> Expression:
    return x.expression if isinstance(x, _Double) else literal(x, DOUBLE)


def _state(folds: Folds, kind: str, present: tuple[Expression, ...], *values: Expression, sums: int) -> list[_Double]:
    """Of the rows in which all that must be `present` are."""
    count = when_present(present, _expression_of(1.0))
    return list(map(_Double, folds.add(kind, count, *values, *[_expression_of(0.0)] * sums)))


@aggregate("VarianceSamp", "VariancePop", "StddevSamp", "StddevPop")
def _spread(function: Expression, folds: Folds, x: Expression) -> Expression:
    count, _, squares = _state(folds, "moments", (x,), x, sums=1)
    variance = _mean(squares, count, function.kind.endswith("Samp"))
    return (variance.root() if function.kind.startswith("Stddev") else variance).expression


def _mean(total: _Double, count: _Double, is_sample: bool) -> _Double:
    freedom = count.minus(1.0) if is_sample else count
    return total.over(freedom).unless_zero(freedom)


@aggregate("RegrReplacement")
def _squares(function: Expression, folds: Folds, x: Expression) -> Expression:
    """`regr_sxx` and `regr_syy`."""
    return _state(folds, "moments", (x,), x, sums=1)[2].expression


@aggregate("Skewness", "Kurtosis")
def _shape(function: Expression, folds: Folds, x: Expression) -> Expression:
    count, _, squares, cubes, fourths = _state(folds, "moments", (x,), x, sums=3)
    if function.kind == "Skewness":
        found = count.root().times(cubes).over(squares.times(squares).times(squares).root())
    else:
        found = count.times(fourths).over(squares.times(squares)).minus(3.0)
    return found.unless_zero(squares).expression


@aggregate("CovSample", "CovPopulation", "RegrSXY")
def _covariance(function: Expression, folds: Folds, x: Expression, y: Expression) -> Expression:
    count, _, _, products = _state(folds, "comoment", (x, y), x, y, sums=1)
    return (products if function.kind == "RegrSXY" else _mean(products, count, function.kind == "CovSample")).expression


@aggregate("Corr", "RegrR2", options=_FORMULA)
def _correlation(function: Expression, folds: Folds, x: Expression, y: Expression) -> Expression:
    (count, _, _, products), (*_, x_squares), (*_, y_squares) = (
        _state(folds, "comoment", (x, y), *pair, sums=1) for pair in ((x, y), (x, x), (y, y))
    )
    found, formula = products.over(x_squares.times(y_squares).root()), function.option("evaluateExpression")
    if function.kind == "RegrR2":
        first, second = (
            (y_squares, x_squares) if formula.index("yMk") < formula.index("xMk") else (x_squares, y_squares)
        )
        return found.times(found).unless_zero(second, 1.0).unless_zero(first).expression
    if " OR " in formula:
        found = found.unless_zero(x_squares).unless_zero(y_squares)
    return found.unless_zero(count.minus(1.0)).expression


@aggregate("RegrSlope", "RegrIntercept")
def _line(function: Expression, folds: Folds, y: Expression, x: Expression) -> Expression:
    _, x_mean, y_mean, products = _state(folds, "comoment", (x, y), x, y, sums=1)
    *_, squares = _state(folds, "moments", (x, y), x, sums=1)
    slope = products.over(squares).unless_zero(squares)
    return (slope if function.kind == "RegrSlope" else y_mean.minus(slope.times(x_mean))).expression


@aggregate("Product", "bit_and", "bit_or", "bit_xor")
def _reduced(function: Expression, folds: Folds, x: Expression) -> Expression:
    return folds.add(function.kind.lower(), x)[0]


@aggregate("MaxBy", "MinBy")
def _at_extreme(function: Expression, folds: Folds, x: Expression, key: Expression) -> Expression:
    require_comparable(key.type)
    return folds.add("max_by" if function.kind == "MaxBy" else "min_by", key, x)[1]


@aggregate("PivotFirst")
def _pivot(function: Expression, folds: Folds, key: Expression, x: Expression, *labels: Expression) -> Expression:
    """An array, with the value for each label. An aggregate below has left at most one."""
    if kinds.is_float(key.type) or len(set(labels)) < len(labels):
        raise NotNative("a pivot's values are floats, or one is repeated")
    found = (folds.add("last", when(test("EqualNullSafe", key, label), x))[0] for label in labels)
    return call("CreateArray", function.type, *found)
