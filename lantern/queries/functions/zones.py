"""Time zones, in terms. An instant is its microseconds since 1970 in UTC, and a local time those on its own clock."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from lantern.queries import intrinsics, kinds
from lantern.queries.expressions import Expression
from lantern.queries.kinds import Type
from lantern.queries.problems import NotNative
from lantern.queries.terms import FALSE, ZERO, Term, apply, equal, host, load, where

SECOND = 10**6
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND
CYCLE = 146_097 * DAY  # 400 years, after which dates and weekdays repeat
MOST_DAYS = 106_000_000  # nearer than this to 1970, an offset cannot make a timestamp overflow


class Zone:
    """`offsets` has one before each of the `changes`, and one after. They cover a cycle from `repeats_from`."""

    def __init__(self, name: str, changes: Sequence[int], offsets: Sequence[int], repeats_from: int = 0) -> None:
        self.name, self.repeats_from = name, np.int64(repeats_from)
        self.changes, self.offsets = np.array([*changes, 2**63 - 1], np.int64), np.array(offsets, np.int64)
        # The local time that ends each gap or overlap.
        self.local_changes = self.changes + np.append(np.maximum(self.offsets[:-1], self.offsets[1:]), 0)
        self.is_fixed, self.is_utc = not changes, not any(offsets)
        self._digest = hashlib.blake2b(self.changes.tobytes() + self.offsets.tobytes(), digest_size=8).hexdigest()

    def __repr__(self) -> str:
        return f"Zone({self.name}, {self._digest})"

    def _part(self, name: str) -> Term:
        return host(getattr, self, name)

    def _folded(self, time: Term) -> Term:
        start = self._part("repeats_from")
        return where(time > start, (time - start) % CYCLE + start, time)

    def _period(self, changes: str, time: Term) -> Term:
        return ZERO if self.is_fixed else apply(_count_until, self._part(changes), self._folded(time))

    def offset_at(self, instant: Term) -> Term:
        return ZERO if self.is_utc else load(self._part("offsets"), self._period("changes", instant))

    def local(self, instant: Term) -> Term:
        return instant if self.is_utc else instant + self.offset_at(instant)

    def instant(self, local: Term, like: Term | None = None) -> Term:
        """A gap or an overlap takes the offset before it, unless an overlap can keep that of the instant `like`."""
        if self.is_utc:
            return local
        found = local - load(self._part("offsets"), self._period("local_changes", local))
        if like is None or self.is_fixed:
            return found
        kept = self.offset_at(like)
        return where(equal(self.offset_at(local - kept), kept), local - kept, found)

    def start_of(self, days: Term) -> Term:
        """A day whose midnight is in a gap begins as the gap ends."""
        midnight = days * DAY
        found = self.instant(midnight)
        if self.is_fixed:
            return found
        change = load(self._part("changes"), self._period("local_changes", midnight))
        skipped = midnight - self._folded(midnight)
        return where(found - skipped > change, change + skipped, found)

    def may_overflow(self, time: Term) -> Term:
        return FALSE if self.is_utc else is_remote(time, DAY)


UTC = Zone("UTC", [], [0])


def _count_until(changes: np.ndarray, time: Any) -> Any:
    count = np.searchsorted(changes, time, side="right")
    return intrinsics.where(count < len(changes), count, count - 1)


def is_remote(time: Term, per_day: int = 1) -> Term:
    return (time > MOST_DAYS * per_day) | (time < -MOST_DAYS * per_day)


def zone_of(x: Expression, type: Type = kinds.TIMESTAMP) -> Zone:
    """The one in which the expression reads values of this type."""
    if type == kinds.LOCAL_TIMESTAMP:
        return UTC
    if (zone := x.option("zone")) is None:
        raise NotNative(f"{x.kind} has no time zone")
    return zone


def named_zone(x: Expression, position: int) -> Zone:
    """The one that an argument names."""
    if (zone := x.option(f"zone{position}")) is None:
        raise NotNative(f"the time zone of {x.kind} is not a valid literal")
    return zone
