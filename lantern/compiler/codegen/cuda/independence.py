"""Whether the iterations of a loop may run at once, on a GPU's threads."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from lantern.compiler.analysis.dependence import Dependences, Loop
from lantern.compiler.ir.nodes import Op, Program, Value, uses_in, walk
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import LoopKind, is_counted, is_element_loop, is_in_lanes, loop
from lantern.compiler.ops.device import add_atomically
from lantern.compiler.ops.host import check
from lantern.compiler.ops.memory import is_addition


class Sharing(NamedTuple):
    """What it takes to share a loop out."""

    atomic: list[Op]  # the additions that may meet
    combines: list[ew.Elementwise]  # how each carried value is reduced


class Independence:
    def __init__(self, program: Program) -> None:
        self.dependences = Dependences(program)
        self.visible = self.dependences.aliases.visible()
        self.uses = Counter(uses_in(program.body))

    def of(self, op: Op) -> Sharing | None:
        (body,) = op.blocks
        combines = [self._combiner(*pair) for pair in zip(body.params[1:], body.outputs[1:], strict=True)]
        if not is_counted(op) or None in combines or (combines and not is_element_loop(op)):
            return None
        found = [each for each in combines if each]
        if loop.attrs(op).kind is LoopKind.PARALLEL:
            return Sharing([], found)
        analysed = Loop(op)
        accesses = self.dependences.accesses_in(analysed)
        # After an error, the caller must see what the earlier iterations wrote, and nothing of the later ones.
        if any(inner.primitive is check for inner in walk(body)):
            if any(access.writes and access.memory in self.visible for access in accesses):
                return None
        if is_in_lanes(op):
            return Sharing([], found)
        atomic: dict[Op, None] = {}
        for a, b in self.dependences.carried(analysed, accesses):
            if not all(map(_can_be_atomic, ops := accesses[a] + accesses[b])):
                return None
            atomic.update(dict.fromkeys(ops))
        return Sharing(list(atomic), found)

    def _combiner(self, param: Value, output: Value) -> ew.Elementwise | None:
        op = output.made_by(ew.add, ew.maximum, ew.minimum)
        is_fold = op is not None and param in op.operands and self.uses[param] == self.uses[output] == 1
        return op.primitive if op and is_fold and isinstance(op.primitive, ew.Elementwise) else None


def _can_be_atomic(op: Op) -> bool:
    return is_addition(op) and op.operands[0].dtype.itemsize >= 4


def make_atomic(op: Op) -> None:
    op.primitive, op.attrs = add_atomically, None
