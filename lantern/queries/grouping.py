"""Plans a `GROUP BY`: its folds, a second step for `DISTINCT`, and a window for functions that need every value."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from lantern.queries.aggregates import Folds, Names, filtered
from lantern.queries.expressions import Expression, column
from lantern.queries.plans import Aggregate, Plan, Project
from lantern.queries.problems import NotNative
from lantern.queries.values import require_comparable
from lantern.queries.windows.holistic import ORDER_BLIND, holistic_value, is_holistic, with_value_for_no_rows
from lantern.queries.windows.layout import WHOLE
from lantern.queries.windows.operators import Window


def aggregated(child: Plan, keys: tuple[Expression, ...], results: Mapping[str, Expression], names: Names) -> Plan:
    """The results hold keys and `AggregateExpression`s, each of a function and perhaps the condition of its filter."""
    for key in keys:
        require_comparable(key.type)
    named_keys = {key: column(next(names), key.type) for key in keys}
    plain, distinct, window = Folds(names), Folds(names), Window(keys, (), names)
    distinct_keys: dict[Expression, Expression] = {}

    def holistic(x: Expression, order_matters: bool = True) -> Expression:
        """A window gives each row the value for its group."""
        return with_value_for_no_rows(x, plain.add("first", holistic_value(x, window, WHOLE, order_matters))[0])

    def final(x: Expression) -> Expression | None:
        if x.kind in ORDER_BLIND and is_holistic(x.arguments[0]):
            rest = (each.rewritten(final) for each in x.arguments[1:])
            return replace(x, arguments=(holistic(x.arguments[0], order_matters=False), *rest))
        if is_holistic(x):
            return holistic(x)
        if x.kind != "AggregateExpression":
            return named_keys.get(x)
        function = filtered(x)
        arguments = function.arguments
        if x.option("isDistinct") != "true":
            return plain.value_of(function)
        if distinct_keys and set(arguments) != set(distinct_keys):
            raise NotNative("distinct aggregates have different arguments")
        for each in arguments:
            require_comparable(each.type)
            distinct_keys.setdefault(each, column(next(names), each.type))
        return distinct.value_of(replace(function, arguments=tuple(distinct_keys[x] for x in arguments)))

    outputs = {name: x.rewritten(final) for name, x in results.items()}
    inner_keys = {named.name: key for key, named in [*named_keys.items(), *distinct_keys.items()]}
    plan = Aggregate(window.over(child, "Sort, and gather each group's values"), inner_keys, tuple(plain))
    if distinct_keys:
        plan = Aggregate(
            plan, {x.name: x for x in named_keys.values()}, (*(fold.merging() for fold in plain), *distinct)
        )
    return Project(plan, outputs)
