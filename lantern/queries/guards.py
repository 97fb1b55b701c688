"""Takes a call out of an expression, along with the conditions under which Spark would reach it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from lantern.queries import kinds
from lantern.queries.expressions import Expression, literal, test

Guards = tuple[Expression, ...]


def with_first_replaced(
    whole: Expression, part: Expression, change: Callable[[Guards], Expression], guards: Guards = ()
) -> Expression | None:
    """`change` is told what must be true for that use of `part` to be evaluated. None if there is no use."""
    if whole == part:
        return change(guards)
    for n, argument in enumerate(whole.arguments):
        if part.kind not in argument.kinds:
            continue
        if changed := with_first_replaced(argument, part, change, (*guards, *_guards_of(whole, n))):
            return replace(whole, arguments=(*whole.arguments[:n], changed, *whole.arguments[n + 1 :]))
    return None


def _guards_of(x: Expression, position: int) -> list[Expression]:
    earlier = x.arguments[:position]
    if x.kind in ("And", "Or"):
        return [_is_not(each, x.kind == "Or") for each in earlier]
    if x.kind in ("If", "CaseWhen"):
        failed = earlier[: position - position % 2 : 2]
        return [*(_is_not(each, True) for each in failed), *(earlier[-1:] if position % 2 else ())]
    return [test("IsNull", each) for each in earlier] if x.kind == "Coalesce" else []


def _is_not(condition: Expression, value: bool) -> Expression:
    return test("Not", test("EqualNullSafe", condition, literal(value, kinds.BOOLEAN)))
