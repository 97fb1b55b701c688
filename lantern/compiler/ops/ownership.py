"""Reference counts. These appear only after all differentiation."""

from __future__ import annotations

from lantern.compiler.ir.nodes import Effect, Op, Value
from lantern.compiler.ir.types import is_reference
from lantern.compiler.ops.memory import AllocAttrs
from lantern.compiler.ops.rules import Operation
from lantern.compiler.ops.tables import NewTableAttrs


class _Count(Operation[None]):
    effect = Effect.ORDERED

    def __init__(self, name: str) -> None:
        self.name = name

    def infer(self, attrs: None, reference: Value) -> None:
        assert is_reference(reference.type)


retain, release = _Count("retain"), _Count("release")


def is_in_frame(op: Op) -> bool:
    """Whether it makes an array or table that needs no count, because it lives in its function's frame."""
    return isinstance(op.attrs, (AllocAttrs, NewTableAttrs)) and op.attrs.in_frame
