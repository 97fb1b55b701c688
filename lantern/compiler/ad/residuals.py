"""Gets the values of a forward region to its backward twin: cheap ones are computed again and the rest are saved.

The backward block is first built as if it could see into the forward one. These functions make that true.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence

from lantern.compiler.ad.activity import Activity
from lantern.compiler.ir.builder import Builder, append, named
from lantern.compiler.ir.nodes import (
    ONE,
    ZERO,
    Block,
    Effect,
    Op,
    Value,
    blocks_of,
    defined_in,
    fresh_like,
    replaced,
    substitute,
    types_of,
    undefined,
    uses_in,
    walk,
)
from lantern.compiler.ir.types import Array, Function, Table, is_tensor
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import is_chunk
from lantern.compiler.ops.memory import new, read
from lantern.compiler.ops.sizes import dim
from lantern.compiler.ops.tables import get, new_table, put, table_type
from lantern.compiler.ops.tiny import is_tiny, pack, unpack
from lantern.compiler.ops.views import root_of, view, window_of


def connect_arm(activity: Activity, branch: Op, arm: Block, backward: Block) -> None:
    """What an arm saves becomes further results of its branch."""

    def save(value: Value) -> Value:
        for block in branch.blocks:
            block.outputs.append(value if block is arm else undefined(value.type))
        return branch.add_result(value.type, value.name)

    _connect(activity, arm, backward, save, {})


def connect_loop(activity: Activity, home: Block, op: Op, backward: Block, row: Value, prologue: Block) -> None:
    """What a loop saves goes in a table with a row for each iteration. `prologue` computes the row to reverse."""
    (body,) = op.blocks
    saved = Table("Saved", write_once=True)
    with Builder(Block()) as before:
        table = named(new_table(ew.maximum(op.operands[0], 0), of=saved, for_chunk=is_chunk(op)), "saved")
    for made in before.block.ops:
        made.location = op.location
    position = home.ops.index(op)
    home.ops[position:position] = before.block.ops

    _connect(activity, body, backward, _saver(body, table, body.params[0], table, row), {body.params[0]: row})
    backward.ops[:0] = prologue.ops


def connect_function(activity: Activity, function: Op, backward: Block) -> None:
    """What a function saves is its last result: one record, so that a call's code does not grow with the callee.

    The backward half is given the same arguments, and then that record.
    """
    (body,) = function.blocks
    with Builder(Block()) as opening:
        record = named(new_table(ONE, of=Table("Saved", write_once=True)), "saved")
    backward.params = fresh_like([*body.params, record])
    given = dict(zip(body.params, backward.params, strict=False))
    _connect(
        activity,
        body,
        backward,
        _saver(body, record, ZERO, backward.params[-1], ZERO),
        given,
        _would_not_fuse(body, backward),
    )
    body.ops[:0] = opening.block.ops
    body.outputs.append(record)
    function.result.type = Function(types_of(body.params), types_of(body.outputs))


def _saver(forward: Block, target: Value, row: Value, source: Value, row_to_load: Value) -> Callable[[Value], Value]:
    """What stores a value in a new field at the end of the forward block, and loads it here."""
    fields = table_type(target).fields

    def save(value: Value) -> Value:
        if is_tiny(value.type):
            with Builder(forward):
                scalars = [named(x, value.name) for x in unpack(value, value.shape)]
            return named(pack(*map(save, scalars), shape=value.shape), value.name)
        with Builder(forward):
            stored = new(value) if is_tensor(value.type) else value
            field = len(fields)
            fields.append((value.name, stored.type))
            put(target, row, stored, field=field)
        loaded = get(source, row_to_load, field=field)
        return named(read(loaded) if is_tensor(value.type) else loaded, value.name)

    return save


def _connect(
    activity: Activity,
    forward: Block,
    backward: Block,
    save: Callable[[Value], Value],
    given: dict[Value, Value],
    to_save: Container[Value] = (),
) -> None:
    _measure_in_forward(forward, backward)
    local = [value for value in defined_in(forward) if value not in given]
    needed = set(uses_in(backward))
    for value in reversed(local):
        if value in needed and (op := value.made_by(view)) and window_of(op).repeated_axes():
            needed.update(op.operands)  # saving it would multiply its size
    unavailable: set[Value] = set()
    recomputable: set[Value] = set()
    for value in local:
        if (
            value.op
            and value not in to_save
            and _is_cheap(activity, value.op)
            and unavailable.isdisjoint(value.op.operands)
        ):
            recomputable.add(value)
        elif value not in needed:
            unavailable.add(value)
    for value in reversed(local):
        if value in needed and value in recomputable and value.op:
            needed.update(value.op.operands)
    with Builder(Block()) as prologue:
        for value in local:
            if value in needed:
                again = value in recomputable and value.op
                given[value] = _copy(again, replaced(again.operands, given)) if again else save(value)
    substitute(backward, given)
    backward.ops[:0] = prologue.block.ops


def _would_not_fuse(forward: Block, backward: Block) -> set[Value]:
    """The tensors that would take a pass of their own to compute again. Inlined code saves those too."""
    fusing = {op for op in walk(backward) if isinstance(op.primitive, ew.Elementwise) or op.primitive in (view, dim)}
    stored = {root_of(x) for op in walk(backward) if op not in fusing for x in op.operands}
    computed = {op.result: op for op in forward.ops if isinstance(op.primitive, ew.Elementwise) and op.result.rank}
    needed = set(map(root_of, uses_in(backward)))
    return {
        value
        for value, op in computed.items()
        if value in stored or any(x in computed and x not in needed for x in map(root_of, op.operands))
    }


def _measure_in_forward(forward: Block, backward: Block) -> None:
    """Where only a size is wanted, save the size and not the whole."""
    local = set(defined_in(forward))
    for block in list(blocks_of(backward)):
        moved = [op for op in block.ops if op.primitive is dim and op.operands[0] in local]
        block.ops = [op for op in block.ops if op not in moved]
        forward.ops += moved


def _is_cheap(activity: Activity, op: Op) -> bool:
    if op.primitive.effect is Effect.READS and isinstance(op.operands[0].type, Array | Table):
        return activity.is_repeatable(op)
    return getattr(op.primitive, "cheap", False)


def _copy(op: Op, operands: Sequence[Value]) -> Value:
    """Without folding, which could reach through the operands to values that were not saved."""
    return append(Op(op.primitive, list(operands), op.attrs, [], op.location)).add_result(
        op.result.type, op.result.name
    )
