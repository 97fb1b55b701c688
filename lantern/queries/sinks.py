"""The end of a loop: it emits rows, or folds them into groups."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lantern.queries import interpreter, intrinsics, kinds, memory
from lantern.queries.columns import Column, Table
from lantern.queries.expressions import Fold
from lantern.queries.folds import FOLDS, Rules
from lantern.queries.hosting import Host
from lantern.queries.indexes import Bounds, Spread
from lantern.queries.pipelines import CAPACITY, ROWS, TABLES, Pipeline, slot_of
from lantern.queries.programs import Match
from lantern.queries.stages import Emit, Group
from lantern.queries.terms import (
    FALSE,
    TRUE,
    ZERO,
    Role,
    Term,
    all_of,
    apply,
    as_integer,
    equal,
    fresh,
    host,
    load,
    term,
    where,
)
from lantern.queries.values import Value, same, with_distinct_codes, word_of

DIRECT_SLOTS_FOR_A_ROW, FREE_SLOTS = 8, 1 << 16


def _room(capacity: np.int64, dtype: type, is_zeroed: bool) -> np.ndarray:
    return memory.full(int(capacity) + 1, 0, dtype) if is_zeroed else memory.empty(int(capacity) + 1, dtype)


class Storage:
    """The arrays for the values of one column."""

    def __init__(self, like: Value, is_zeroed: bool = False) -> None:
        def room(dtype: type) -> Term:
            return fresh(_room, CAPACITY, dtype, is_zeroed)

        self.like, self.values = like, room(kinds.dtype_in_loops(like.type).type)
        self.present = None if like.null is FALSE else room(np.bool_)
        self.high = None if like.high is None else room(np.int64)

    def loaded(self, place: Term) -> Value:
        null = FALSE if self.present is None else ~load(self.present, place)
        high = None if self.high is None else load(self.high, place)
        return Value(self.like.type, load(self.values, place), null, FALSE, high, self.like.dictionary)

    def writes(self, x: Value) -> list[tuple[Term, Term]]:
        pairs = (self.values, x.data), (self.present, ~x.null), (self.high, x.high)
        return [(array, data) for array, data in pairs if array is not None and data is not None]

    def column(self, host: Host, count: int) -> Column:
        values = _trimmed(host(self.values), count)
        present, high = (x if x is None else _trimmed(host(x), count) for x in (self.present, self.high))
        nulls = None if present is None else ~present
        return Column(self.like.type, values, nulls, high, host(self.like.dictionary)).narrowed()


def _trimmed(array: np.ndarray, count: int) -> np.ndarray:
    """A copy, if a view would keep much unused memory."""
    return array[:count] if 4 * count > len(array) else memory.joined([array[:count]])


class Output(NamedTuple):
    """Some columns that a row contributes to."""

    names: Sequence[str]
    values: Sequence[Value]
    weigh: Callable[..., Term] | None  # as that of a fold


class Sink:
    """`place` is that of the current row's result, and `count` is an array that holds the number of results."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline, self.place, self.count = pipeline, ZERO, fresh(np.zeros, 1, np.int64)
        self.outputs: list[Output] = []
        self.stored: dict[str, Storage] = {}
        self.effects: list[Term] = []  # those that store the results

    def table(self, host: Host, count: int) -> Table:
        made = {storage: storage.column(host, count) for storage in set(self.stored.values())}
        return Table({name: replace(made[storage]) for name, storage in self.stored.items()}, count)


class Rows(Sink):
    """Of a column that passes through, it notes only the row. The host then gathers it, with no code to compile."""

    def __init__(self, pipeline: Pipeline, emit: Emit) -> None:
        super().__init__(pipeline)
        values = {name: pipeline.checked(pipeline.scope.value_of(x)) for name, x in emit.columns}
        self.passed = {name: x.origin for name, x in values.items() if x.origin}
        self.rows = {table: fresh(_room, CAPACITY, np.int32, False) for table, _ in self.passed.values()}
        self.place = apply(interpreter.next_place, self.count, CAPACITY)
        pipeline.do(self.place)
        writes = [(array, pipeline.rows[table]) for table, array in self.rows.items()]
        for name, x in values.items():
            if not x.origin:
                self.stored[name] = Storage(x)
                self.outputs.append(Output([name], [x], FOLDS["sum"].weigh))
                writes += self.stored[name].writes(x)
        self.effects = [apply(intrinsics.store, array, self.place, x) for array, x in writes]

    def table(self, host: Host, count: int) -> Table:
        tables, may_miss = host(TABLES), self.pipeline.may_miss
        passed = {
            name: tables[table].columns[old].take(host(self.rows[table])[:count], may_miss[table])
            for name, (table, old) in self.passed.items()
        }
        return Table({**super().table(host, count).columns, **passed}, count)


