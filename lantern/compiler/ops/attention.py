"""Scaled dot-product attention, on tensors shaped (batch, heads, length, features).

It has only a first derivative, in reverse mode. Under any other, staging writes out the formula instead.
"""

from __future__ import annotations

from itertools import accumulate

from lantern.compiler.ir.nodes import ONE, ZERO, Op, constant
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.rules import Sweep
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.tuned import Tuned
from lantern.compiler.ops.views import Walk, Window, product, reshape, transpose

HEADS_AND_LENGTH_SWAPPED = (0, 2, 1, 3)


class _OnHeads(Tuned):
    works_on_images, follows_strides = False, True


class _Attend(_OnHeads):
    """`attend(query, key, value, mask)`, with the settings scale, causality, dropout and the random stream's position.

    Its result has the length before the heads, so that joining the heads moves nothing.
    """

    def adjoint(self, op: Op, sweep: Sweep) -> None:
        if (adjoint := sweep.take(op.result)) is None:
            return
        tensors, _, settings = self.parts(op.operands)
        wants_mask = sweep.active(tensors[3])
        wanted, given = tensors[: 3 + wants_mask], transpose(adjoint, HEADS_AND_LENGTH_SWAPPED)
        sizes = [product(shape_of(x)) for x in wanted]
        *starts, total = accumulate(sizes, ew.add, initial=ZERO)
        joined = attend_to_inputs(given, *tensors, total, *settings, constant(int(wants_mask)))
        for x, start, size in zip(wanted, starts, sizes, strict=True):
            if sweep.active(x):
                sweep.add(x, reshape(Window([start], [size], [Walk(0, 0, ONE)]).of(joined), *shape_of(x)))


attend, attend_to_inputs = _Attend("attend", 4), _OnHeads("attend_to_inputs", 5, rank=1)
