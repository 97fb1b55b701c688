"""The ways in which an axis can be divided among workers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from lantern.compiler.ir.nodes import Value, literal
from lantern.compiler.ops import elementwise as ew


@dataclass(frozen=True)
class Factors:
    """A product of sizes."""

    number: int = 1
    values: tuple[Value, ...] = ()

    @staticmethod
    def of(sizes: Iterable[Value]) -> Factors:
        found = Factors()
        for size in sizes:
            if op := size.made_by(ew.multiply):
                found *= Factors.of(op.operands)
            else:
                found *= Factors(1, (size,)) if literal(size) is None else Factors(literal(size))
        return found

    def __mul__(self, other: Factors) -> Factors:
        return Factors(self.number * other.number, self.values + other.values)

    def over(self, divisor: Factors) -> Factors | None:
        """None unless it is known to divide evenly."""
        left = list(self.values)
        for value in divisor.values:
            if value not in left:
                return None
            left.remove(value)
        is_even = divisor.number and self.number % divisor.number == 0
        return Factors(self.number // divisor.number, tuple(left)) if is_even else None


NO_FACTORS = Factors()


@dataclass(frozen=True)
class Dealt:
    """As the rows of an input are."""

    dealing: int
    total: int
    # A position among the `matrices`. Rows of another table may lie alike, but a result must know whose it has.
    matrix: int | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Counted:
    """Each worker has found how many it has, as of the rows that a mask selects, where `anchor` was made."""

    anchor: Value


@dataclass(frozen=True)
class Sliced:
    """A slice of a divided axis."""

    rows: Division
    start: Value
    size: Value
    step: int  # positive


@dataclass(frozen=True)
class Merged:
    """A divided axis that a reshape has merged with those before and after it."""

    rows: Division
    outer: Factors
    inner: Factors


@dataclass(frozen=True)
class Bounds:
    """Of the pointers of a sparse matrix. Each worker has one more than it has rows, so neighbours share one."""

    rows: Division
    entries: Division


Division = Dealt | Counted | Sliced | Merged | Bounds


class Split(NamedTuple):
    """Where a tensor or an array lies. One that has no split is *whole*: every worker holds the same copy."""

    axis: int
    division: Division

    def along(self, axis: int) -> Split:
        return Split(axis, self.division)


def is_one_run(division: Division) -> bool:
    """Whether each worker holds consecutive elements, and no other holds any of them."""
    return not isinstance(division, Bounds) and not (isinstance(division, Merged) and division.outer != NO_FACTORS)


def known_total(division: Division) -> int | None:
    match division:
        case Dealt():
            return division.total
        case Sliced():
            return literal(division.size)
        case Counted():
            return None
    if (rows := known_total(division.rows)) is None:
        return None
    if isinstance(division, Bounds):
        return rows + 1
    others = division.outer * division.inner
    return None if others.values else rows * others.number


def defining_values(division: Division) -> Iterator[Value]:
    """Those that must be in scope wherever it is used."""
    match division:
        case Counted():
            yield division.anchor
        case Sliced():
            yield from (*defining_values(division.rows), division.start, division.size)
        case Merged():
            yield from (*defining_values(division.rows), *division.outer.values, *division.inner.values)
        case Bounds():
            yield from (*defining_values(division.rows), *defining_values(division.entries))


def anchors(division: Division) -> Iterator[Value]:
    if isinstance(division, Counted):
        yield division.anchor
    elif not isinstance(division, Dealt):
        yield from anchors(division.rows)
    if isinstance(division, Bounds):
        yield from anchors(division.entries)
