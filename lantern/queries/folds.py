"""What an aggregate keeps for each group, and how it takes in a row or another partial state."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from lantern.queries import kinds
from lantern.queries.digits import Digits
from lantern.queries.functions.logic import extreme_of
from lantern.queries.plans import Fold
from lantern.queries.terms import FALSE, Term, equal, where
from lantern.queries.values import Value, choose

State = Sequence[Value]


class Rules(NamedTuple):
    """A state starts as null, with zeros for its data."""

    merge: Callable[[Fold, State, State], State]  # of the state so far and what comes in
    # Of what comes in, the final state and its adjoint: a term with the derivatives that the state passes back.
    weigh: Callable[[State, Sequence[Term], Sequence[Term]], Term] | None = None
    counts: bool = False  # whether it is never null


FOLDS: dict[str, Rules] = {}


def _sum(fold: Fold, state: State, new: State) -> State:
    (total,), (x,) = state, new
    null = total.null & x.null
    if kinds.is_float(x.type):
        return [Value(x.type, total.data + where(x.null, 0.0, x.data), null)]
    added = Digits.of(x)
    digits = Digits.of(total).plus(added.unless(x.null, added.constant(0)))
    if kinds.is_decimal(x.type):
        return [Value(x.type, digits.low, null, digits.overflows | digits.exceed(x.type.precision), digits.high)]
    return [Value(x.type, digits.low, null, FALSE if fold.mode == "LEGACY" else digits.overflows)]


def _weigh_sum(new: State, final: Sequence[Term], adjoint: Sequence[Term]) -> Term:
    return adjoint[0] * new[0].data


def _extreme(fold: Fold, state: State, new: State) -> State:
    return [extreme_of(state[0], new[0], fold.kind == "max")]


def _extreme_with_ties(fold: Fold, state: State, new: State) -> State:
    """Also counts the rows that have the extreme, which share its derivative."""
    (old, old_count), (x, count) = state, new
    best = extreme_of(old, x, fold.kind == "tied_max")
    ties = [where(~each.null & equal(each.data, best.data), n.data, 0.0) for each, n in ((old, old_count), (x, count))]
    return [best, Value(count.type, ties[0] + ties[1], best.null)]


def _weigh_extreme(new: State, final: Sequence[Term], adjoint: Sequence[Term]) -> Term:
    return where(equal(new[0].data, final[0]), adjoint[0] * new[1].data / final[1], 0.0) * new[0].data


def _pick(fold: Fold, state: State, new: State) -> State:
    """The first or last row whose first input is not null."""
    takes = state[0].null & ~new[0].null if fold.kind == "first" else ~new[0].null
    return [choose(takes, x, old) for old, x in zip(state, new, strict=True)]


def _comoment(fold: Fold, state: State, new: State) -> State:
    """A count, two means, and the sum of the products of the deviations, by the method of Chan and others."""
    (count, x, y, product), (more, other_x, other_y, other_product) = ([each.data for each in s] for s in (state, new))
    total, dx, dy = count + more, other_x - x, other_y - y
    merged = (
        total,
        x + dx / total * more,
        y + dy / total * more,
        product + other_product + dx * (dy / total) * count * more,
    )
    null = state[0].null & new[0].null
    return [Value(old.type, where(new[0].null, old.data, data), null) for old, data in zip(state, merged, strict=True)]


def _weigh_comoment(new: State, final: Sequence[Term], adjoint: Sequence[Term]) -> Term:
    count, x, y, product = (each.data for each in new)
    means = (adjoint[1] * x + adjoint[2] * y) * count / final[0]
    return means + adjoint[3] * (product + count * (x - final[1]) * (y - final[2]))


FOLDS |= {
    "sum": Rules(_sum, _weigh_sum),
    "count": Rules(_sum, counts=True),
    "min": Rules(_extreme),
    "max": Rules(_extreme),
    "tied_min": Rules(_extreme_with_ties, _weigh_extreme),
    "tied_max": Rules(_extreme_with_ties, _weigh_extreme),
    "first": Rules(_pick),
    "last": Rules(_pick),
    "comoment": Rules(_comoment, _weigh_comoment),
}
