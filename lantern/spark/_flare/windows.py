"""Reads Catalyst's windows."""

from __future__ import annotations

from collections.abc import Iterator

from lantern.queries.expressions import Expression
from lantern.queries.plans import Plan, Project, columns_of
from lantern.queries.windows.calls import bound_at, edge_by_rows, value_over
from lantern.queries.windows.holistic import sort_key_of
from lantern.queries.windows.layout import Edge, Frame
from lantern.queries.windows.operators import Window
from lantern.spark._flare.expressions import ExpressionReader, name_of
from lantern.spark._flare.java import Java, items
from lantern.spark._flare.zones import with_zones


def windowed(node: Java, child: Plan, reader: ExpressionReader, names: Iterator[str], zone: str) -> Plan:
    keys = list(map(reader.read, items(node.partitionSpec())))
    window = Window(keys, [sort_key_of(reader.read(x)) for x in items(node.orderSpec())], names)
    within = _WindowReader(reader, window, zone)
    results = {name_of(x): within.read(x) for x in items(node.windowExpressions())}
    return Project(window.over(child, "Sort, and compute a window"), {**columns_of(child), **results})


class _WindowReader(ExpressionReader):
    """The optimiser may have put arithmetic around a function over the window, as it does for decimals."""

    def __init__(self, reader: ExpressionReader, window: Window, zone: str) -> None:
        super().__init__(reader.columns, reader.read_plan)
        self.window, self.zone = window, zone

    def read(self, node: Java, depth: int = 0) -> Expression:
        if node.nodeName() != "WindowExpression":
            return super().read(node, depth)
        given = node.windowSpec().frameSpecification()
        is_by_rows = given.frameType().sql() == "ROWS"
        frame = Frame(self._edge(given.lower(), is_by_rows), self._edge(given.upper(), is_by_rows))
        return value_over(self.window, frame, self.read(node.windowFunction(), depth + 1))

    def _edge(self, node: Java, is_by_rows: bool) -> Edge:
        if (kind := node.nodeName()).startswith("Unbounded"):
            return Edge("unbounded")
        if kind.startswith("CurrentRow"):
            return Edge("rows" if is_by_rows else "peers")
        if is_by_rows:
            return edge_by_rows(self.read(node))
        return Edge("value", bound=self.window.input(with_zones(bound_at(self.window, self.read(node), self.zone))))
