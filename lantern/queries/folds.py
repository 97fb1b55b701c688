"""What an aggregate keeps for each group, and how it takes in a row or another partial state."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lantern.queries import kinds
from lantern.queries.digits import Digits
from lantern.queries.expressions import Fold
from lantern.queries.functions.logic import extreme_of
from lantern.queries.terms import FALSE, Term, apply, equal, where
from lantern.queries.values import Value, choose, less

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


def _pick_by(fold: Fold, state: State, new: State) -> State:
    """The row whose first input is the extreme. The last wins a tie."""
    old, key = state[0], new[0]
    loses = less(key, old) if fold.kind == "max_by" else less(old, key)
    takes = ~key.null & (old.null | ~loses)
    return [choose(takes, x, old) for old, x in zip(state, new, strict=True)]


def _sum_with_flag(fold: Fold, state: State, new: State) -> State:
    """The flag says that it has overflowed."""
    (total,) = _sum(fold, state[:1], new[:1])
    has_overflowed = total.trouble | state[1].is_true | new[1].is_true
    return [total.computed(trouble=FALSE), Value(kinds.BOOLEAN, has_overflowed, total.null)]


def _reduce(operation: np.ufunc, fold: Fold, state: State, new: State) -> State:
    return _updated(state, new, [where(state[0].null, new[0].data, apply(operation, state[0].data, new[0].data))])


def _updated(state: State, new: State, merged: Sequence[Term]) -> State:
    null = state[0].null & new[0].null
    return [Value(old.type, where(new[0].null, old.data, data), null) for old, data in zip(state, merged, strict=True)]


def _with_row_or_state(state: State, new: State, with_row: Sequence[Term], with_state: Sequence[Term]) -> State:
    """The first input counts rows. One row comes in by Welford's steps, so that it rounds as in Spark."""
    is_row = equal(new[0].data, 1.0)
    merged = [
        where(is_row, a, where(state[0].null, x.data, b)) for a, b, x in zip(with_row, with_state, new, strict=True)
    ]
    return _updated(state, new, merged)


def _moments(fold: Fold, state: State, new: State) -> State:
    """A count, a mean, and the sums of the deviations' squares, and perhaps of their cubes and fourth powers."""
    (n, mean, *old), (more, other_mean, *other) = ([each.data for each in s] for s in (state, new))
    total, gap = n + more, other_mean - mean
    step = gap / total
    with_row = [total, mean + step, old[0] + other[0] + gap * (gap - step)]
    with_state = [total, mean + step * more, old[0] + other[0] + gap * step * n * more]
    if old[1:]:
        gap2, step2, squares = gap * gap, step * step, with_row[2]
        cubes = old[1] - 3.0 * step * squares + gap * (gap2 - step2)
        with_row += [cubes, old[2] - 4.0 * step * cubes - 6.0 * step2 * squares + gap * (gap * gap2 - step * step2)]
        weight = step2 * gap * n * more
        with_state += [
            old[1] + other[1] + weight * (n - more) + 3.0 * step * (n * other[0] - more * old[0]),
            (old[2] + other[2] + weight * step * (n * n - n * more + more * more))
            + 6.0 * step2 * (n * n * other[0] + more * more * old[0])
            + 4.0 * step * (n * other[1] - more * old[1]),
        ]
    return _with_row_or_state(state, new, with_row, with_state)


def _weigh_moments(new: State, final: Sequence[Term], adjoint: Sequence[Term]) -> Term:
    count, x, squares, *higher = (each.data for each in new)
    gap, by_mean = x - final[1], adjoint[1]
    weighed = adjoint[2] * (squares + count * gap * gap)
    if higher:
        by_mean = by_mean - 3.0 * adjoint[3] * final[2] - 4.0 * adjoint[4] * final[3]
        weighed += adjoint[3] * (higher[0] + gap * (3.0 * squares + count * gap * gap))
        weighed += adjoint[4] * (higher[1] + gap * (4.0 * higher[0] + gap * (6.0 * squares + count * gap * gap)))
    return weighed + by_mean * x * count / final[0]


def _comoment(fold: Fold, state: State, new: State) -> State:
    """A count, two means, and the sum of the products of the deviations, by the method of Chan and others."""
    (count, x, y, product), (more, other_x, other_y, other_product) = ([each.data for each in s] for s in (state, new))
    total, dx, dy, both = count + more, other_x - x, other_y - y, product + other_product
    with_row = total, x + dx / total, y + dy / total, both + dx * (other_y - (y + dy / total))
    with_state = total, x + dx / total * more, y + dy / total * more, both + dx * (dy / total) * count * more
    return _with_row_or_state(state, new, with_row, with_state)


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
    "min_by": Rules(_pick_by),
    "max_by": Rules(_pick_by),
    "try_sum": Rules(_sum_with_flag),
    "product": Rules(functools.partial(_reduce, np.multiply)),
    "bit_and": Rules(functools.partial(_reduce, np.bitwise_and)),
    "bit_or": Rules(functools.partial(_reduce, np.bitwise_or)),
    "bit_xor": Rules(functools.partial(_reduce, np.bitwise_xor)),
    "moments": Rules(_moments, _weigh_moments),
    "comoment": Rules(_comoment, _weigh_comoment),
}
