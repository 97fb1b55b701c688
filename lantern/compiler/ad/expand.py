"""Replaces each `gradient` and `tangent` with ordinary IR, from the inside out."""

from __future__ import annotations

from itertools import product

from lantern.compiler.ad.activity import Activity
from lantern.compiler.ad.eager_loops import seed_eager_loops
from lantern.compiler.ad.forward import push_forward
from lantern.compiler.ad.halves import choose_halves
from lantern.compiler.ad.open_loops import rewrite_open_loops
from lantern.compiler.ad.replays import add_copies_to_replay
from lantern.compiler.ad.reverse import pull_back
from lantern.compiler.ad.undoing import Undoing
from lantern.compiler.analysis.aliases import Aliases
from lantern.compiler.ir.builder import Builder, located, named
from lantern.compiler.ir.nodes import TRUE, Block, Op, Program, Value, blocks_of, splice, substitute, walk
from lantern.compiler.ir.types import Array
from lantern.compiler.ops.memory import overlap
from lantern.compiler.ops.regions import gradient, leaves_of, level_of, tangent
from lantern.compiler.ops.shadows import fork
from lantern.compiler.ops.tables import get


def differentiate_innermost(program: Program) -> bool:
    """Expand one differentiation that holds no other. Returns whether there was any."""
    found = [
        (block, op) for block in blocks_of(program.body) for op in block.ops if op.primitive in (gradient, tangent)
    ]
    if not found:
        return False
    home, op = found[-1]
    # A derivative of this one would need the headers of its tables, and need them for longer.
    has_tape = program.device == "cpu" and not any(op in walk(outer.blocks[0]) for _, outer in found[:-1])
    undoing = Undoing(program, op) if op.primitive is gradient else None
    seeds = {}
    if undoing:
        before = Activity(program, op, undoing.overwritten)
        seeds, working = seed_eager_loops(op, before, undoing), before.has_backward_step
        add_copies_to_replay(op.blocks[0], working)
        choose_halves(op.blocks[0], working, has_tape)
        rewrite_open_loops(op.blocks[0], working, has_tape)
    activity = Activity(program, op, undoing.overwritten if undoing else ())
    leaves = dict(zip(op.blocks[0].params, leaves_of(op), strict=True))
    with Builder(Block()) as builder, located(op.location):
        _refuse_overlaps(op, activity, Aliases(program), leaves)
        for param, leaf in leaves.items():
            named(leaf, param.name)
            if isinstance(leaf.type, Array) and not activity.has_own_shadow(param):
                leaves[param] = named(fork(leaf, op.operands[0], level=level_of(op)), param.name)
        results = pull_back(op, activity, undoing, seeds, has_tape) if undoing else push_forward(op, activity)
    splice(home, op, builder.block.ops)
    substitute(program.body, leaves | {old: leaves.get(new, new) for old, new in zip(op.results, results, strict=True)})
    return True


def _refuse_overlaps(op: Op, activity: Activity, outside: Aliases, leaves: dict[Value, Value]) -> None:
    """A write would reach a leaf, or what overlaps it, without reaching its shadow."""
    roots = [root for group in activity.roots.values() for root in group]
    written = {outside.of(root) for root in (*roots, *leaves) if activity.aliases.of(root) in activity.written}
    for leaf, other in product([x for x in leaves if isinstance(x.type, Array) and outside.of(x) in written], roots):
        classes = {activity.aliases.of(leaf), activity.aliases.of(other)}
        if other is leaf or outside.of(leaf) != outside.of(other) or classes.isdisjoint(activity.written):
            continue
        if other in leaves or other not in activity.inside:
            level_of(op).refuse_overlap(overlap(leaves[leaf], leaves.get(other, other)))
        elif len(classes) == 2 and other.made_by(get):
            level_of(op).refuse_overlap(TRUE)
