"""Gets the values of a forward region to its backward twin: cheap ones are computed again and the rest are saved.

The backward block is first built as if it could see into the forward one. These functions make that true.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Sequence

from lantern.compiler.ad.activity import Activity
from lantern.compiler.ad.halves import calls_in_halves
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
    inputs_of,
    insert_before,
    replaced,
    substitute,
    undefined,
    uses_in,
    walk,
)
from lantern.compiler.ir.types import BOOL, INT, Array, Stretch, Table, Tensor, has_adjoint, is_tensor
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import call, define, is_chunk, is_subroutine
from lantern.compiler.ops.memory import new, read
from lantern.compiler.ops.sizes import dim, sized
from lantern.compiler.ops.subroutines import definition_called_by
from lantern.compiler.ops.tables import get, new_table, put, table_type
from lantern.compiler.ops.tiny import is_tiny, pack, unpack
from lantern.compiler.ops.views import is_whole, root_of, view, window_of

MOST_SOURCES = 3
DEAREST_TEST = 6  # operations. The outcome of a test that takes more is saved


class Residuals:
    def __init__(self, activity: Activity) -> None:
        self.activity = activity
        self.stretch: Stretch | None = None
        # What can be read again after this operation of the backward block, which undoes a write, or at its start.
        self.rereads: dict[Value, Op | None] = {}
        # A number is cheaper to keep than the array that it is in, if a recursion may make that array for each call.
        self.passing = {
            x
            for op in activity.ops
            if op.primitive is define and define.attrs(op).in_halves and not is_subroutine(op)
            for x in op.blocks[0].params
        }

    def new_kind(self) -> Table:
        return Table("Saved", write_once=True, stretch=self.stretch)

    def connect_arm(self, branch: Op, arm: Block, backward: Block) -> None:
        """What an arm saves becomes further results of its branch.

        One that recurses gives a single record, so that the many calls that end the recursion need no room for it.
        """

        def give(value: Value) -> Value:
            for block in branch.blocks:
                block.outputs.append(value if block is arm else undefined(value.type))
            return branch.add_result(value.type, value.name)

        if sum(map(_is_recursive_call, arm.ops)) > 1:
            record = _open_record(arm, self.new_kind())
            self._connect(arm, backward, _saver(arm, record, ZERO, give(record), ZERO), {})
        else:
            self._connect(arm, backward, give, {})

    def connect_loop(self, home: Block, op: Op, backward: Block, row: Value, prologue: Block) -> None:
        """What a loop saves goes in a table with a row for each iteration. `prologue` computes the row to reverse."""
        (body,) = op.blocks
        with Builder(Block()) as before:
            table = named(new_table(ew.maximum(op.operands[0], 0), of=self.new_kind(), for_chunk=is_chunk(op)), "saved")
        for made in before.block.ops:
            made.location = op.location
        insert_before(home, op, before.block.ops)
        self._connect(body, backward, _saver(body, table, body.params[0], table, row), {body.params[0]: row})
        backward.ops[:0] = prologue.ops

    def connect_function(self, body: Block, backward: Block, kind: Table) -> None:
        """What a function saves is its last result: one record, so that a call's code does not grow with the callee.

        The backward half is given the same arguments, and then that record.
        """
        record = _open_record(body, kind)
        backward.params = fresh_like([*body.params, record])
        given = dict(zip(body.params, backward.params, strict=False))
        save = _saver(body, record, ZERO, backward.params[-1], ZERO)
        self._connect(body, backward, save, given, _would_not_fuse(body, backward))
        body.outputs.append(record)

    def _connect(
        self,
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
            if value in needed and (op := value.made_by(view)) and _is_saved_as_its_base(op):
                needed.update(op.operands)
        ready = self._recomputable(local, needed, to_save, backward)
        if sources := _cheaper_to_save(local, needed, ready, forward.params):
            needed |= sources
            ready = self._recomputable(local, needed, to_save, backward)
        for value in reversed(local):
            if value in needed and value in ready and value.op:
                needed.update(value.op.operands)
        inserts: dict[int, Block] = defaultdict(Block)
        for value in filter(needed.__contains__, local):
            with Builder(inserts[ready.get(value, 0)]):
                again = value in ready and value.op
                given[value] = _copy(again, replaced(again.operands, given)) if again else save(value)
        substitute(backward, given)
        for position in sorted(inserts, reverse=True):
            backward.ops[position:position] = inserts[position].ops

    def _recomputable(
        self, local: list[Value], needed: set[Value], to_save: Container[Value], backward: Block
    ) -> dict[Value, int]:
        """Each with the position in the backward block from which it can be had."""
        after: dict[Op | None, int] = {None: 0}
        first_use: dict[Value, int] = {}
        for position, op in enumerate(backward.ops if self.rereads else ()):
            after[op] = position + 1
            first_use.update({x: position for x in inputs_of(op) if x not in first_use})
        unavailable, ready = set[Value](), dict[Value, int]()
        extra: dict[Value, int] = {}  # the operations on floats that it would take
        for value in local:
            is_cheap = value.op is not None and (value in self.rereads or self._is_cheap(value.op))
            if value.op and is_cheap and value not in to_save and unavailable.isdisjoint(value.op.operands):
                extra[value] = 1 + sum(
                    extra.get(x, 0) for x in value.op.operands if x not in needed and has_adjoint(x.type)
                )
                if value.type == Tensor(BOOL) and extra[value] > DEAREST_TEST and value in needed:
                    continue
                position = max([after[self.rereads.get(value)], *(ready.get(x, 0) for x in value.op.operands)])
                if position <= first_use.get(value, position):
                    ready[value] = position
                    continue
            if value not in needed:
                unavailable.add(value)
        return ready

    def _is_cheap(self, op: Op) -> bool:
        if op.primitive in (read, dim) and op.result.type == Tensor(INT) and root_of(op.operands[0]) in self.passing:
            return False
        if op.primitive.effect is Effect.READS and isinstance(op.operands[0].type, Array | Table):
            return self.activity.is_repeatable(op)
        return getattr(op.primitive, "cheap", False)


def _is_saved_as_its_base(op: Op) -> bool:
    """To save a broadcast would multiply its size, and to save a transpose would copy it."""
    is_large_transpose = is_tensor(op.result.type) and not is_tiny(op.result.type) and is_whole(op.result)
    return bool(window_of(op).repeated_axes()) or is_large_transpose


def _is_recursive_call(op: Op) -> bool:
    return op.primitive is call and calls_in_halves(op) and definition_called_by(op) is None


def _open_record(block: Block, kind: Table) -> Value:
    """It comes after those of the callees, so that the backward pass reads the tape from end to start."""
    with Builder(block):
        return named(new_table(ONE, of=kind), "saved")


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


def _cheaper_to_save(
    local: list[Value], needed: set[Value], ready: Container[Value], params: list[Value]
) -> set[Value]:
    """Values that are not needed themselves, but from which more that are can be computed again.

    A tensor that a loop carries is in memory anyway, so it is better to save than even one other.
    """
    missing: dict[Value, frozenset[Value]] = {}  # what it would take to compute a value again
    groups: Counter[frozenset[Value]] = Counter()
    for value in local:
        if value in ready:
            continue
        op = value.op
        is_cheap = op is not None and (
            op.primitive is sized or (isinstance(op.primitive, ew.Elementwise) and op.primitive.cheap)
        )
        sources = (
            frozenset().union(*(missing.get(x, ()) for x in op.operands)) if op and is_cheap else frozenset([value])
        )
        if value not in needed:
            missing[value] = sources if len(sources) <= MOST_SOURCES else frozenset([value])
        elif is_cheap and all(x.rank == value.rank for x in sources):
            groups[sources] += 1
    return {
        x
        for sources, count in groups.items()
        if count > sum(not (x in params and is_tensor(x.type)) for x in sources) and count >= len(sources)
        for x in sources
    }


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


def _copy(op: Op, operands: Sequence[Value]) -> Value:
    """Without folding, which could reach through the operands to values that were not saved."""
    return append(Op(op.primitive, list(operands), op.attrs, [], op.location)).add_result(
        op.result.type, op.result.name
    )
