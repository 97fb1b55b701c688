"""The operations of a program whose rows are divided among workers. `compiler.distribute` gives their meaning."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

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
    register: int  # of one such input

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
    # next two outputs are to say along which axis it lies, and how.
    results: dict[int, bool] = field(default_factory=dict)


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


all_reduce, take = _AllReduce(), _Take()
