"""Primitives, and the builder that appends them to a block while folding constants and sharing repeats."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Sequence
from enum import Enum, auto
from typing import Any

from lantern.compiler.ir.nodes import Block, Constant, Op, Value
from lantern.compiler.ir.types import Type, fits
from lantern.errors import NOWHERE, Location


class Effect(Enum):
    NONE = auto()  # may be shared, repeated or dropped
    FRESH = auto()  # makes a reference with an identity of its own; may be dropped
    READS = auto()  # reads the memory of its first operand; may be dropped
    WRITES = auto()  # writes the memory of its first operand
    ORDERED = auto()  # visible outside the program: never dropped or reordered
    REGIONS = auto()  # whatever its regions do


class Primitive:
    """A kind of operation. Calling it emits one."""

    name: str
    effect = Effect.NONE
    borrows = False  # whether its result is a view that lives on its first operand's memory

    def infer(self, *operands: Any, **attrs: Any) -> Type | None:
        """The type of the result, or None if there is none. Asserts that the operands are legal."""
        raise NotImplementedError(self.name)

    def fold(self, *operands: Any, **attrs: Any) -> Value | None:
        """A simpler value that equals the result, if there is one."""
        return None

    def size(self, op: Op, axis: int) -> Value | None:
        """The result's size along an axis, if the operands tell."""
        return None

    def check(self, op: Op) -> None:
        inferred = self.infer(*op.operands, **op.attrs)
        assert len(op.results) == (inferred is not None), "wrong number of results"
        assert inferred is None or fits(inferred, op.result.type), f"the result should be {inferred}"

    def __call__(self, *operands: Any, **attrs: Any) -> Any:
        return self.emit(operands, attrs)

    def emit(self, operands: Sequence[Value], attrs: dict[str, Any]) -> Any:
        folded = self.fold(*operands, **attrs)
        if folded is not None:
            return folded
        builder, key = current(), None
        if self.effect is Effect.NONE:
            key = (self, *operands, *attrs.items())
            if (earlier := builder.recall(key)) is not None:
                return earlier
        type = self.infer(*operands, **attrs)
        op = append(Op(self, list(operands), attrs))
        if type is None:
            return None
        result = op.add_result(type)
        if key is not None:
            builder.remember(key, result)
        return result

    def __repr__(self) -> str:
        return self.name


class Builder:
    """The end of a block. What `parent` has built so far must dominate the block."""

    def __init__(self, block: Block, parent: Builder | None = None) -> None:
        self.block = block
        self.parent = parent
        self.known: dict[Hashable, Value] = {}

    def recall(self, key: Hashable) -> Value | None:
        builder: Builder | None = self
        while builder is not None:
            if (value := builder.known.get(key)) is not None:
                return value
            builder = builder.parent
        return None

    def remember(self, key: Hashable, value: Value) -> None:
        self.known[key] = value

    def adopt(self, inner: Builder) -> None:
        """Continue with the operations of a block that was built as a region."""
        self.block.ops += inner.block.ops
        self.known.update(inner.known)

    def __enter__(self) -> Builder:
        _state.builders.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _state.builders.pop()


class _State(threading.local):
    def __init__(self) -> None:
        self.builders: list[Builder] = []
        self.location: Location | Callable[[], Location] = NOWHERE


_state = _State()


def current() -> Builder:
    return _state.builders[-1]


def region(params: Sequence[Value] = ()) -> Builder:
    """A builder for a new block inside the current one."""
    return Builder(Block(list(params)), current())


def append(op: Op) -> Op:
    if op.location is NOWHERE:
        op.location = _state.location() if callable(_state.location) else _state.location
    current().block.ops.append(op)
    return op


class located:
    """Gives new operations this position."""

    def __init__(self, location: Location | Callable[[], Location]) -> None:
        self.location = location

    def __enter__(self) -> None:
        self.outer, _state.location = _state.location, self.location

    def __exit__(self, *_: object) -> None:
        _state.location = self.outer


def named(value: Value, name: str) -> Value:
    """Suggest a name for printing; the first suggestion stands."""
    if not value.name and not isinstance(value, Constant):
        value.name = name.replace(".", "")  # the rewriter's own variables start with a dot
    return value


def resolved(value: Value) -> Value:
    """The constant that a value is known to equal at this point, or else the value."""
    return current().recall(value) or value
