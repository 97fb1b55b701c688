"""Computes, ahead of a loop, what its body would compute."""

from __future__ import annotations

from collections.abc import Mapping

from lantern.compiler.analysis.dependence import Loop
from lantern.compiler.ir.nodes import Value, blocks_of, defined_in
from lantern.compiler.ir.types import is_tensor
from lantern.compiler.ops.rules import emit_like
from lantern.compiler.ops.sizes import dim


class Preview:
    """Emits copies of a body's pure operations at the current point, which must see all that the loop sees."""

    def __init__(self, loop: Loop, given: Mapping[Value, Value] | None = None) -> None:
        self.inside = {value for block in blocks_of(loop.op.blocks[0]) for value in defined_in(block)}
        self.copies = dict(given or {})

    def __call__(self, value: Value) -> Value:
        """It may depend only on invariants and on what was given."""
        if value in self.inside and value not in self.copies:
            assert value.op is not None
            self.copies[value] = emit_like(value.op, *map(self, value.op.operands))
        return self.copies.get(value, value)

    def is_safe(self, invariant: Value) -> bool:
        """Whether it needs none of the loop's checks. Work on tensors may, for its sizes and indices."""
        pending, seen = [invariant], set[Value]()
        while pending:
            if (value := pending.pop()) in self.inside and value not in seen:
                assert value.op is not None
                seen.add(value)
                if value.op.primitive is not dim and any(is_tensor(x.type) for x in [value, *value.op.operands]):
                    return False
                pending += value.op.operands
        return True
