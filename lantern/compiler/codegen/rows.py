"""Where in a table's row each field lies."""

from __future__ import annotations

from typing import NamedTuple

from lantern.compiler.ir.nodes import Program, walk
from lantern.compiler.ir.types import Table, has_count, words
from lantern.compiler.ops.tables import field_of, get, put, table_type


class Row(NamedTuple):
    """In words. `offsets` goes by the position of a field."""

    offsets: dict[int, int]
    references: list[int]
    width: int

    @property
    def layout(self) -> list[int]:
        """As a block's header describes it to the runtime."""
        return [self.width, len(self.references), *self.references]


class Rows:
    """A table and its shadows share one list of fields. A saved value that is never used takes no room."""

    def __init__(self, program: Program) -> None:
        accesses = (op for op in walk(program.body) if op.primitive in (get, put))
        self._used = {(id(table_type(op.operands[0]).fields), field_of(op)) for op in accesses}
        self._rows: dict[int, Row] = {}

    def of(self, table: Table) -> Row:
        if (key := id(table.fields)) not in self._rows:
            offsets, width = {}, 0
            for position, (_, type) in enumerate(table.fields):
                if not table.write_once or (key, position) in self._used:
                    offsets[position], width = (0, 1) if table.by_columns else (width, width + words(type))
            references = [offset for position, offset in offsets.items() if has_count(table.fields[position][1])]
            self._rows[key] = Row(offsets, references, max(width, 1))
        return self._rows[key]
