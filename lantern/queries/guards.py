"""Takes a call out of an expression, along with the conditions under which Spark would reach it."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from lantern.queries import kinds
from lantern.queries.expressions import Expression, literal, test


class Use(NamedTuple):
    """One place in an expression."""

    whole: Expression
    path: tuple[int, ...]  # the position of each argument on the way to it

    def guards(self) -> list[Expression]:
        """What must be true for it to be evaluated."""
        found, x = [], self.whole
        for position in self.path:
            found += _guards_of(x, position)
            x = x.arguments[position]
        return found

    def replaced_by(self, new: Expression) -> Expression:
        if not self.path:
            return new
        n, arguments = self.path[0], self.whole.arguments
        changed = Use(arguments[n], self.path[1:]).replaced_by(new)
        return replace(self.whole, arguments=(*arguments[:n], changed, *arguments[n + 1 :]))


def first_use(whole: Expression, part: Expression) -> Use | None:
    if whole == part:
        return Use(whole, ())
    for n, argument in enumerate(whole.arguments):
        if part.kind in argument.kinds and (use := first_use(argument, part)):
            return Use(whole, (n, *use.path))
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
