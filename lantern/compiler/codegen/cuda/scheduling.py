"""Chooses the loops and branches that run on the GPU, and which threads take their iterations.

A large loop with independent iterations is a kernel of its own. Its iterations go to the threads of the `grid`, or, if
they hold wide loops themselves, to its `blocks`. Whatever else touches arrays and needs nothing of the runtime is left
to one block, with its neighbours. The threads of a block work as a `team`: all run the scalar code, and they share out
the loops. A serial loop around large ones stays on the host, and launches them.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from lantern.compiler.codegen.cuda.independence import Independence, Sharing, make_atomic
from lantern.compiler.ir.builder import Builder, append, located
from lantern.compiler.ir.nodes import (
    Block,
    Effect,
    Op,
    Program,
    Value,
    blocks_of,
    defined_in,
    literal,
    splice,
    substitute,
    uses_in,
    walk,
)
from lantern.compiler.ir.types import INT, Tensor, is_scalar
from lantern.compiler.lower.frames import is_small
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import FOREVER, Across, LoopAttrs, LoopKind, if_, is_counted, loop
from lantern.compiler.ops.device import unravel
from lantern.compiler.ops.host import check
from lantern.compiler.ops.memory import alloc, read, uses_host_variable, write
from lantern.compiler.ops.sizes import dim, stride
from lantern.compiler.ops.views import product, reshape, view

WARP, LARGEST_TEAM = 32, 256
SMALL_WORK = 4096  # iterations that one block gets through in about the time that a launch takes
FEWEST_BLOCKS = 16
MOST_OPERANDS_OF_A_CHECK = 16
MOST_LOCAL_ARRAYS = 32


def is_portable(op: Op) -> bool:
    """Whether an operation with no regions means the same in a kernel, and touches no memory."""
    if op.primitive is check:
        return len(op.operands) <= 1 + MOST_OPERANDS_OF_A_CHECK and all(is_scalar(x.type) for x in op.operands)
    return isinstance(op.primitive, ew.Elementwise) or op.primitive in (dim, stride, view, reshape)


def fits_in_kernel(op: Op, ignoring: Callable[[Op], bool] = lambda op: False) -> bool:
    """A loop with no limit stays on the host, where Ctrl-C can stop it."""
    inner = [each for each in walk(Block([], [op])) if not ignoring(each)]
    if any(map(uses_host_variable, inner)) or sum(each.primitive is alloc for each in inner) > MOST_LOCAL_ARRAYS:
        return False
    return all(
        is_portable(each)
        or each.primitive in (read, write)
        or (each.primitive is alloc and is_small(each.result))
        or (each.primitive in (if_, loop) and each.operands[0] is not FOREVER and _gives_scalars(each))
        for each in inner
    )


def _gives_scalars(op: Op) -> bool:
    return all(is_scalar(result.type) for result in op.results)


def touches_arrays(op: Op) -> bool:
    return any(inner.primitive in (read, write) for inner in walk(Block([], [op])))


@dataclass
class Schedule:
    """The operations with regions that run on the device, where they stand in the host's blocks."""

    alone: set[Op] = field(default_factory=set)
    in_team: set[Op] = field(default_factory=set)


def schedule(program: Program) -> Schedule:
    _drop_counts(program)
    scheduler = _Scheduler(program)
    scheduler.visit_host(program.body)
    scheduler.apply()
    return scheduler.schedule


def _drop_counts(program: Program) -> None:
    """A loop that is shared out has no last index, so its users take its limit."""
    counts, used = {}, set(uses_in(program.body))
    for block in blocks_of(program.body):
        ops, block.ops = block.ops, []
        with Builder(block):
            for op in map(append, ops):
                if op.primitive is loop and is_counted(op) and op.results[0] in used:
                    counts[op.results[0]] = ew.maximum(op.operands[0], 0)
    substitute(program.body, counts)


@dataclass
class _Nest:
    """Loops, each inside the last, that are shared out as one."""

    loops: list[Op]
    sharing: Sharing

    @property
    def body(self) -> Block:
        return self.loops[-1].blocks[0]

    @property
    def count(self) -> float:
        return math.prod(_count(op) for op in self.loops)

    def limits(self) -> list[Value]:
        """Of its loops, and of all inside them."""
        return [op.operands[0] for op in walk(Block([], self.loops[:1])) if op.primitive is loop]


def _count(op: Op) -> float:
    """Infinite if only the running program knows."""
    return math.inf if literal(op.operands[0]) is None else max(literal(op.operands[0]), 1)


def _work(op: Op) -> float:
    inner = sum(_work(each) for block in op.blocks for each in block.ops if each.blocks)
    return _count(op) * max(inner, 1) if op.primitive is loop else inner


