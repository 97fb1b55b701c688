"""Where adjoints accumulate while the backward pass over one block is built."""

from __future__ import annotations

from collections.abc import Iterable

from lantern.compiler.ad.activity import Activity
from lantern.compiler.analysis.aliases import Memory
from lantern.compiler.ir.builder import current, named
from lantern.compiler.ir.nodes import Constant, Value
from lantern.compiler.ir.types import Array, Tensor, is_scalar
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.memory import alloc, read, write
from lantern.compiler.ops.reductions import total
from lantern.compiler.ops.shadows import Level, shadow
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.tasks import most_copies
from lantern.compiler.ops.views import part_at, root_of, with_root, zeros_like


class BlockSweep:
    """The adjoint of a value of this block is an SSA value for as long as only this block adds to it.

    An inner block adds to a cell, which is an array that the owner allocates at that point. Branches and loops can
    instead return what they add to scalars, and are then said to `return_scalars`.
    """

    def __init__(
        self, activity: Activity, level: Level, epoch: Value, owned: Iterable[Value], parent: BlockSweep | None = None
    ) -> None:
        self.activity, self.level, self.epoch, self.parent = activity, level, epoch, parent
        self.builder = current()
        self.owned = set(owned)
        self.return_scalars = False
        self.pending: dict[Value, Value] = {}
        self.cells: dict[Value, Value] = {}

    def inner(self, owned: Iterable[Value], return_scalars: bool = False) -> BlockSweep:
        sweep = BlockSweep(self.activity, self.level, self.epoch, owned, self)
        sweep.return_scalars = return_scalars
        return sweep

    def active(self, value: Value) -> bool:
        return self.activity.is_active(value)

    def take(self, value: Value) -> Value | None:
        adjoint = self.pending.pop(value, None)
        if value in self.cells:
            gathered = read(self.cells[value])
            adjoint = gathered if adjoint is None else ew.accumulate(adjoint, gathered)
        return adjoint if adjoint is None or not value.name else named(adjoint, f"d_{value.name}")

    def take_or_zero(self, value: Value) -> Value:
        return self.take(value) or zeros_like(value)

    def add(self, value: Value, adjoint: Value) -> None:
        if not self.active(value):
            return
        if adjoint.rank and not value.rank:
            adjoint = total(adjoint)
        held_here = value in self.owned or (self.return_scalars and is_scalar(value.type))
        if held_here and self._unchanging_source(value) is None:
            self.pending[value] = ew.accumulate(self.pending[value], adjoint) if value in self.pending else adjoint
        else:
            write(self.shadow(value), adjoint, add=True)

    def outer_terms(self) -> dict[Value, Value]:
        """What this block has added to scalars that it does not own."""
        return {value: term for value, term in self.pending.items() if value not in self.owned}

    def shadow(self, value: Value) -> Value:
        value = self._unchanging_source(value) or value
        return with_root(value, self._cell(root_of(value))) if isinstance(value.type, Array) else self._cell(value)

    def _unchanging_source(self, value: Value) -> Value | None:
        """The array that a tensor was read from, if nothing writes it later, so that the two can share a shadow."""
        op = value.made_by(read)
        return op.operands[0] if op and value.rank and self.activity.is_repeatable(op) else None

    def _cell(self, value: Value) -> Value:
        if value not in self.owned and self.parent is not None and not isinstance(value, Constant):
            return self.parent._cell(value)
        if value not in self.cells:
            # The region that asks for the cell is still being built, so this comes before it.
            with self.builder:
                if isinstance(value.type, Tensor) or (
                    isinstance(value.type, Array) and self.activity.has_own_shadow(value)
                ):
                    cell = _zero_adjoint(value)
                else:
                    cell = shadow(value, self.epoch, level=self.level)
            self.cells[value] = named(cell, f"d_{value.name}" if value.name else "")
        return self.cells[value]


class PrivateSweep(BlockSweep):
    """The backward pass over one group of the tasks of a parallel loop.

    Each group adds to cells of its own and leaves them in its row, and the rows are summed in order, so no sum depends
    on the threads. An array that is `divided` needs no rows: the tasks keep to their own parts of it.
    """

    def __init__(self, parent: BlockSweep, group: Value, divided: frozenset[Memory]) -> None:
        super().__init__(parent.activity, parent.level, parent.epoch, [], parent)
        self.outside, self.group, self.divided = parent, group, divided
        self.rows: dict[Value, Value] = {}
        self.shares_adjoints = False  # whether the tasks have to run one after another

    def _cell(self, value: Value) -> Value:
        if value in self.owned or value in self.cells:
            return super()._cell(value) if value in self.owned else self.cells[value]
        if isinstance(value.type, Array) and self.activity.aliases.of(value) in self.divided:
            return self.outside._cell(value)
        if not (
            isinstance(value.type, Tensor)
            or (isinstance(value.type, Array) and self.activity.may_have_dense_shadow(value))
        ):
            self.shares_adjoints = True
            return self.outside._cell(value)
        with self.builder:
            self.cells[value] = named(_zero_adjoint(value), f"d_{value.name}")
        return self.cells[value]

    def make_rows(self, tasks: Value) -> Value:
        """Gives the number of groups, which is smaller if their rows are large."""
        private = [value for value in self.cells if value not in self.owned]
        groups = ew.minimum(most_copies(private), tasks)
        self.rows = {value: alloc(groups, *shape_of(value), dtype=value.dtype, zeroed=False) for value in private}
        with self.builder:
            for value, rows in self.rows.items():
                write(part_at(rows, [self.group]), read(self.cells[value]))
        return groups

    def combine(self) -> None:
        for value, rows in self.rows.items():
            if isinstance(value.type, Array):
                write(self.outside.shadow(value), total(read(rows), [0]), add=True)
            else:
                self.outside.add(value, total(read(rows), [0]))


def _zero_adjoint(value: Value) -> Value:
    return alloc(*shape_of(value), dtype=value.dtype, zeroed=True, holds_adjoint=True)
