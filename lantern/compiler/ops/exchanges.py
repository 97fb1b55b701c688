"""The operations of a program whose rows are divided among workers. `compiler.distribute` gives their meaning."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lantern.compiler.ir.nodes import Effect, Op, Value
from lantern.compiler.ir.types import Tensor, Type
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.rules import Operation, Sweep
from lantern.compiler.ops.sizes import dim
from lantern.errors import Location


class Dealing(NamedTuple):
    """How the rows of some inputs were dealt. Each worker holds a run of them."""

    counts: tuple[int, ...]
    first: Value  # the number of this worker's first row
    length: Value

    @property
    def total(self) -> int:
        return sum(self.counts)


class SplitInput(NamedTuple):
    axis: int
    dealing: int  # a position among the `dealings`
    register: int  # of the object that it belongs to
    values_of: Value | None = None  # for a part of a sparse matrix: the input that holds its values
    is_entries: bool = False  # whether it has an element for each entry of that


@dataclass
class Workers:
    """What staging has learnt of them. It gives each input the shape of the whole."""

    count: int
    rank: Value
    most_gathered: Value  # bytes
    register: int  # of the object that carries out exchanges
    location: Location  # of the function
    dealings: list[Dealing] = field(default_factory=list)
    inputs: dict[Value, SplitInput] = field(default_factory=dict)
    # The positions of the outputs that may stay split, and whether each may be the pointers of a sparse matrix. The
    # next two outputs are to say along which axis it lies, and as the rows of which of the `matrices`.
    results: dict[int, bool] = field(default_factory=dict)
    # By register: the staged object for each sparse input, and the parts that it came with.
    sparse: dict[int, tuple[Any, dict[str, Any]]] = field(default_factory=dict)

    @property
    def matrices(self) -> list[int]:
        """The registers of the objects that the inputs belong to."""
        return list(dict.fromkeys(each.register for each in self.inputs.values()))


class AllReduceAttrs(NamedTuple):
    combine: ew.Elementwise  # add, maximum or minimum. Only a sum has a derivative
    purpose: str  # for `explain`


class _AllReduce(Operation[AllReduceAttrs]):
    """Combines the operands of all the workers. They run one program, so passes move it alike for all of them."""

    name = "all_reduce"

    def infer(self, attrs: AllReduceAttrs, x: Value) -> Type:
        assert isinstance(x.type, Tensor)
        return x.type

    def size(self, op: Op, axis: int) -> Value:
        return dim(op.operands[0], axis=axis)

    def adjoint(self, op: Op, sweep: Sweep) -> None:
        if (adjoint := sweep.take(op.result)) is not None:
            sweep.add(op.operands[0], self(adjoint, combine=ew.add, purpose="sum an adjoint"))


class _Take(Operation[None]):
    """`take(x, indices)` is `x[indices]`. Staging has checked the indices, which may count from the end."""

    name, effect = "take", Effect.READS

    def infer(self, attrs: None, x: Value, indices: Value) -> Type:
        return Tensor(x.dtype, (*indices.shape, *x.shape[1:]))

    def size(self, op: Op, axis: int) -> Value:
        x, indices = op.operands
        return dim(indices, axis=axis) if axis < indices.rank else dim(x, axis=axis - indices.rank + 1)


class _ClosePointers(Operation[None]):
    """`close_pointers(starts, entries)`: where each row of a sparse matrix starts, and then the number of entries."""

    name = "close_pointers"

    def infer(self, attrs: None, starts: Value, entries: Value) -> Type:
        (count,) = starts.shape
        return Tensor(starts.dtype, (None if count is None else count + 1,))

    def size(self, op: Op, axis: int) -> Value:
        return ew.add(dim(op.operands[0], axis=0), 1)


all_reduce, take, close_pointers = _AllReduce(), _Take(), _ClosePointers()
