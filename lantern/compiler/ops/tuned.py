"""Operations on tensors that a tuned kernel of the runtime computes whole."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lantern.compiler.ir.nodes import Constant, Effect, Op, Value, literal, undefined
from lantern.compiler.ir.types import Array, Tensor, Type
from lantern.compiler.ops.element_loops import only_whole
from lantern.compiler.ops.memory import compute, elements_of, store
from lantern.compiler.ops.rules import Elements, Lowering, Operation


class RunKernelAttrs(NamedTuple):
    kernel: str  # the name of the tuned primitive
    strided: bool = False  # whether only `out` has to be contiguous


class _RunKernel(Operation[RunKernelAttrs]):
    """What lowering makes of them: `run_kernel(out, *arrays, *settings)`, all contiguous and `out` apart."""

    name, effect = "run_kernel", Effect.WRITES

    def infer(self, attrs: RunKernelAttrs, out: Value, *operands: Value) -> None:
        assert all(x.layout.contiguous for x in (out, *(() if attrs.strided else operands)) if x.rank)


run_kernel = _RunKernel()


class Tuned(Operation[None]):
    """Its operands are `tensor_count` tensors, then the sizes of its result, then scalar settings.

    They are in the order of the kernel's own, in csrc/runtime/network_kernels.h. Staging has checked that they agree.
    """

    stores_operands = works_on_images = True
    follows_strides = False

    def __init__(self, name: str, tensor_count: int, rank: int = 4) -> None:
        self.name, self.tensor_count, self.rank = name, tensor_count, rank

    def parts(self, operands: Sequence[Value]) -> tuple[list[Value], list[Value], list[Value]]:
        """The tensors, the sizes and the settings."""
        count, stop = self.tensor_count, self.tensor_count + self.rank
        return list(operands[:count]), list(operands[count:stop]), list(operands[stop:])

    def infer(self, attrs: None, *operands: Value) -> Type:
        tensors, sizes, _ = self.parts(operands)
        assert all(isinstance(x.type, Tensor) and x.rank and x.dtype == operands[0].dtype for x in tensors)
        return Tensor(operands[0].dtype, tuple(map(literal, sizes)))

    def size(self, op: Op, axis: int) -> Value:
        return op.operands[self.tensor_count + axis]

    def lower(self, op: Op, lowering: Lowering) -> None:
        tensors, sizes, settings = self.parts(op.operands)
        # Pooling tells by their addresses that its keys are its values.
        stored = {x: in_memory(x, lowering, not self.follows_strides) for x in dict.fromkeys(tensors)}
        arrays = [stored[x] for x in tensors]

        def into(out: Value, add: bool) -> None:
            if add or not out.layout.contiguous:
                store(elements_of(compute(whole)), out, add)
            else:
                run_kernel(out, *arrays, *settings, kernel=self.name, strided=self.follows_strides)

        loads = frozenset((array, False) for array in arrays if not isinstance(array, Constant))
        whole = Elements(op.result.dtype, tuple(sizes), only_whole, loads=loads, into=into)
        lowering.define(op.result, whole)


def works_on_images(op: Op) -> bool:
    return isinstance(op.primitive, Tuned) and op.primitive.works_on_images


def absent(dtype: np.dtype, rank: int) -> Value:
    """Stands for an optional tensor."""
    return undefined(Tensor(dtype, (0,) * rank))


def is_absent(x: Value) -> bool:
    return isinstance(x, Constant) and 0 in x.shape


def in_memory(x: Value, lowering: Lowering, contiguous: bool) -> Value:
    array = undefined(Array.dense(x.dtype, x.shape)) if is_absent(x) else lowering.stored(x, contiguous).array
    assert array is not None
    return array
