"""Batch normalisation. Each way, cuDNN does in one call what the CPU does in two."""

from __future__ import annotations

from lantern.compiler.ir.nodes import ONE, ZERO, Block, Op, Value, constant, inputs_of
from lantern.compiler.ir.types import Type
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.memory import compute
from lantern.compiler.ops.normalization import moments, normalize, normalize_to_affine, normalize_to_input
from lantern.compiler.ops.reductions import total
from lantern.compiler.ops.routines import Routine, cut, total_size
from lantern.compiler.ops.rules import Lowering, Operation
from lantern.compiler.ops.sizes import dim, shape_of
from lantern.compiler.ops.views import iota, part_at, product, spread

PIXELS, CHANNELS = (0, 1, 2), 3

_normalize, _normalize_adjoint = Routine("normalize", 3, rank=1), Routine("normalize_adjoint", 4, rank=1)


class _Apart(Operation[None]):
    """A copy that is made at once. A view of a few numbers would keep the images beside them in memory."""

    name = "apart"

    def infer(self, attrs: None, x: Value) -> Type:
        return x.type

    def size(self, op: Op, axis: int) -> Value:
        return dim(op.operands[0], axis=axis)

    def lower(self, op: Op, lowering: Lowering) -> None:
        lowering.define_stored(op.result, compute(lowering.elements(op.operands[0])))


_apart = _Apart()


class Normalizations:
    """Of one block. Each method gives the values that take the places of others."""

    def __init__(self, block: Block) -> None:
        unused = {op.result for op in block.ops if op.primitive is moments}
        self.awaited: set[Value] = set()  # moments that nothing needs before the normalisation that gives them anyway
        for op in block.ops:
            used = unused.intersection(inputs_of(op)) if unused else set()
            unused -= used
            if op.primitive is normalize:
                self.awaited |= used & {op.operands[1]}

    def moments(self, op: Op) -> dict[Value, Value]:
        if op.result in self.awaited:
            return {}
        x = op.operands[0]
        mean = ew.divide(total(x, PIXELS), _count(x))
        centred = ew.subtract(x, spread(mean, shape_of(x), [CHANNELS]))
        return {op.result: _rows(mean, ew.divide(total(ew.multiply(centred, centred), PIXELS), _count(x)))}

    def forward(self, op: Op) -> dict[Value, Value]:
        (x, statistics, weight, bias, _), sizes, (epsilon, _) = normalize.parts(op.operands)
        shapes = sizes, sizes[CHANNELS:], sizes[CHANNELS:]
        y, mean, unbiased = cut(_normalize(x, weight, bias, total_size(*shapes), epsilon), *shapes)
        if statistics not in self.awaited:
            return {op.result: y}
        count = _count(x)  # staging has checked that it is at least two
        variance = ew.multiply(unbiased, ew.divide(ew.subtract(count, 1), count))
        return {op.result: y, statistics: _apart(_rows(mean, variance))}

    def backward(self, op: Op) -> dict[Value, Value]:
        """The two adjoints of one normalisation ask for the same routine, which the builder shares."""
        assert op.primitive in (normalize_to_affine, normalize_to_input), f"{op} has no form for a GPU"
        (adjoint, x, statistics, weight), epsilon = op.operands[:4], op.operands[-2]
        mean, variance = part_at(statistics, [ZERO]), part_at(statistics, [ONE])
        inverse_deviation = ew.divide(1, ew.sqrt(ew.add(variance, ew.cast(epsilon, dtype=x.dtype))))
        shapes = shape_of(x), [constant(2), dim(x, axis=CHANNELS)]
        joined = _normalize_adjoint(adjoint, x, weight, _rows(mean, inverse_deviation), total_size(*shapes), epsilon)
        to_input, to_affine = cut(joined, *shapes)
        return {op.result: to_input if op.primitive is normalize_to_input else _apart(to_affine)}


def _count(x: Value) -> Value:
    return ew.cast(product(shape_of(x)[:CHANNELS]), dtype=x.dtype)


def _rows(first: Value, second: Value) -> Value:
    shape = constant(2), dim(first, axis=0)
    is_first = ew.equal(spread(iota(shape[0]), shape, [0]), 0)
    return ew.select(is_first, spread(first, shape, [1]), spread(second, shape, [1]))
