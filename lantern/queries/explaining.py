"""A plan in words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from lantern.queries import kinds
from lantern.queries.expressions import Expression
from lantern.queries.lowering import needs_batch
from lantern.queries.plans import Aggregate, Filter, Join, Limit, Plan, Project, Scan, Sort, Transform, Union
from lantern.queries.values import as_scalar

_SIGNS = {"EqualTo": "=", "EqualNullSafe": "<=>", "LessThan": "<", "LessThanOrEqual": "<=", "GreaterThan": ">"}
_SIGNS |= {
    "GreaterThanOrEqual": ">=",
    "Add": "+",
    "Subtract": "-",
    "Multiply": "*",
    "Divide": "/",
    "And": "AND",
    "Or": "OR",
}
_WIDTH = 110


def expressions_of(plan: Plan) -> list[Expression]:
    match plan:
        case Filter() | Join():
            return list(plan.conditions)
        case Project():
            return list(plan.columns.values())
        case Aggregate():
            return [*plan.keys.values(), *(x for fold in plan.folds for x in fold.inputs)]
    return []


def subqueries_of(plan: Plan) -> list[Plan]:
    return [x.option("plan") for whole in expressions_of(plan) for x in whole.walk() if x.kind == "Subquery"]


class Explanation:
    """A pipeline is the operators that rows pass through without being held. `labels` are the user's names."""

    def __init__(self, plan: Plan, labels: Mapping[str, str]) -> None:
        self.labels, self.pipelines = labels, list[list[str]]()
        self._finish(self._lines(plan), "Give the result")

    def __str__(self) -> str:
        blocks = ([f"Pipeline {n}", *(f"  {line}" for line in lines)] for n, lines in enumerate(self.pipelines, 1))
        return "\n".join(line for block in blocks for line in block)

    def _finish(self, lines: list[str], last: str) -> str:
        self.pipelines.append([*lines, last])
        return f"pipeline {len(self.pipelines)}"

    def _lines(self, plan: Plan) -> list[str]:
        for subquery in subqueries_of(plan):
            self._finish(self._lines(subquery), "Keep the value of a subquery")
        match plan:
            case Scan():
                given = [self._finish(self._lines(x), "Hand the rows to Spark") for x in plan.inputs]
                return [plan.source.description() + "".join(f", with {x}" for x in given)]
            case Filter():
                return [*self._lines(plan.child), self._listed("Filter", plan.conditions)]
            case Project():
                computed = [x for x in plan.columns.values() if x.kind != "Column"]
                return [*self._lines(plan.child), *([self._listed("Compute", computed)] if computed else [])]
            case Join():
                small, large = plan.right, plan.left
                small, large = sorted([small, large], key=_largest_source) if plan.kind == "inner" else (small, large)
                built = self._finish(self._lines(small), "Build a hash table")
                return [*self._lines(large), self._listed(f"Join ({plan.kind}) {built} on", plan.conditions)]
            case Union():
                return [f"Read {' and '.join(self._finish(self._lines(part), 'Keep the rows') for part in plan.parts)}"]
            case Transform(is_by_batch=True):
                return [*self._lines(plan.child), plan.label]
        return [f"Read {self._finish(self._lines(plan.children[0]), self._end(plan))}"]

    def _end(self, plan: Plan) -> str:
        match plan:
            case Aggregate():
                folds = ", ".join(dict.fromkeys(fold.kind.removeprefix("tied_") for fold in plan.folds))
                return self._listed(
                    f"Aggregate ({folds or 'distinct'}){' by' * bool(plan.keys)}", list(plan.keys.values())
                )
            case Sort():
                return "Sort" if plan.limit is None else f"Keep the top {plan.limit}"
            case Limit():
                return f"Keep the rows from {plan.start}" + ("" if plan.stop is None else f" to {plan.stop}")
        assert isinstance(plan, Transform)
        return plan.label

    def _listed(self, verb: str, expressions: list[Expression] | tuple[Expression, ...]) -> str:
        text = f"{verb} {', '.join(map(self._text, expressions))}".strip()
        by_batch = sorted({x.kind for whole in expressions for x in whole.walk() if needs_batch(x)})
        text = text if len(text) <= _WIDTH else f"{text[:_WIDTH]}..."
        return f"{text} [by batch: {', '.join(by_batch)}]" if by_batch else text

    def _text(self, x: Expression) -> str:
        if x.kind == "Column":
            return self.labels.get(x.name, "_")
        if x.kind == "Literal" and not kinds.is_flat(x.type):
            return "[...]"
        if x.kind == "Literal":
            is_shown = kinds.is_decimal(x.type) or (x.type == kinds.DATE and abs(x.value or 0) < 700_000)
            return str(as_scalar(x.value, x.type)) if isinstance(x.value, int) and is_shown else repr(x.value)
        parts = list(map(self._text, x.arguments))
        if x.kind in _SIGNS and parts:
            return f"({f' {_SIGNS[x.kind]} '.join(parts)})"
        name = getattr(getattr(x.option("udf"), "f", None), "__name__", "udf") if x.kind == "Udf" else x.kind.lower()
        return f"{name}({', '.join(parts)})"


def _largest_source(plan: Plan) -> int:
    return max(x.source.size() for x in plan.walk() if isinstance(x, Scan))


def parts_of(plan: Plan) -> Iterator[Plan]:
    """Also those of its subqueries, and of the plans whose rows go to Spark."""
    for part in plan.walk():
        for inner in [*subqueries_of(part), *(part.inputs if isinstance(part, Scan) else ())]:
            yield from parts_of(inner)
        yield part


def scans_of(plan: Plan) -> Iterator[Scan]:
    return (part for part in parts_of(plan) if isinstance(part, Scan))
