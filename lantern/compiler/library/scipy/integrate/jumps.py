"""What a jump in the rate adds to the derivatives of a solution, since the moment of the jump moves too.

Steps are halved until the one across the jump is tiny. That one then gets the derivatives of two straight pieces, which
meet where the gap of the switch is zero.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library.scipy.integrate.switches import (
    GAP,
    SIDE,
    first_switches,
    has_switches,
    with_switches_held,
)
from lantern.compiler.library.scipy.limits import refuse_if
from lantern.compiler.library.slopes import derivative_order, detached, variation
from lantern.compiler.library.transforms.pullbacks import call_without_effects, pull_without_effects
from lantern.compiler.stage.rules import declare

_LEAST_JUMP = 1e-4  # beside the largest rate so far
_NOISE = 1e-9
_USUAL_ROOM = 16  # in a record of switches


@declare(compiled=True)
def _point(t: Any, y: Any) -> Any:
    point = np.empty(len(y) + 1)
    point[0], point[1:] = t, y
    return point


@declare(compiled=True)
def _of_points(rate_at: Any) -> Any:
    return lambda point: rate_at(point[0], point[1:])


@declare(compiled=True)
def may_jump(rate_at: Any, t: Any, y: Any) -> bool:
    """It is known at compile time."""
    return has_switches(_of_points(rate_at), _point(t, y))


@declare(compiled=True)
def _records(f: Any, ends: Any) -> Any:
    """At both ends, and as long as the first. A switch that is missing from the second has NaN there."""
    records, end, room = np.zeros((2, 0, 2)), 0, _USUAL_ROOM
    while end < 2:
        found, count = first_switches(f, ends[end], room)
        if end == 0 and count > room:
            room = count
            continue
        if end == 0:
            records, room = np.full((2, count, 2), np.nan), count
        records[end, : len(found)] = detached(found)
        end += 1
    return records


@declare(compiled=True)
def look_across(rate_at: Any, t: Any, y: Any, t_after: Any, y_after: Any, peaks: Any, span: Any) -> Any:
    """Whether the rate may jump in this step, its values at both ends, and the switches there.

    `peaks` keeps the largest rates. Most switches leave the rate continuous, so it is held against a straight line.
    """
    f, ends, rates = _of_points(rate_at), np.empty((2, len(y) + 1)), np.zeros((3, len(y)))
    ends[0], ends[1] = detached(_point(t, y)), detached(_point(t_after, y_after))
    records = _records(f, ends)
    if np.any(records[0, :, SIDE] != records[1, :, SIDE]):
        for i in range(3):
            rates[i] = detached(call_without_effects(f, ends[0] * (1 - i / 2) + ends[1] * (i / 2)))
            peaks[:] = np.fmax(peaks, np.abs(rates[i]))
    least = _LEAST_JUMP * peaks + _NOISE * (np.max(peaks) + np.abs(ends[0, 1:]) / span)
    return np.any(np.abs(rates[0] - 2 * rates[1] + rates[2]) > least), rates[::2], records


@declare(compiled=True)
def _delays(gaps_at: Any, point: Any, h: Any, rates: Any, records: Any) -> Any:
    """By how much a change of each gap delays its switch, or zero if that is not in this step.

    It is NaN if the solution slides along the switch, or only touches it.
    """
    before, after = records[0], records[1]
    # A side also changes if an earlier switch has changed what it is given. Its gap is then not about to close.
    has_changed = before[:, SIDE] != after[:, SIDE]
    may_close = has_changed | ~(np.abs(after[:, GAP] - before[:, GAP]) < np.abs(before[:, GAP]))
    delays, is_explained = np.zeros(len(before)), False
    for i in range(len(before)):
        if may_close[i] and np.isfinite(before[i, GAP]):
            normal = detached(pull_without_effects(gaps_at, (point,), 1.0 * (np.arange(len(before)) == i))[0])
            arriving, leaving = normal[0] + rates @ normal[1:]
            is_explained |= bool(has_changed[i] and np.any(normal != 0))
            if arriving != 0 and abs(before[i, GAP]) <= 4 * abs(arriving * h):
                delays[i] = np.nan if leaving / arriving < -_LEAST_JUMP else -1 / arriving
    refuse_if(
        not is_explained and np.all(delays == 0),
        "what is integrated jumps by a choice that a derivative cannot follow",
        "make the choice by comparing numbers or with `np.searchsorted`, not by their order or past `stop_gradient`",
    )
    return delays if np.any(delays != 0) else np.where(has_changed, np.nan, 0)


@declare(compiled=True)
def carried_across(rate_at: Any, t: Any, y: Any, t_after: Any, y_after: Any, rates: Any, records: Any) -> Any:
    """What has the derivatives of the state after a tiny step across a jump.

    Switches that change at once are taken in turn, each with its own share of the jump. Beyond the first order a jump
    that moves gives NaN. One that stands still has no derivatives to spoil.
    """
    f, point, h = _of_points(rate_at), _point(t, y), t_after - t

    def gaps_at(point: Any) -> Any:
        return first_switches(f, point, len(records[0]))[0][:, GAP]

    delays, moves = _delays(gaps_at, detached(point), detached(h), rates, records), variation(gaps_at(point))
    found, later, closing = y + rates[1] * variation(h), rates[1].copy(), np.flatnonzero(delays != 0)
    for i in closing:
        earlier = rates[0].copy()
        if i != closing[-1]:
            earlier = detached(with_switches_held(f, detached(_point(t_after, y_after)), records[0, : i + 1]))
        found, later = found + variation((earlier - later) * delays[i] * moves[i]), earlier
    if derivative_order() > 1:
        spoiled = variation(np.nan * np.sum(moves[closing]))
        others = np.sum(moves[closing]) + np.sum(point)
        for end in range(2):
            others += np.sum(call_without_effects(f, _point(t_after, y_after) if end else point))
        found = found + spoiled + spoiled * variation(others)
    return found
