"""The rules that a primitive has, and what they may ask of the passes that apply them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from lantern.compiler.ir.builder import append, current
from lantern.compiler.ir.nodes import A, Effect, Op, Primitive, Value
from lantern.compiler.ir.types import Tensor, Type, fits

Index = Sequence[Value]


class Sweep(Protocol):
    """The backward pass over one block."""

    def active(self, value: Value) -> bool:
        """Whether the value, or the memory that it refers to, depends on what is being differentiated."""

    def take(self, value: Value) -> Value | None:
        """The finished adjoint of a result, or None for zero."""

    def add(self, value: Value, adjoint: Value) -> None:
        """Contribute to an operand's adjoint. A scalar that stood for every element of a tensor gets their sum."""

    def shadow(self, value: Value) -> Value:
        """The memory in which the adjoint of a reference or a tensor accumulates."""


class Push(Protocol):
    """The forward-mode pass."""

    def tangent(self, value: Value) -> Value | None:
        """None stands for zero."""

    def tangent_or_zero(self, value: Value) -> Value: ...

    def shadow(self, value: Value) -> Value:
        """The memory that holds the tangents of what a reference refers to."""


@dataclass(frozen=True)
class Elements:
    """A tensor while it is being lowered: a recipe for each element, which consumers fuse into their loops."""

    dtype: np.dtype
    shape: tuple[Value, ...]
    at: Callable[[Index], Value]
    array: Value | None = None  # the array that holds exactly these elements, if one does
    # The arrays that `at` loads from, each with whether it loads at the very index it is given.
    loads: frozenset[tuple[Value, bool]] = frozenset()
    cost: int = 0  # of computing one element, in additions
    # For a tensor that can only be computed whole: `into(array, add)` stores it, or adds it.
    into: Callable[[Value, bool], None] | None = None


class Lowering(Protocol):
    """The pass that turns tensors into loops over arrays."""

    def elements(self, value: Value) -> Elements:
        """The recipe for a tensor or scalar."""

    def stored(self, value: Value, contiguous: bool = False) -> Elements:
        """The same, computed into memory if it is not there yet."""

    def passed(self, value: Value) -> Value:
        """A contiguous array that holds a tensor, and that nothing writes."""

    def define(self, result: Value, elements: Elements) -> None:
        """Give a result its recipe."""

    def define_stored(self, result: Value, array: Value) -> None:
        """Say that a result is what an array holds."""

    def overlaps(self, elements: Elements, target: Value) -> bool:
        """Whether storing element by element into the target could change elements not yet computed."""

    def storage_for(self, array: Value, tensor: Value) -> Value | None:
        """Memory that already holds the tensor and can become the new array, if there is any."""

    def replace(self, result: Value, value: Value) -> None:
        """Use another scalar or reference wherever the result was used."""


class Operation(Primitive[A]):
    """A primitive without regions. Calling it emits one, with its attributes given as keywords."""

    cheap = False  # whether the backward pass should compute it again rather than save it
    stores_operands = False  # whether it needs its tensors in memory, and so cannot fuse with what computes them

    def infer(self, attrs: A, /, *operands: Any, **_: Any) -> Type | None:
        """The type of the result, or None if there is none. Asserts that the operands are legal."""
        raise NotImplementedError(self.name)

    def fold(self, attrs: A, /, *operands: Any, **_: Any) -> Value | None:
        """A simpler value that equals the result, if there is one."""
        return None

    def viewed(self, op: Op, window: Any) -> Value | None:
        """A simpler value that equals a `views.Window` of the result, if there is one."""
        return None

    def indexed(self, op: Op, index: Index) -> Value | None:
        """A simpler value that equals one element of the result, if there is one."""
        return None

    def check(self, op: Op) -> None:
        inferred = self.infer(self.attrs(op), *op.operands)
        assert len(op.results) == (inferred is not None), "wrong number of results"
        assert inferred is None or fits(inferred, op.result.type), f"the result should be {inferred}"

    def __call__(self, *operands: Any, **attrs: Any) -> Any:
        return self.emit(operands, self.attrs_type(**attrs))

    def emit(self, operands: Sequence[Value], attrs: A) -> Any:
        """Append it to the current block, unless it folds or repeats an earlier one."""
        folded = self.fold(attrs, *operands)
        if folded is not None:
            return folded
        builder, key = current(), None
        if self.effect is Effect.NONE:
            key = (self, attrs, *operands)
            if (earlier := builder.recall(key)) is not None:
                return earlier
        type = self.infer(attrs, *operands)
        op = append(Op(self, list(operands), attrs))
        if type is None:
            return None
        result = op.add_result(type)
        if key is not None:
            builder.remember(key, result)
        return result

    def adjoint(self, op: Op, sweep: Sweep) -> None:
        """Emit the backward step of an active operation."""
        raise NotImplementedError(f"{self.name} has no derivative")

    def tangent(self, op: Op, push: Push) -> Value | None:
        """Emit the forward-mode step of an active operation. By default it is linear in its first operand.

        A scalar that is returned for a tensor stands for every element.
        """
        first = op.operands[0]
        source = push.tangent(first) if isinstance(first.type, Tensor) else push.shadow(first)
        return source and emit_like(op, source, *op.operands[1:])

    def lower(self, op: Op, lowering: Lowering) -> None:
        """Lower an operation that has a tensor among its operands or results."""
        raise NotImplementedError(f"{self.name} takes no tensors")


def emit_like(op: Op, *operands: Value) -> Any:
    """Emit the same operation on other operands."""
    assert isinstance(op.primitive, Operation), f"{op} has regions"
    return op.primitive.emit(operands, op.attrs)
