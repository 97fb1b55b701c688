"""Lays out the result of a program whose rows are divided among workers, where an array may stay divided too."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from lantern._runtime import Kind, Layout
from lantern.compiler.analysis.aliases import Aliases
from lantern.compiler.boundary import actions
from lantern.compiler.ir.nodes import ZERO
from lantern.compiler.ops.exchanges import Workers
from lantern.compiler.stage.containers import Container, LibraryObject
from lantern.compiler.stage.outputs import OutputWriter, array_layout, number_layout
from lantern.compiler.stage.values import NDArray


class SplitResultWriter(OutputWriter):
    """It leaves the making of divided objects to methods of the one that carries out exchanges."""

    def __init__(self, workers: Workers) -> None:
        super().__init__()
        self.workers, self.is_in_sparse = workers, False

    def method(self, name: str, arguments: Sequence[Layout]) -> Layout:
        group = Layout(Kind.KNOWN, index=self.workers.register)
        return Layout(Kind.CALL, partial(actions.call_method, name), children=[group, *arguments])

    def layout(self, x: Any) -> Layout:
        if not (isinstance(x, NDArray) and x.value.rank):
            return super().layout(x)
        self.workers.results[len(self.values)] = self.is_in_sparse
        unknown = (None,) * x.value.rank
        part = array_layout(replace(x.value.layout, shape=unknown), x.writeable, self.place(x.value))
        axis, dealing = (number_layout(int, self.place(ZERO)) for _ in range(2))
        dealt = [Layout(Kind.KNOWN, index=register) for register in self.workers.matrices]
        return self.method("result", [part, axis, dealing, *dealt])

    def container(self, x: Container) -> Layout:
        if not (isinstance(x, LibraryObject) and hasattr(x.cls, "tocsr")) or x.outside:
            return super().container(x)
        self.is_in_sparse = True
        matrix = super().container(x)
        self.is_in_sparse = False
        return self.method("sparse_result", [matrix])

    def final_layout(self, returned: Any) -> Layout:
        """A sparse input whose arrays have been replaced leaves as a result too, and takes the place of the old one."""
        result = self.layout(returned)
        for register, (matrix, first_parts) in self.workers.sparse.items():
            if any(matrix.peek(name) is not part for name, part in first_parts.items()):
                result = self.method(
                    "after_rebinding", [result, Layout(Kind.KNOWN, index=register), self.layout(matrix)]
                )
        return result

    def noting_writes(self, result: Layout, aliases: Aliases) -> Layout:
        """Whoever stores the rows must learn which inputs may have changed."""
        written = {each.register: None for x, each in self.workers.inputs.items() if aliases.of(x) in aliases.written}
        changed = [Layout(Kind.KNOWN, index=register) for register in written]
        return self.method("after_writes", [result, *changed]) if changed else result
