"""Lowers the stages of a loop to actions on terms."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lantern.queries import interpreter, intrinsics, kinds, memory
from lantern.queries.columns import Column, Table
from lantern.queries.indexes import Spread
from lantern.queries.lowering import Scope
from lantern.queries.programs import Action, Do, If, Match
from lantern.queries.stages import Compute, Keep, Probe, Shape, Stage
from lantern.queries.terms import FALSE, TRUE, Role, Term, apply, attribute, host, load, shared
from lantern.queries.values import Value, word_of

# What the host is given for each batch. The status is an array whose one element says that a row was in trouble.
TABLES, INDEXES, CAPACITY, STATUS = (Term(Role.HOST) for _ in range(4))
ROWS = host(lambda tables: memory.first_rows(tables[0].length) if tables[0].rows is None else tables[0].rows, TABLES)
MOST_BRANCHES = 24  # each operator nests within the last, and the compiler's depth is limited


class Pipeline:
    def __init__(self, stages: Sequence[Stage], shapes: Sequence[Sequence[Shape]], is_wide: bool) -> None:
        self.shapes, self.is_wide = shapes, is_wide
        self.actions: list[Action] = []
        self.rows = [Term(Role.VARIABLE)]  # the current one of each table
        self.may_miss = [False]  # whether that can be -1
        self.tracked: dict[tuple[int, str], Term] = {}  # the values of the columns that a derivative passes through
        self._checked = {FALSE}
        self.scope = Scope(self._columns(0, self.rows[0], FALSE), is_wide)
        for stage in stages:
            if isinstance(stage, Compute):
                self.scope.define({name: self.scope.value_of(x) for name, x in stage.columns})
            elif isinstance(stage, Keep):
                self.keep(self.checked(self.scope.value_of(stage.condition)).is_true)
            else:
                self._probe(stage)

    def do(self, *effects: Term) -> None:
        self.actions.append(Do(effects))

    def keep(self, condition: Term) -> None:
        if condition is TRUE:
            return
        last = self.actions[-1] if self.actions else None
        if isinstance(last, If) and len(self.actions) > MOST_BRANCHES:
            self.actions[-1] = If(last.condition & condition)
        else:
            self.actions.append(If(condition))

    def checked(self, x: Value) -> Value:
        if checks := self.checks_for(x.trouble):
            self.do(*checks)
        return x

    def checks_for(self, trouble: Term) -> list[Term]:
        """Each cause gets a branch of its own, which for an overflow is one instruction."""
        if trouble in self._checked:
            return []
        self._checked.add(trouble)
        return (
            [x for part in trouble.operands for x in self.checks_for(part)]
            if trouble.function is np.bitwise_or
            else [report(trouble)]
        )

    def _columns(self, table: int, row: Term, missing: Term) -> dict[str, Value]:
        row = row if missing is FALSE else apply(np.maximum, row, 0)
        return {shape.name: self._column(table, shape, row, missing) for shape in self.shapes[table]}

    def _column(self, table: int, shape: Shape, row: Term, missing: Term) -> Value:
        column, is_coded = host(_column_of, TABLES, table, shape.name), kinds.is_coded(shape.type)
        column = shared(Column.compacted, column) if is_coded else column

        def part(name: str) -> Term:
            return host(_padded, attribute(column, name))

        if shape.is_tracked:
            self.tracked[table, shape.name] = part("values")
        data, high = load(part("values"), row), None
        if self.is_wide and kinds.is_decimal(shape.type):
            high = load(part("high"), row) if shape.is_wide else data >> 63
        null = missing | (load(part("nulls"), row) if shape.has_nulls else FALSE)
        dictionary = attribute(column, "dictionary") if is_coded else None
        bounds = host(Column.bounds, column) if kinds.is_whole(shape.type) and not shape.is_wide else None
        return Value(shape.type, data, null, FALSE, high, dictionary, bounds, (table, shape.name))

    def _probe(self, probe: Probe) -> None:
        table, candidate = len(self.rows), Term(Role.VARIABLE)
        index = host(tuple.__getitem__, INDEXES, table - 1)
        slot = slot_of([word_of(self.checked(self.scope.value_of(x))) for x in probe.keys], attribute(index, "spread"))
        both = Scope(self.scope.columns | self._columns(table, candidate, FALSE), self.is_wide)
        condition = both.value_of(probe.condition)
        passes = condition.is_true
        if condition.trouble is not FALSE:
            passes = apply(interpreter.after, report(condition.trouble), passes)
        takes_each = probe.kind in ("inner", "left") and not probe.is_unique
        first, links = load(attribute(index, "heads"), slot), attribute(index, "links")
        self.actions.append(Match(candidate, first, links, passes, takes_each, probe.kind == "left"))
        self.rows.append(candidate)
        self.may_miss.append(probe.kind == "left")
        if probe.kind in ("semi", "anti") or (probe.kind == "inner" and not takes_each):
            self.keep(candidate < 0 if probe.kind == "anti" else candidate >= 0)
        if probe.kind in ("inner", "left"):
            self.scope.define(self._columns(table, candidate, candidate < 0 if probe.kind == "left" else FALSE))
        elif probe.marker:
            self.scope.define({probe.marker: Value(kinds.BOOLEAN, candidate >= 0)})


def report(trouble: Term) -> Term:
    return apply(interpreter.store_if, trouble, STATUS, 0, True)


def slot_of(words: Sequence[Term], spread: Term) -> Term:
    offset, shift, last, *weights = (host(Spread.signed, spread, n) for n in range(3 + len(words)))
    return apply(
        intrinsics.slot_of, sum((x * weight for x, weight in zip(words, weights, strict=True)), offset), shift, last
    )


def _column_of(tables: Sequence[Table], table: int, name: str) -> Column:
    return tables[table].columns[name]


def _padded(array: np.ndarray) -> np.ndarray:
    """An outer join loads the first row where it has none. Arrays that are only read all get one type."""
    view = array.view() if len(array) else np.zeros(1, array.dtype)
    view.flags.writeable = False
    return view
