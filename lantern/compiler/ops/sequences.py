"""cuDNN's recurrent layer and its CTC loss. csrc/cuda/recurrence.cpp and alignment.cpp give their operands.

The layer has only a first derivative, in reverse mode. Under any other, staging writes out the steps instead.
"""

from __future__ import annotations

from lantern.compiler.ir.nodes import Op
from lantern.compiler.ops.routines import Routine, cut, total_size
from lantern.compiler.ops.rules import Lowering, Sweep
from lantern.compiler.ops.sizes import shape_of

CELLS = ("relu", "tanh", "lstm", "gru")


class _Recur(Routine):
    """`recur(x, state, weights, lengths)` gives a record: the outputs, the final state and what the adjoint needs."""

    def adjoint(self, op: Op, sweep: Sweep) -> None:
        """That of `outcome` does the work."""


class _Outcome(Routine):
    """The start of a record, from it and the operands of its `recur`. The rest is long, and needs no adjoint."""

    def adjoint(self, op: Op, sweep: Sweep) -> None:
        if (adjoint := sweep.take(op.result)) is None:
            return
        tensors, _, settings = self.parts(op.operands)
        inputs = tensors[1:4]
        shapes = list(map(shape_of, inputs))
        joined = _recur_adjoint(adjoint, *tensors, total_size(*shapes), *settings)
        for x, part in zip(inputs, cut(joined, *shapes), strict=True):
            sweep.add(x, part)

    def lower(self, op: Op, lowering: Lowering) -> None:
        (record, *_), sizes, _ = self.parts(op.operands)
        array = lowering.stored(record, contiguous=True).array
        assert array is not None
        lowering.define_stored(op.result, *cut(array, sizes))


recur, outcome = _Recur("recur", 4, rank=1), _Outcome("outcome", 5, rank=1)
_recur_adjoint = Routine("recur_adjoint", 6, rank=1)
# It has no derivative, but gives the gradient beside the losses.
align = Routine("align", 2, rank=1)
