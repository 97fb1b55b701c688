"""Discrete Fourier transforms. The three are closed under differentiation."""

from __future__ import annotations

from lantern.compiler.ir.nodes import Op, Value
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.rules import Sweep
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.tuned import Tuned
from lantern.compiler.ops.views import iota, spread


class _Transform(Tuned):
    """Along axis 1 of floats whose last axis has the parts of a number: two, or one if it is real.

    The settings are whether it is the inverse, as an integer, and a float64 that multiplies the result. The spectrum
    of `n` reals has `n // 2 + 1` terms.
    """

    works_on_images = False

    def adjoint(self, op: Op, sweep: Sweep) -> None:
        (x,), sizes, (is_inverse, scale) = self.parts(op.operands)
        if (adjoint := sweep.take(op.result)) is None:
            return
        settings = *shape_of(x), ew.subtract(1, is_inverse), scale
        if self is fourier:
            sweep.add(x, fourier(adjoint, *settings))
        elif self is fourier_of_reals:
            sweep.add(x, fourier_to_reals(_with_mirrored_terms(adjoint, settings[1], 0.5), *settings))
        else:
            sweep.add(x, _with_mirrored_terms(fourier_of_reals(adjoint, *settings), sizes[1], 2.0))


def _with_mirrored_terms(spectrum: Value, count: Value, factor: float) -> Value:
    """Scales the terms that also stand for their conjugates, in the half spectrum of `count` reals."""
    sizes = shape_of(spectrum)
    term = iota(sizes[1])
    is_mirrored = ew.bitwise_and(ew.greater(term, 0), ew.less(ew.multiply(term, 2), count))
    return ew.select(spread(is_mirrored, sizes, [1]), ew.multiply(spectrum, factor), spectrum)


fourier, fourier_of_reals, fourier_to_reals = (_Transform(f"fourier{end}", 1) for end in ("", "_of_reals", "_to_reals"))
