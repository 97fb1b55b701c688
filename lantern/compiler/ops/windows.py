"""Convolution and pooling, on images with their channels last. Each family is closed under differentiation."""

from __future__ import annotations

from collections.abc import Sequence

from lantern.compiler.ir.nodes import ZERO, Op, Value
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.rules import Push, Sweep
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.tuned import Tuned, absent

INPUT, WEIGHT, OUTPUT = range(3)
GEOMETRY = 7  # settings: stride, padding and dilation along each axis, and then the groups


class _Convolution(Tuned):
    """The sum of `output * convolve(input, weight)` is linear in each of the three. This is its gradient for one.

    `convolve` also takes a bias and whether to rectify, which are filled in only after all differentiation.
    """

    def __init__(self, name: str, gives: int) -> None:
        super().__init__(name, 3 if gives == OUTPUT else 2)
        self.gives = gives

    def of(self, first: Value, second: Value, sizes: Sequence[Value], geometry: Sequence[Value]) -> Value:
        if self.gives == OUTPUT:
            return self(first, second, absent(first.dtype, 1), *sizes, *geometry, ZERO)
        return self(first, second, *sizes, *geometry)

    def adjoint(self, op: Op, sweep: Sweep) -> None:
        if (adjoint := sweep.take(op.result)) is None:
            return
        three, geometry = op.operands[:2], self.parts(op.operands)[2][:GEOMETRY]
        three.insert(self.gives, adjoint)
        # The weight's goes first, so that the input can be freed before its adjoint is made.
        for role in WEIGHT, INPUT, OUTPUT:
            if role != self.gives and sweep.active(x := three[role]):
                first, second = three[:role] + three[role + 1 :]
                sweep.add(x, CONVOLUTIONS[role].of(first, second, shape_of(x), geometry))

    def tangent(self, op: Op, push: Push) -> Value | None:
        a, b, *rest = op.operands
        da, db = push.tangent(a), push.tangent(b)
        first, second = da and self(da, b, *rest), db and self(a, db, *rest)
        return ew.add(first, second) if first and second else first or second


convolve = _Convolution("convolve", OUTPUT)
CONVOLUTIONS = (_Convolution("convolve_to_input", INPUT), _Convolution("convolve_to_weight", WEIGHT), convolve)


class _Pooling(Tuned):
    """`pool(values, keys)` takes from each window the value where the key is greatest, or without keys their sum.

    `unpool` is its transpose. The settings are stride, padding and dilation along each axis, and then the two numbers
    of taps, which are zero for windows that adapt to the sizes.
    """

    def adjoint(self, op: Op, sweep: Sweep) -> None:
        (values, keys), _, settings = self.parts(op.operands)
        if (adjoint := sweep.take(op.result)) is not None and sweep.active(values):
            sweep.add(values, (unpool if self is pool else pool)(adjoint, keys, *shape_of(values), *settings))


pool, unpool = _Pooling("pool", 2), _Pooling("unpool", 2)
