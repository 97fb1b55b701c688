"""Forward mode: each active value gets a tangent beside it, and each active buffer a shadow that holds its tangents.

Nothing is saved, and a shadow dies with its buffer, so this takes at most twice the function's memory.
"""

from __future__ import annotations

from collections.abc import Sequence

from lantern.compiler.ad.activity import Activity
from lantern.compiler.ir.builder import Builder, append, current, located, named
from lantern.compiler.ir.nodes import Block, Op, Value, copy_block, substitute
from lantern.compiler.ir.types import Array, Function, Type, has_adjoint, is_scalar, is_tensor
from lantern.compiler.ops.control import call, define, loop
from lantern.compiler.ops.memory import alloc, write
from lantern.compiler.ops.regions import custom_adjoint, level_of, split_leaving
from lantern.compiler.ops.rules import Operation
from lantern.compiler.ops.shadows import shadow
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.views import root_of, spread, with_root, zeros_like


def push_forward(op: Op, activity: Activity) -> list[Value]:
    """Emit the region of a `tangent`. Returns what stands for its results."""
    (body,), pusher = op.blocks, _Pusher(op, activity)
    for roots in activity.roots.values():
        pusher.make_shadows([root for root in roots if root in body.params or root not in activity.inside], always=True)
    for param, given in zip(body.params, op.operands[1 + len(body.params) :], strict=True):
        if isinstance(param.type, Array):
            write(pusher.shadow(param), given)
        else:
            pusher.tangents[param] = given
    pusher.emit(body.ops)
    outputs, leaving = split_leaving(op, body.outputs)
    return [*map(pusher.tangent_or_zero, outputs), *leaving]


class _Pusher:
    def __init__(self, op: Op, activity: Activity) -> None:
        self.activity, self.epoch, self.level = activity, op.operands[0], level_of(op)
        self.tangents: dict[Value, Value] = {}
        self.shadows: dict[Value, Value] = {}

    def tangent(self, value: Value) -> Value | None:
        return self.tangents.get(value)

    def tangent_or_zero(self, value: Value) -> Value:
        return self.tangents.get(value) or zeros_like(value)

    def shadow(self, value: Value) -> Value:
        root = root_of(value)
        return with_root(value, self.shadows.get(root) or shadow(root, self.epoch, level=self.level))

    def make_shadows(self, values: Sequence[Value], always: bool = False) -> None:
        """A shadow that is found through its buffer's header can wait until it is used."""
        for value in values:
            if isinstance(value.type, Array) and self.activity.is_active(value) and root_of(value) is value:
                if self.activity.has_own_shadow(value):
                    self.shadows[value] = alloc(*shape_of(value), dtype=value.dtype, zeroed=True)
                elif always:
                    self.shadows[value] = self.shadow(value)

    def emit(self, ops: Sequence[Op]) -> None:
        for op in ops:
            with located(op.location):
                works = self.activity.has_backward_step(op)
                if isinstance(op.primitive, Operation):
                    append(op)
                    self.make_shadows(op.results)
                    if works and (found := op.primitive.tangent(op, self)) is not None:
                        if is_scalar(found.type) and is_tensor(op.result.type):
                            found = spread(found, shape_of(op.result))
                        self.tangents[op.result] = named(found, f"d_{op.result.name}" if op.result.name else "")
                    continue
                if works:
                    self.widen(op)
                append(op)

    def widen(self, op: Op) -> None:
        """Pass tangents through a join beside their values."""
        if op.primitive is custom_adjoint:
            self.apply_symmetric_rule(op)
        elif op.primitive is call:
            op.operands += map(self.tangent_or_zero, _floats(op.operands))
            self.add_results(op, _floats(op.results))
        elif op.primitive is define:
            (body,) = op.blocks
            for value in op.result, *body.params:
                value.type = _with_tangents(value.type)
            self.add_params(body, _floats(body.params))
            self.rebuild(body, _floats(body.outputs))
        elif op.primitive is loop:
            (body,) = op.blocks
            active = [n for n, param in enumerate(body.params) if self.carries_tangent(param)]
            op.operands += [self.tangent_or_zero(op.operands[n + 1]) for n in active]
            self.add_params(body, [body.params[n] for n in active])
            self.rebuild(body, [body.outputs[n] for n in active])
            self.add_results(op, [op.results[n] for n in active])
        else:
            active = [n for n, result in enumerate(op.results) if self.carries_tangent(result)]
            for block in op.blocks:
                self.rebuild(block, [block.outputs[n] for n in active])
            self.add_results(op, [op.results[n] for n in active])

    def apply_symmetric_rule(self, op: Op) -> None:
        """What stays is the operation itself, for outer differentiations to see."""
        if refusal := custom_adjoint.attrs(op).forward_refusal:
            raise refusal
        rule = copy_block(op.blocks[0])
        substitute(rule, dict(zip(rule.params, map(self.tangent_or_zero, op.operands), strict=False)))
        current().block.ops += rule.ops
        self.tangents.update(zip(op.results, rule.outputs, strict=True))

    def carries_tangent(self, value: Value) -> bool:
        return has_adjoint(value.type) and self.activity.is_active(value)

    def add_params(self, block: Block, values: Sequence[Value]) -> None:
        for value in values:
            self.tangents[value] = Value(value.type, f"d_{value.name}")
            block.params.append(self.tangents[value])

    def add_results(self, op: Op, values: Sequence[Value]) -> None:
        for value in values:
            self.tangents[value] = op.add_result(value.type, f"d_{value.name}")

    def rebuild(self, block: Block, outputs: Sequence[Value]) -> None:
        ops, block.ops = block.ops, []
        with Builder(block, current()):
            self.emit(ops)
            block.outputs += map(self.tangent_or_zero, outputs)


def _floats(values: Sequence[Value]) -> list[Value]:
    return [value for value in values if has_adjoint(value.type)]


def _with_tangents(type: Type) -> Type:
    if not isinstance(type, Function):
        return type
    params = (*map(_with_tangents, type.params), *filter(has_adjoint, type.params))
    return Function(params, (*type.results, *filter(has_adjoint, type.results)))
