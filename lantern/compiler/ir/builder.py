"""The builder, which appends operations to a block and remembers their values so that repeats are shared."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Sequence

from lantern.compiler.ir.nodes import Block, Constant, Op, Value
from lantern.errors import NOWHERE, Location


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
