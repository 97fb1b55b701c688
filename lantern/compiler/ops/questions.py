"""What the library may ask about the whole program. `optimise.questions` answers before anything is differentiated."""

from __future__ import annotations

from lantern.compiler.ir.nodes import Effect, Value
from lantern.compiler.ir.types import BOOL, Tensor, Type
from lantern.compiler.ops.rules import Operation


class Question(Operation[None]):
    def __init__(self, name: str, effect: Effect = Effect.NONE) -> None:
        self.name, self.effect = name, effect

    def infer(self, attrs: None, x: Value) -> Type:
        return Tensor(BOOL)


may_vary = Question("may_vary")  # whether a tensor may depend on something that is differentiated
# Whether anything may have written an array, or a view of it, by now. So two that are alike must not be shared.
may_be_written = Question("may_be_written", Effect.FRESH)
