"""Operations on tensors that cuBLAS or cuDNN computes whole. Only programs for a GPU have them."""

from __future__ import annotations

from collections.abc import Sequence

from lantern.compiler.ir.nodes import ONE, ZERO, Value, constant, literal
from lantern.compiler.ir.types import Tensor, Type
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.tuned import Tuned
from lantern.compiler.ops.views import Walk, Window, product, reshape
from lantern.settings import GPU_PRECISIONS


class Routine(Tuned):
    """It is named as in routines.h, and its operands are in the order that csrc/cuda gives.

    A routine writes one array, of the dtype of its first operand. Several results lie in it end to end.
    """

    def infer(self, attrs: None, *operands: Value) -> Type:
        tensors, sizes, _ = self.parts(operands)
        assert all(isinstance(x.type, Tensor) and x.rank for x in tensors)
        return Tensor(operands[0].dtype, tuple(map(literal, sizes)))


def precision_setting(precision: str) -> Value:
    return constant(GPU_PRECISIONS.index(precision))


def total_size(*shapes: Sequence[Value]) -> Value:
    size = ZERO
    for shape in shapes:
        size = ew.add(size, product(shape))
    return size


def cut(joined: Value, *shapes: Sequence[Value]) -> list[Value]:
    """The tensors that lie end to end at the start of a vector."""
    return [
        reshape(Window([total_size(*shapes[:n])], [product(shape)], [Walk(0, 0, ONE)]).of(joined), *shape)
        for n, shape in enumerate(shapes)
    ]
