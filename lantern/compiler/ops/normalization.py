"""Batch normalisation on the statistics of the batch, for images with their channels last.

These have only a first derivative, in reverse mode. Under any other, staging writes out the formula instead.
"""

from __future__ import annotations

from lantern.compiler.ir.nodes import ZERO, Op, constant
from lantern.compiler.ops.rules import Sweep
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.tuned import Tuned
from lantern.compiler.ops.views import part_at


class _Moments(Tuned):
    """Two rows: the mean and the biased variance of each channel."""

    def adjoint(self, op: Op, sweep: Sweep) -> None:
        """That of `normalize` accounts for them."""


class _Normalize(Tuned):
    """`normalize(x, moments, weight, bias, residual)`, with the settings epsilon and whether to rectify.

    The residual and the rectifier are filled in only after differentiation.
    """

    def adjoint(self, op: Op, sweep: Sweep) -> None:
        if (adjoint := sweep.take(op.result)) is None:
            return
        (x, statistics, weight, bias, _), sizes, (epsilon, _) = self.parts(op.operands)
        given = adjoint, x, statistics, weight, bias
        affine = normalize_to_affine(*given, *shape_of(statistics), epsilon, ZERO)
        if sweep.active(x):
            sweep.add(x, normalize_to_input(*given, affine, *sizes, epsilon, ZERO))
        for row, parameter in enumerate([bias, weight]):
            if sweep.active(parameter):
                sweep.add(parameter, part_at(affine, [constant(row)]))


moments, normalize = _Moments("moments", 1, rank=2), _Normalize("normalize", 5)
# With `rectify`, these two take the adjoint of the rectified result.
normalize_to_affine, normalize_to_input = Tuned("normalize_to_affine", 5, rank=2), Tuned("normalize_to_input", 6)
