"""Plans one window: a projection of what its functions take, and an operator that computes them on sorted rows."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from lantern.queries import memory
from lantern.queries.columns import Column, Table
from lantern.queries.expressions import Expression, column
from lantern.queries.kinds import Type
from lantern.queries.plans import Ordering, Plan, Transform, extended
from lantern.queries.values import require_comparable
from lantern.queries.windows.layout import BYTES_FOR_A_ROW, Layout

Kernel = Callable[..., Sequence[Column]]  # of a layout and some arguments


class SortKey(NamedTuple):
    expression: Expression
    descends: bool
    nulls_first: bool


class Window:
    def __init__(self, keys: Sequence[Expression], order: Sequence[SortKey], names: Iterator[str]) -> None:
        self._keys, self.order, self.names = keys, order, names
        self._inputs: dict[Expression, str] = {}
        self._calls: dict[tuple[Kernel, tuple[Hashable, ...]], tuple[Expression, ...]] = {}

    def input(self, x: Expression) -> str:
        """The name of a column that holds it."""
        if x not in self._inputs:
            self._inputs[x] = x.name if x.kind == "Column" else next(self.names)
        return self._inputs[x]

    def ordering(self, key: SortKey) -> Ordering:
        require_comparable(key.expression.type)
        return Ordering(self.input(key.expression), key.descends, key.nulls_first)

    def add(self, kernel: Kernel, types: Sequence[Type], *arguments: Hashable) -> tuple[Expression, ...]:
        """The columns that it gives. Equal calls share them."""
        if (key := (kernel, arguments)) not in self._calls:
            self._calls[key] = tuple(column(next(self.names), type) for type in types)
        return self._calls[key]

    def over(self, child: Plan, label: str) -> Plan:
        """With the new columns, if there are any."""
        if not self._calls:
            return child
        keys = [self.ordering(SortKey(x, descends=False, nulls_first=True)).name for x in self._keys]
        run = functools.partial(_windowed, keys, list(map(self.ordering, self.order)), self._calls)
        computed = {name: x for x, name in self._inputs.items() if x.kind != "Column"}
        adds = {x.name: x.type for outputs in self._calls.values() for x in outputs}
        return Transform(extended(child, computed), label, frozenset(self._inputs.values()), adds, run)


def _windowed(
    keys: Sequence[str],
    order: Sequence[Ordering],
    calls: Mapping[tuple[Kernel, tuple[Hashable, ...]], Sequence[Expression]],
    table: Table,
) -> Table:
    layout = Layout(table.gathered(), keys, order)
    columns = dict(layout.table.columns)
    for (kernel, arguments), outputs in calls.items():
        # NumPy's arrays are outside the pool that is counted, so the results so far are counted here.
        memory.require_room((BYTES_FOR_A_ROW + 8 * (len(columns) - len(table.columns))) * layout.length)
        columns.update(zip((x.name for x in outputs), kernel(layout, *arguments), strict=True))
    return Table(columns, layout.length)
