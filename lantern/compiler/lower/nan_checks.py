"""Makes a program fail at the first NaN that it makes from numbers that are not NaN, for `debug_nans`.

The unit is one operation of the user's, such as a call of NumPy, or its step on the way back. A NaN counts only if it
leaves that unit, since the library may compute one on the side of a selection that it then drops.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial, reduce

from lantern._runtime import Kind, Layout
from lantern.compiler.boundary import actions
from lantern.compiler.ir.builder import Builder, append, located
from lantern.compiler.ir.nodes import FALSE, TRUE, Block, Effect, Op, Program, Value, blocks_of, walk
from lantern.compiler.ir.types import BOOL, Array, Tensor
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops import reductions
from lantern.compiler.ops.control import if_, loop
from lantern.compiler.ops.host import Message, check
from lantern.compiler.ops.memory import alloc, index_of, is_addition, read, write
from lantern.compiler.ops.views import root_of
from lantern.errors import Location

_ONLY_HAND_ON = (ew.select, ew.cast, ew.negative, ew.absolute, ew.maximum, ew.minimum, ew.rectify, ew.stop_gradient)


def check_for_nans(program: Program) -> None:
    _Checker(program).visit(program.body)


class _Checker:
    def __init__(self, program: Program) -> None:
        self.users: dict[Value, list[Op | None]] = defaultdict(list)
        for block in blocks_of(program.body):
            for user, values in [*((op, op.operands) for op in block.ops), (None, block.outputs)]:
                for value in values:
                    self.users[value].append(user)

    def visit(self, block: Block) -> None:
        ops, block.ops = block.ops, []
        with Builder(block):
            for location, group in itertools.groupby(ops, _sole_location):
                unit = list(group)
                if location is not None and any(map(_may_make_nan, walk(Block(ops=unit)))):
                    with located(location):
                        self.check_unit(unit, location)
                    continue
                for op in unit:
                    for inner in op.blocks if location is None else ():
                        self.visit(inner)
                    append(op)

    def check_unit(self, unit: list[Op], location: Location) -> None:
        inside = set(walk(Block(ops=unit)))
        # What the backward step of the same operation is given has not left it.
        own = location._replace(is_backward=False), location.backward

        def leaves(x: Value) -> bool:
            return any(
                user is None or (user not in inside and user.location != own[not location.is_backward])
                for user in self.users[x]
            )

        stores = [op for op in inside if op.primitive is write and root_of(op.operands[0]).op not in inside]
        leaving = [x for op in unit for x in op.results if _is_float(x) and leaves(x)]
        made = alloc(dtype=BOOL, zeroed=True)
        _watch(unit, made)
        if all(op in unit for op in stores):
            leaving += [
                read(op.operands[0], *index_of(op)) for op in unit if op in stores and _is_float(op.operands[0])
            ]
            has_left = _any_nan(leaving)
        else:
            has_left = TRUE
        check(ew.invert(ew.bitwise_and(read(made), has_left)), message=_message(location))


def _sole_location(op: Op) -> Location | None:
    """None if it holds the code of other operations, or code that may run elsewhere."""
    inner = list(walk(Block(ops=[op])))
    is_plain = all(each.primitive in (if_, loop) or each.primitive.effect is not Effect.REGIONS for each in inner)
    return op.location if is_plain and all(each.location == op.location for each in inner) else None


def _is_float(x: Value) -> bool:
    return isinstance(x.type, Tensor | Array) and x.dtype.kind == "f"


def _may_make_nan(op: Op) -> bool:
    if is_addition(op):
        return _is_float(op.operands[0])
    is_arithmetic = (
        op.primitive.effect is Effect.NONE and not op.primitive.borrows and op.primitive not in _ONLY_HAND_ON
    )
    return is_arithmetic and _is_float(op.result) and any(map(_is_float, op.operands))


def _watch(ops: Sequence[Op], made: Value) -> None:
    """Emits the operations, and has each note a NaN that it makes."""
    for op in ops:
        for block in op.blocks:
            inner, block.ops = block.ops, []
            with Builder(block):
                _watch(inner, made)
        found = None
        if is_addition(op) and _may_make_nan(op):
            terms = [read(op.operands[0], *index_of(op)), op.operands[1]]
            found = _new_elements(ew.add(*terms), terms)
        append(op)
        if not is_addition(op) and _may_make_nan(op):
            given = list(filter(_is_float, op.operands))
            is_elementwise = isinstance(op.primitive, ew.Elementwise)
            found = _new_elements(op.result, given) if is_elementwise else _new_anywhere(op.result, given)
        if found is not None:
            write(made, ew.bitwise_or(read(made), found))


def _new_elements(result: Value, operands: Iterable[Value]) -> Value:
    return _any(reduce(ew.bitwise_and, (ew.equal(x, x) for x in operands), ew.not_equal(result, result)))


def _new_anywhere(result: Value, operands: Iterable[Value]) -> Value:
    return ew.bitwise_and(_any_nan([result]), ew.invert(_any_nan(operands)))


def _any_nan(values: Iterable[Value]) -> Value:
    tensors = (read(x) for x in values if 0 not in x.shape)
    return reduce(ew.bitwise_or, (_any(ew.not_equal(x, x)) for x in tensors), FALSE)


def _any(mask: Value) -> Value:
    return reductions.reduce(mask, combine=ew.maximum, axes=tuple(range(mask.rank)))


def _message(location: Location) -> Message:
    way = "on the way back" if location.is_backward else "on the way forward"
    text = f"a NaN was made {way}" + f", in the layer {location.layer}" * bool(location.layer)
    text += f", at line {location.line} of {location.filename}, in {location.function}" * (not location.is_lanterns)
    make = partial(actions.spread, partial(FloatingPointError, text))
    return Message("FloatingPointError", Layout(Kind.SEQUENCE, tuple), make, (location,))