class Groups(Sink):
    """Groups are numbered in the order of their first rows."""

    def __init__(self, pipeline: Pipeline, group: Group) -> None:
        super().__init__(pipeline)
        self.keys = {name: _as_key(pipeline.checked(pipeline.scope.value_of(x))) for name, x in group.keys}
        inputs = [tuple(pipeline.checked(pipeline.scope.value_of(x)) for x in fold.inputs) for fold in group.folds]
        self.is_new: Term | None = None
        self.outputs += [Output([name], [key], None) for name, key in self.keys.items()]
        if self.keys:
            self._find_group()
        else:
            self.count = fresh(np.ones, 1, np.int64)
        known: dict[object, list[Storage]] = {}
        for fold, given in zip(group.folds, inputs, strict=True):
            rules = FOLDS[fold.kind]
            key = fold.kind, fold.mode, *((x.type, x.data, x.null, x.dictionary) for x in given)
            if key not in known:
                known[key] = self._fold(fold, rules, given)
            self.stored.update(zip(fold.outputs, known[key], strict=True))
            self.outputs.append(Output(fold.outputs, given, rules.weigh))

    def _find_group(self) -> None:
        words, bounds = [], []
        for key in self.keys.values():
            words.append(
                word_of(key.computed(dictionary=None, type=kinds.LONG if key.dictionary is not None else key.type))
            )
            bounds.append(host(_bounds_of_key, key.bounds, key.type == kinds.BOOLEAN, key.null is not FALSE))
            if key.null is not FALSE:
                words.append(as_integer(key.null))
                bounds.append(host(_bounds_of_key, None, True, False))
        spread = host(_spread_of_groups, ROWS, CAPACITY, *bounds)
        heads, links = fresh(_empty_slots, spread), fresh(_room, CAPACITY, np.int32, False)
        found, slot = Term(Role.VARIABLE), slot_of(words, spread)
        self.stored |= {name: Storage(key) for name, key in self.keys.items()}
        passes = all_of(_is_same_key(key, self.stored[name].loaded(found)) for name, key in self.keys.items())
        self.pipeline.actions.append(Match(found, load(heads, slot), links, passes))
        self.place, self.is_new = (
            apply(interpreter.group_of, found, slot, heads, links, self.count, CAPACITY),
            found < 0,
        )
        writes = [pair for name, key in self.keys.items() for pair in self.stored[name].writes(key)]
        self.pipeline.do(
            self.place, *(apply(interpreter.store_if, self.is_new, array, self.place, x) for array, x in writes)
        )

    def _fold(self, fold: Fold, rules: Rules, given: Sequence[Value]) -> list[Storage]:
        """A group whose inputs are never null needs no flags: its state is null only until its first row is in."""
        needs_flags = not rules.counts and (self.is_new is None or any(x.null is not FALSE for x in given))
        storages = [Storage(x.computed(null=term(needs_flags)), is_zeroed=True) for x in given]
        state = [each.loaded(self.place) for each in storages]
        if not (needs_flags or rules.counts):
            state = [x.computed(null=self.is_new) for x in state]
        merged = rules.merge(fold, state, [x.computed(trouble=FALSE) for x in given])
        writes = [pair for each, x in zip(storages, merged, strict=True) for pair in each.writes(x)]
        # The whole of the old state is read before any of it is written.
        self.effects += [x for _, x in writes]
        self.effects += [check for x in merged for check in self.pipeline.checks_for(x.trouble)]
        self.effects += [apply(intrinsics.store, array, self.place, x) for array, x in writes]
        return storages

    def table(self, host: Host, count: int) -> Table:
        table = super().table(host, count)
        for name, key in self.keys.items():
            table.columns[name].known_bounds = host(key.bounds) if key.null is FALSE else None
        return table


def _as_key(x: Value) -> Value:
    """Equal keys get equal bits, and so do nulls."""
    x = with_distinct_codes(x)
    zero = term(kinds.dtype_in_loops(x.type).type(0))
    data = x.data + 0.0 if kinds.is_float(x.type) else x.data
    return x.computed(data=where(x.null, zero, data), high=None if x.high is None else where(x.null, 0, x.high))


def _is_same_key(a: Value, b: Value) -> Term:
    is_same = equal(a.data, b.data) if a.dictionary is not None else same(a, b)
    return is_same & (TRUE if a.null is FALSE else equal(a.null, b.null))


def _bounds_of_key(bounds: Bounds, is_boolean: bool, may_be_null: bool) -> Bounds:
    return (0, 1) if is_boolean else (min(bounds[0], 0), max(bounds[1], 0)) if bounds and may_be_null else bounds


def _spread_of_groups(rows: np.ndarray, capacity: np.int64, *bounds: Bounds) -> Spread:
    return Spread.of(bounds, DIRECT_SLOTS_FOR_A_ROW * len(rows) + FREE_SLOTS, 2 * int(capacity))


def _empty_slots(spread: Spread) -> np.ndarray:
    return memory.full(spread.last + 1, -1, np.int32)
