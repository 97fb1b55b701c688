"""Gets the values of a differentiated block out of the continuation in which it ends."""

from __future__ import annotations

from collections.abc import Sequence

from lantern.compiler.ir.builder import named
from lantern.compiler.ir.nodes import (
    ONE,
    ZERO,
    Block,
    Constant,
    Op,
    Value,
    replaced,
)
from lantern.compiler.ir.types import (
    Array,
    Table,
    is_scalar,
    is_tensor,
)
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.memory import new, read
from lantern.compiler.ops.tables import get, new_table, put


class Results:
    """Takes values out of the innermost continuation, which can only return adjoints."""

    def __init__(self, values: Sequence[Value], from_continuation: bool) -> None:
        self.values, self.stored = list(values), list(dict.fromkeys(x for x in values if not isinstance(x, Constant)))
        fields = [(x.name, Array.dense(x.dtype, x.shape) if is_tensor(x.type) else x.type) for x in self.stored]
        table = Table("Results", fields, write_once=True)
        self.table = named(new_table(ONE, of=table), "results") if from_continuation else None

    def store(self) -> None:
        for field, value in enumerate(self.stored if self.table else []):
            put(self.table, ZERO, new(value) if is_tensor(value.type) else value, field=field)

    def load(self) -> list[Value]:
        if self.table is None:
            return list(self.values)
        loaded = {x: get(self.table, ZERO, field=field) for field, x in enumerate(self.stored)}
        return replaced(self.values, {x: read(item) if is_tensor(x.type) else item for x, item in loaded.items()})


def recurrence(body: Block) -> tuple[list[Op], list[Value]]:
    """The arithmetic on what a loop carries, and the other values that its outputs need.

    Done again outside a continuation, it shows later passes that the iterations meet in nothing else.
    """
    late, ops = set(body.params), []
    for op in body.ops:
        if isinstance(op.primitive, ew.Elementwise) and op.primitive.cheap and is_scalar(op.result.type):
            if any(x in late and x is not body.params[0] for x in op.operands):
                late.add(op.result)
                ops.append(op)
    needed = dict.fromkeys([*(x for op in ops for x in op.operands), *body.outputs])
    return ops, [x for x in needed if x not in late]
