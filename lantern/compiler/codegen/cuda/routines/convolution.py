"""Gives a convolution's three tensors the layout and the precision in which cuDNN takes them."""

from __future__ import annotations

import numpy as np

from lantern.compiler.ir.nodes import Op, Value
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.device import from_bfloat16, quotient, rounded_up_quotient, to_bfloat16, unravel
from lantern.compiler.ops.element_loops import only_whole
from lantern.compiler.ops.memory import read
from lantern.compiler.ops.products import Terms, store_mended
from lantern.compiler.ops.routines import Routine, precision_setting
from lantern.compiler.ops.rules import Elements, Index, Lowering
from lantern.compiler.ops.sizes import dim
from lantern.compiler.ops.tuned import Tuned
from lantern.compiler.ops.views import product, transpose
from lantern.compiler.ops.windows import CONVOLUTIONS, GEOMETRY, WEIGHT

AS_IT_IS, TO_CHANNELS_LAST, TO_CHANNELS_FIRST = (0, 1, 2, 3), (0, 2, 3, 1), (0, 3, 1, 2)

_ROUTINES = [Routine(primitive.name, 2) for primitive in CONVOLUTIONS]


def convolution_on_gpu(op: Op, precision: str) -> Value:
    gives, dtype = CONVOLUTIONS.index(op.primitive), op.result.dtype
    tensors, sizes, settings = CONVOLUTIONS[gives].parts(op.operands)
    orders = [_order(role, dtype) for role in range(3)]
    order = orders.pop(gives)
    factors = list(map(transpose, tensors, orders))
    if is_narrowed := precision == "bfloat16" and dtype == np.float32:
        factors = list(map(to_bfloat16, factors))
    shape = [sizes[axis] for axis in order]
    found = _ROUTINES[gives](*factors, *shape, *settings[:GEOMETRY], precision_setting(precision))
    found = transpose(from_bfloat16(found) if is_narrowed else found, [order.index(axis) for axis in range(4)])
    return _mend_weight(found, *tensors, *sizes, *settings) if gives == WEIGHT else found


def _order(role: int, dtype: np.dtype) -> tuple[int, ...]:
    """Images come with their channels last and filters with theirs first. For float64, cuDNN needs all first."""
    if dtype == np.float64:
        return AS_IT_IS if role == WEIGHT else TO_CHANNELS_FIRST
    return TO_CHANNELS_LAST if role == WEIGHT else AS_IT_IS


class _MendWeight(Tuned):
    """Only the chain rule asks for a weight's gradient, so a pixel that nothing used must leave no NaN in it."""

    def lower(self, op: Op, lowering: Lowering) -> None:
        tensors, sizes, settings = self.parts(op.operands)
        plain, x, y = arrays = [array for each in tensors if (array := lowering.stored(each).array)]

        def terms_of(index: Index) -> Terms:
            output, channel, *taps = index
            group = quotient(output, quotient(sizes[0], settings[GEOMETRY - 1]))
            channel = ew.add(ew.multiply(group, sizes[1]), channel)
            counts, windows, pixels, strides = [dim(x, axis=0)], [], [], settings[0:6:3]
            for axis, tap in enumerate(taps):  # the windows in which it falls on a pixel, and not in the padding
                stride, padding, dilation = settings[3 * axis : 3 * axis + 3]
                shift = ew.subtract(ew.multiply(tap, dilation), padding)
                first = rounded_up_quotient(ew.maximum(ew.negative(shift), 0), stride)
                stop = rounded_up_quotient(ew.subtract(dim(x, axis=axis + 1), shift), stride)
                counts.append(ew.maximum(ew.subtract(ew.minimum(stop, dim(y, axis=axis + 1)), first), 0))
                windows.append(first)
                pixels.append(ew.add(ew.multiply(first, stride), shift))

            def factors(n: Value) -> tuple[Value, Value]:
                item, *place = unravel(n, counts)
                pixel = map(ew.add, pixels, map(ew.multiply, place, strides))
                return read(x, item, *pixel, channel), read(y, item, *map(ew.add, windows, place), output)

            return Terms(product(counts), factors)

        def into(out: Value, add: bool) -> None:
            store_mended(plain, terms_of, out, add)

        loads = frozenset((array, False) for array in arrays)
        lowering.define(op.result, Elements(op.result.dtype, tuple(sizes), only_whole, loads=loads, into=into))


_mend_weight = _MendWeight("mend_weight", 3)
