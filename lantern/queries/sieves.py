"""The conditions that a scan applies itself, a column at a time, before its rows enter the loop.

Their kernels are precompiled and do not branch. A reader also uses them to skip files and row groups.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from lantern.queries import _kernels, kinds, memory
from lantern.queries.columns import Column, Dictionary, Table
from lantern.queries.expressions import Expression
from lantern.queries.functions.casts import is_widening, scale_of
from lantern.queries.hosting import Host, SharedResults, works_on_arrays
from lantern.queries.indexes import KeySet
from lantern.queries.lowering import Scope, needs_batch
from lantern.queries.terms import FALSE, Role, Term, shared, term
from lantern.queries.values import Value

_LEAST, _GREATEST = -(2**63), 2**63 - 1
_MIRRORED = {
    "EqualTo": "EqualTo",
    "LessThan": "GreaterThan",
    "GreaterThan": "LessThan",
    "LessThanOrEqual": "GreaterThanOrEqual",
    "GreaterThanOrEqual": "LessThanOrEqual",
}
WORTH_TESTING = 0.75  # the share of rows that a join's keys may pass


class Present(NamedTuple):
    field: str


class Between(NamedTuple):
    field: str
    low: int
    high: int


class Below(NamedTuple):
    field: str
    other: str
    or_equal: bool


class Among(NamedTuple):
    field: str
    keys: KeySet
    is_optional: bool = True  # whether a join will drop the other rows anyway


class Entries(NamedTuple):
    """A condition on one coded column, which is decided for each entry of its dictionary."""

    field: str
    condition: Expression
    passes_null: bool


Test = Present | Between | Below | Among | Entries
_DICTIONARY, _CODE = Term(Role.HOST), Term(Role.VARIABLE)
_UNBOUNDED = 10**39


@functools.lru_cache(maxsize=1024)
def test_for(condition: Expression) -> Test | None:
    """Its fields are the names of the columns."""
    kind, arguments = condition.kind, condition.arguments
    if kind == "IsNotNull" and arguments[0].kind == "Column":
        return Present(arguments[0].name)
    columns = {x for x in condition.walk() if x.kind == "Column"}
    if len(columns) == 1 and kinds.is_coded(next(iter(columns)).type):
        return _by_entries(condition, *columns)
    if kind in _MIRRORED and arguments[0].kind == "Literal":
        kind, arguments = _MIRRORED[kind], arguments[::-1]
    if kind not in (*_MIRRORED, "In") or not kinds.is_whole(arguments[0].type):
        return None
    first, *others = arguments
    if kind not in ("EqualTo", "In") and first.kind == others[0].kind == "Column" and not kinds.is_decimal(first.type):
        low, high = (first, others[0]) if kind.startswith("Less") else (others[0], first)
        return Below(low.name, high.name, kind.endswith("OrEqual"))
    unit = 1
    while is_widening(first):
        unit, first = unit * 10 ** (scale_of(first.type) - scale_of(first.arguments[0].type)), first.arguments[0]
    if first.kind != "Column" or any(x.kind != "Literal" or x.value is None for x in others):
        return None
    if kind == "In":
        items = [x.value for x in others]
        if kinds.is_decimal(arguments[0].type) or not items or max(items) - min(items) >= KeySet.FREE_BITS:
            return None
        return Among(first.name, KeySet(Column(first.type, np.array(items, np.int64))), is_optional=False)
    value = others[0].value
    least = (
        -_UNBOUNDED if kind.startswith("Less") else value // unit + 1 if kind == "GreaterThan" else -(-value // unit)
    )
    most = _UNBOUNDED if kind.startswith("Greater") else -(-value // unit) - 1 if kind == "LessThan" else value // unit
    return Between(first.name, least, most)


def _by_entries(condition: Expression, coded: Expression) -> Entries | None:
    if "Udf" in condition.kinds or any(map(needs_batch, condition.walk())):
        return None
    value, null = _value_for_entry(condition, False), _value_for_entry(condition, True)
    if value.trouble is not FALSE or not works_on_arrays(value.is_true) or null.is_true.role is not Role.CONSTANT:
        return None
    return Entries(coded.name, condition, null.is_true is not FALSE)


@functools.lru_cache(maxsize=1024)
def _value_for_entry(condition: Expression, is_null: bool) -> Value:
    coded = next(x for x in condition.walk() if x.kind == "Column")
    return Scope({coded.name: Value(coded.type, _CODE, term(is_null), dictionary=_DICTIONARY)}, False).value_of(
        condition
    )


def _marks_of(condition: Expression, dictionary: Dictionary) -> np.ndarray:
    host = Host({_DICTIONARY: dictionary, _CODE: memory.first_rows(len(dictionary))}, SharedResults())
    with np.errstate(all="ignore"):
        return np.packbits(
            np.append(np.broadcast_to(host(_value_for_entry(condition, False).is_true), len(dictionary)), False),
            bitorder="little",
        )


def renamed(test: Test, fields: Mapping[str, str]) -> Test:
    test = test._replace(other=fields[test.other]) if isinstance(test, Below) else test
    return test._replace(field=fields[test.field])


def fields_of(test: Test) -> tuple[str, ...]:
    return (test.field, test.other) if isinstance(test, Below) else (test.field,)


class Sieve:
    """Some tests, for one run."""

    def __init__(self, tests: tuple[Test, ...] = ()) -> None:
        self.tests, self._shared = tests, SharedResults()

    def may_pass(self, field: str, low: int, high: int) -> bool:
        """Whether a value between these, in a field of a whole type, could."""
        ranges = [
            x[1:] if isinstance(x, Between) else x.keys.bounds
            for x in self.tests
            if x.field == field and isinstance(x, Between | Among)
        ]
        return max([low, *(x[0] for x in ranges)]) <= min([high, *(x[1] for x in ranges)])

    def applied(self, table: Table) -> Table:
        """Tests of fields that the table lacks are left out."""
        betweens: dict[tuple[str, str], tuple[np.ndarray, int, int]] = {}
        belows, markeds = [], []

        def narrow(key: tuple[str, str], values: np.ndarray, low: int, high: int) -> None:
            _, least, most = betweens.get(key, (values, _LEAST, _GREATEST))
            low, high = max(low, least), min(high, most)
            betweens[key] = (values, low, high) if low <= high else (values, 1, 0)

        for test in self.tests:
            if not all(field in table.columns for field in fields_of(test)):
                continue
            tested = table.columns[test.field]
            if isinstance(test, Entries):
                markeds.append((self._entry_marks(test, tested), False))
                if test.passes_null:
                    continue
            elif isinstance(test, Among):
                markeds.append((test.keys.marks(tested.values), test.is_optional))
            elif isinstance(test, Below):
                pair = tested.values, table.columns[test.other].values
                first, second = (x.astype(np.result_type(*pair), copy=False) for x in pair)
                belows.append((first, second, test.or_equal))
            elif isinstance(test, Between) and tested.high is not None:
                narrow((test.field, repr(test)), _wide_between(tested, test.low, test.high), 1, 1)
            elif isinstance(test, Between):
                narrow((test.field, "values"), tested.values, test.low, test.high)
            for field in fields_of(test):
                if (nulls := table.columns[field].nulls) is not None:
                    narrow((field, "nulls"), nulls, 0, 0)
        shares = [_kernels.marked_share(marks) for marks, _ in markeds]
        order = sorted(range(len(markeds)), key=shares.__getitem__)
        worthwhile = [markeds[n][0] for n in order if shares[n] < WORTH_TESTING or not markeds[n][1]]
        if not (betweens or belows or worthwhile):
            return table
        rows = memory.empty(table.length + 8, np.int32)
        return table._replace(
            rows=rows[: _kernels.sift(rows, table.length, list(betweens.values()), belows, worthwhile)]
        )

    def _entry_marks(self, test: Entries, tested: Column) -> Any:
        assert tested.dictionary is not None
        marks_term = shared(_marks_of, test.condition, _DICTIONARY)
        marks, codes, last = (
            Host({_DICTIONARY: tested.dictionary}, self._shared)(marks_term),
            tested.values,
            len(tested.dictionary),
        )
        if test.passes_null and tested.nulls is not None:
            marks, codes = marks.copy(), np.where(tested.nulls, -1, codes)
            marks[last // 8] |= 1 << last % 8
        return codes, 1, (0, 0, last), marks


def _wide_between(tested: Column, low: int, high: int) -> np.ndarray:
    upper, lower = tested.upper_words(), tested.values.view(np.uint64)
    (low_upper, low_lower), (high_upper, high_lower) = divmod(low, 2**64), divmod(high, 2**64)
    reaches = (upper > low_upper) | ((upper == low_upper) & (lower >= low_lower))
    return reaches & ((upper < high_upper) | ((upper == high_upper) & (lower <= high_lower)))