class _Scheduler:
    def __init__(self, program: Program) -> None:
        self.independence = Independence(program)
        self.schedule = Schedule()
        self.sharings: dict[Op, Sharing | None] = {}
        self.chosen: list[tuple[Block, _Nest, Across]] = []

    def visit_host(self, block: Block) -> None:
        for op in block.ops:
            if op.blocks and not (touches_arrays(op) and fits_in_kernel(op) and self.place(op, block)):
                for inner in op.blocks:
                    self.visit_host(inner)

    def place(self, op: Op, home: Block) -> bool:
        """Returns whether it is to run on the device."""
        nest = self.nest_at(op)
        if nest and not nest.sharing.combines and _work(op) > SMALL_WORK:
            if not self.holds_wide_loop(nest.body):
                self.chosen.append((home, nest, "grid"))
            elif nest.count < FEWEST_BLOCKS and self.holds_large_loop(op, nest.body):
                return False
            else:
                self.chosen.append((home, nest, "blocks"))
                self.visit_team(nest.body)
            self.schedule.alone.add(op)
        elif nest or not any(self.holds_large_loop(op, block) for block in op.blocks):
            self.share_in_team(op, home)
            self.schedule.in_team.add(op)
        else:
            return False
        return True

    def visit_team(self, block: Block) -> None:
        for op in block.ops:
            self.share_in_team(op, block)

    def share_in_team(self, op: Op, home: Block) -> None:
        nest = self.nest_at(op)
        if nest and not (nest.count < WARP and self.holds_wide_loop(nest.body)):
            self.chosen.append((home, nest, "team"))
        else:
            for block in op.blocks:
                self.visit_team(block)

    def nests_in(self, block: Block) -> list[_Nest]:
        return [nest for op in walk(block) if (nest := self.nest_at(op))]

    def holds_wide_loop(self, block: Block) -> bool:
        nests = self.nests_in(block)
        return any(nest.count >= WARP and not loop.attrs(nest.loops[0]).in_one_thread for nest in nests)

    def holds_large_loop(self, op: Op, block: Block) -> bool:
        """A loop whose length changes as the operation goes on, as over a triangle, is taken to be short."""
        inside = {value for region in op.blocks for inner in blocks_of(region) for value in defined_in(inner)}
        return any(
            _work(nest.loops[0]) > 4 * SMALL_WORK and inside.isdisjoint(nest.limits())
            for nest in self.nests_in(block)
            if not nest.sharing.combines
        )

    def sharing_of(self, op: Op) -> Sharing | None:
        if op not in self.sharings:
            self.sharings[op] = self.independence.of(op) if op.primitive is loop else None
        return self.sharings[op]

    def nest_at(self, op: Op) -> _Nest | None:
        if (sharing := self.sharing_of(op)) is None:
            return None
        nest = _Nest([op], sharing)
        while not sharing.combines and (inner := self.only_loop_in(nest)):
            if (more := self.sharing_of(inner)) is None or more.combines:
                break
            nest = _Nest([*nest.loops, inner], Sharing(nest.sharing.atomic + more.atomic, []))
        return nest

    def only_loop_in(self, nest: _Nest) -> Op | None:
        """What stands beside it must bear being done again in each of its iterations."""
        aliases = self.independence.dependences.aliases
        rest = [op for op in nest.body.ops if op.primitive.effect is not Effect.NONE]
        if not rest or rest[-1].primitive is not loop:
            return None
        *reads, inner = rest
        if any(op.primitive is not read or aliases.touched_by(op) in aliases.writes(inner) for op in reads):
            return None
        varying = {value for op in nest.loops for value in defined_in(op.blocks[0])}
        return None if inner.operands[0] in varying else inner

    def apply(self) -> None:
        for home, nest, across in reversed(self.chosen):  # inner ones first, while their blocks are still theirs
            for addition in nest.sharing.atomic:
                make_atomic(addition)
            if len(nest.loops) > 1:
                _collapse(nest, home)
            combines = tuple(nest.sharing.combines)
            nest.loops[0].attrs = LoopAttrs(LoopKind.OVER_ELEMENTS, shared_across=across, combines=combines)
        for op in self.schedule.alone | self.schedule.in_team:
            for inner in walk(Block([], [op])):
                if inner.primitive is alloc:
                    inner.attrs = alloc.attrs(inner)._replace(in_frame=True)


def _collapse(nest: _Nest, home: Block) -> None:
    outer, position = nest.loops[0], Value(Tensor(INT), "position")
    with Builder(Block()) as ahead, located(outer.location):
        sizes = [ew.maximum(op.operands[0], 0) for op in nest.loops]
        count = product(sizes)
    with Builder(Block([position])) as flat, located(outer.location):
        index = dict(zip((op.blocks[0].params[0] for op in nest.loops), unravel(position, sizes), strict=True))
    flat.block.ops += [op for each in nest.loops for op in each.blocks[0].ops if op not in nest.loops]
    flat.block.outputs = nest.body.outputs
    substitute(flat.block, index)
    outer.operands[0], outer.blocks = count, [flat.block]
    splice(home, outer, [*ahead.block.ops, outer])
