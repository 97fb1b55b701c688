"""Running a region again: for a checkpoint, a parallel loop or a pullback.

Memory outside the region that has changed since is put back as it was, and afterwards as it is now. All of that is
ordinary IR, so it can be differentiated in turn.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lantern.compiler.analysis.aliases import Aliases, Memory
from lantern.compiler.ir.builder import Builder, located
from lantern.compiler.ir.nodes import (
    Block,
    Effect,
    Op,
    Program,
    Value,
    blocks_of,
    copy_block,
    defined_in,
    free_values,
    walk,
)
from lantern.compiler.ir.types import Array, Table
from lantern.compiler.ops.control import define, if_
from lantern.compiler.ops.host import message_of, send
from lantern.compiler.ops.memory import read, write
from lantern.compiler.ops.regions import (
    checkpoint,
    custom_adjoint,
    dissolve,
    gradient,
    moment,
    parallel,
    refusal_of,
    replay,
    tangent,
)
from lantern.compiler.ops.views import root_of

Snapshots = dict[Value, Value | None]  # an array that the region only stores into needs no past


def add_copies_to_replay(block: Block, has_backward_step: Callable[[Op], bool]) -> None:
    for op in filter(has_backward_step, block.ops):
        if op.primitive in (checkpoint, parallel):
            op.blocks.insert(0, copy_block(op.blocks[0]))
            _mute(op.blocks[1])
        for inner in blocks_to_reverse(op):
            add_copies_to_replay(inner, has_backward_step)


def blocks_to_reverse(op: Op) -> list[Block]:
    return (
        [] if op.primitive is custom_adjoint else op.blocks[1:] if op.primitive in (checkpoint, parallel) else op.blocks
    )


def _mute(region: Block) -> None:
    for block in blocks_of(region):
        block.ops = [op for op in block.ops if op.primitive is not send or message_of(op).is_pure]


def written_from(op: Op, outermost: Block, aliases: Aliases) -> set[Memory]:
    """What may be written from the start of an operation to the end of a block around it."""
    homes = {inner: block for block in blocks_of(outermost) for inner in block.ops}
    owners = {block: outer for outer in homes for block in outer.blocks}
    written = set(aliases.writes(op))
    while True:
        block = homes[op]
        written.update(*map(aliases.writes, block.ops[block.ops.index(op) + 1 :]))
        if block is outermost:
            return written
        op = owners[block]
        if op.primitive is define:
            return set(aliases.written_in(outermost))
        if op.primitive not in (if_, gradient, tangent):
            written |= aliases.writes(op)


def take_snapshots(op: Op, home: Block, before: Op, aliases: Aliases, written: set[Memory]) -> Snapshots:
    """Read what the region of `op` may find changed, just ahead of `before`."""
    position = home.ops.index(before)
    made_since = {value for block in blocks_of(Block([], home.ops[position:])) for value in defined_in(block)}
    outside = [value for value in free_values(op.blocks[-1]) if root_of(value) not in made_since]
    if not written.isdisjoint(aliases.behind(value for value in outside if isinstance(value.type, Table))):
        raise refusal_of(op)
    arrays = [root_of(value) for value in outside if isinstance(value.type, Array) and aliases.of(value) in written]
    readers = (inner for inner in walk(op.blocks[-1]) if inner.primitive.effect in (Effect.READS, Effect.ORDERED))
    seen = aliases.behind(x for reader in readers for x in reader.operands)
    with Builder(Block()) as builder, located(op.location):
        snapshots = {array: read(array) if aliases.of(array) in seen else None for array in dict.fromkeys(arrays)}
    home.ops[position:position] = builder.block.ops
    return snapshots


@contextmanager
def rewound(snapshots: Snapshots) -> Iterator[None]:
    present = {array: read(array) for array in snapshots}
    for array, past in snapshots.items():
        if past is not None:
            write(array, past)
    yield
    for array, contents in present.items():
        write(array, contents)


def expand_replays(program: Program) -> None:
    """Replace each `replay` with ordinary IR."""
    homes = {op: block for block in blocks_of(program.body) for op in block.ops if op.primitive in (moment, replay)}
    moments = {moment.attrs(op).pullback: op for op in homes if op.primitive is moment}
    for op in reversed([op for op in homes if op.primitive is replay]):
        aliases, mark = Aliases(program), moments[replay.attrs(op).pullback]
        if homes[op] not in blocks_of(homes[mark]):
            raise refusal_of(op)
        later = homes[mark].ops[homes[mark].ops.index(mark) :]
        snapshots = take_snapshots(op, homes[mark], mark, aliases, set().union(*map(aliases.writes, later)))
        (body,) = op.blocks
        _mute(body)
        with Builder(Block(outputs=body.outputs)) as builder, located(op.location), rewound(snapshots):
            builder.block.ops += body.ops
        body.ops = builder.block.ops
        dissolve(op, body)
    for mark in moments.values():
        homes[mark].ops.remove(mark)
