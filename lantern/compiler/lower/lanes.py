"""Runs the user's innermost loops, and their backward twins, in vector lanes where their iterations are independent.

Two obstacles can be removed. Arrays that may be the same are tested for overlap at run time. Additions that meet in
different iterations, as in the adjoint of a stencil, are dealt out to several loops.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from functools import reduce

from lantern.compiler.analysis.dependence import Access, Dependences, Loop
from lantern.compiler.ir.builder import Builder, append, current, located, region
from lantern.compiler.ir.nodes import (
    TRUE,
    Block,
    Effect,
    Op,
    Program,
    Value,
    blocks_of,
    copy_block,
    literal,
    substitute,
    uses_in,
    walk,
)
from lantern.compiler.ir.types import has_count
from lantern.compiler.lower.versioning import choose_version
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import LoopAttrs, LoopKind, if_, is_counted, is_element_loop, loop
from lantern.compiler.ops.memory import is_addition, overlap, read, write
from lantern.compiler.ops.tables import get, put, table_type
from lantern.compiler.ops.tiny import TINY_AXIS
from lantern.compiler.optimise.invariants import Preview

MOST_ACCESSES, MOST_OVERLAP_TESTS, MOST_LOOPS = 64, 8, 4
WIDEST_STEP = 3  # elements from one lane to the next
_IN_LANES = LoopAttrs(LoopKind.OVER_ELEMENTS, in_lanes=True)


def use_lanes(program: Program) -> None:
    dependences, counts = Dependences(program), dict[Value, Value]()
    for block in list(blocks_of(program.body)):
        ops, block.ops = block.ops, []
        with Builder(block):
            for op in ops:
                if _is_candidate(op):
                    with located(op.location):
                        _vectorise(op, dependences, counts)
                else:
                    append(op)
    substitute(program.body, counts)


def _is_candidate(op: Op) -> bool:
    if op.primitive is not loop or is_element_loop(op) or loop.attrs(op).is_fallback or not is_counted(op):
        return False
    is_tiny = (literal(op.operands[0]) or TINY_AXIS + 1) <= TINY_AXIS
    return not is_tiny and all(map(_fits_a_lane, walk(op.blocks[0]))) and _carries_only_sums(op.blocks[0])


def why_scalar(op: Op, dependences: Dependences, name_of: Callable[[Value], str]) -> str:
    """For `explain`: the first of this pass's conditions that a loop does not meet."""
    (body,), analysed = op.blocks, Loop(op)

    def some(values: Iterable[Value], otherwise: str) -> str:
        return ", ".join(sorted({f"`{name}`" for name in map(name_of, values) if name})) or otherwise

    if not is_counted(op):
        return "its length is not known when it starts"
    misfits = [each for each in walk(body) if not _fits_a_lane(each)]
    if any(each.primitive.effect in (Effect.REGIONS, Effect.WRITES) for each in misfits):
        return "it holds array operations, calls or changes to lists"
    if not _carries_only_sums(body):
        return f"each iteration needs {some(body.params[1:], 'a value')} from the one before"
    accesses = _array_accesses(analysed, dependences)
    if not _Obstacles(analysed, accesses, dependences).can_be_removed():
        arrays = [access.base for pair in dependences.carried(analysed, accesses) for access in pair]
        return f"its iterations may meet in {some(arrays, 'an array')}"
    if functions := [each.primitive.name for each in misfits if isinstance(each.primitive, ew.Elementwise)]:
        return f"it calls the C library's `{functions[0]}`; on a whole array, that may run in vector lanes"
    if misfits:
        is_checked = misfits[0].primitive.effect is Effect.ORDERED
        return "it checks for an error at each iteration" if is_checked else "it makes arrays or reads lists"
    return "it mostly writes far apart" if _is_scattered(analysed, accesses) else "it is very short, or its body long"


def _array_accesses(analysed: Loop, dependences: Dependences) -> dict[Access, list[Op]]:
    return {x: ops for x, ops in dependences.accesses_in(analysed).items() if ops[0].primitive in (read, write)}


def _fits_a_lane(op: Op) -> bool:
    """The user's own `exp` and the like stay the C library's, so that a number is the same inside a loop and out."""
    if isinstance(op.primitive, ew.Elementwise):
        return op.primitive.cost < ew.COSTLY or op.primitive is ew.sqrt
    if op.primitive in (get, put):
        (item,) = op.operands[2:] + op.results
        return table_type(op.operands[0]).write_once and not has_count(item.type)
    if op.primitive is if_:
        return not any(has_count(x.type) for x in op.results)
    return op.primitive in (read, write) or (op.primitive.effect is Effect.NONE and not _owns_result(op))


def _owns_result(op: Op) -> bool:
    return has_count(op.result.type) and not op.primitive.borrows


def _carries_only_sums(body: Block) -> bool:
    """Of adjoints, since the user's sums keep their order."""
    uses = Counter(uses_in(body))

    def adds_to(param: Value, total: Value) -> bool:
        op = total.made_by(ew.accumulate)
        return uses[total] == 1 and (total is param or (op is not None and any(adds_to(param, x) for x in op.operands)))

    return all(map(adds_to, body.params[1:], body.outputs[1:]))


def _vectorise(op: Op, dependences: Dependences, counts: dict[Value, Value]) -> None:
    analysed = Loop(op)
    accesses = _array_accesses(analysed, dependences)
    obstacles = _Obstacles(analysed, accesses, dependences)
    if len(accesses) > MOST_ACCESSES or _is_scattered(analysed, accesses) or not obstacles.can_be_removed():
        append(op)
    elif not obstacles.to_test:
        counts[op.results[0]] = ew.maximum(op.operands[0], 0)
        _give_lanes(op, obstacles.turns)
        append(op)
    else:
        preview = Preview(analysed)
        overlaps = reduce(ew.bitwise_or, (overlap(preview(a), preview(b)) for a, b in obstacles.to_test))
        with region() as apart:
            twin = Op(loop, list(op.operands), op.attrs, [copy_block(op.blocks[0])])
            twins = dict(zip(walk(op.blocks[0]), walk(twin.blocks[0]), strict=True))
            _give_lanes(twin, [[twins[each] for each in turn] for turn in obstacles.turns])
            _, *sums = [twin.add_result(x.type, x.name) for x in op.results]
            append(twin)
            current().block.outputs = [ew.maximum(op.operands[0], 0), *sums]
        choose_version(ew.invert(overlaps), op, apart.block)


def _is_scattered(analysed: Loop, accesses: Collection[Access]) -> bool:
    """Whether lanes would mostly write far apart. The neighbouring elements of one iteration fill a vector better."""

    def step(access: Access) -> int:
        pairs = zip(access.position or (), access.base.layout.strides, strict=False)
        return abs(sum(index.factor(analysed.index) * (stride or 0) for index, stride in pairs))

    return 2 * sum(access.writes and step(access) > WIDEST_STEP for access in accesses) > len(accesses)


class _Obstacles:
    def __init__(self, analysed: Loop, accesses: dict[Access, list[Op]], dependences: Dependences) -> None:
        self.loop, self.accesses, self.dependences = analysed, accesses, dependences
        self.to_test: dict[tuple[Value, Value], None] = {}  # the pairs of arrays that must not overlap
        self.turns: list[list[Op]] = []  # additions that go ahead, in loops of their own

    def can_be_removed(self) -> bool:
        clashes: list[tuple[Access, Access]] = []
        for a, b in self.dependences.carried(self.loop, self.accesses):
            if not self.are_kept_apart(a, b):
                if a == b or not all(map(is_addition, self.accesses[a] + self.accesses[b])):
                    return False
                clashes.append((a, b))
        groups: list[list[Access]] = []
        for access in dict.fromkeys(x for pair in clashes for x in pair):
            rivals = {x for pair in clashes if access in pair for x in pair}
            fitting = filter(rivals.isdisjoint, groups)
            if (group := next(fitting, None)) is None:
                groups.append(group := [])
            group.append(access)
        self.turns = [[op for access in group for op in self.accesses[access]] for group in groups[1:]]
        may_go_ahead = not self.turns or self.may_go_ahead([x for group in groups[1:] for x in group])
        return may_go_ahead and len(groups) <= MOST_LOOPS and len(self.to_test) <= MOST_OVERLAP_TESTS

    def are_kept_apart(self, a: Access, b: Access) -> bool:
        """By a test, which this adds."""
        if a.base is b.base or not self.loop.varying.isdisjoint([a.base, b.base]):
            return False
        if (b.base, a.base) not in self.to_test:
            self.to_test[a.base, b.base] = None
        return True

    def may_go_ahead(self, moved: list[Access]) -> bool:
        """Nothing else may look at what they add to, and their terms must not come from what the loop has stored."""
        stored: list[Access] = []
        for op in walk(self.loop.op.blocks[0]):
            for access in self.dependences.accesses(op) if op.primitive in (read, write) else ():
                others = [] if is_addition(op) else moved if access.writes else moved + stored
                for other in others:
                    never = self.dependences.distances(access, self.loop, other, self.loop).is_never
                    if not never and not self.are_kept_apart(access, other):
                        return False
                stored += [access] * access.writes
        return True


def _give_lanes(op: Op, turns: list[list[Op]]) -> None:
    """Each turn goes ahead, in a copy of the loop that writes nothing else. What it then does not need is dead."""
    (body,), op.attrs = op.blocks, _IN_LANES
    _go_upwards(op)
    _hoist_views(op)
    for turn in turns:
        copy = copy_block(body)
        pairs = zip(walk(body), walk(copy), strict=True)
        _remove(copy, {twin for own, twin in pairs if own.primitive.effect is Effect.WRITES and own not in turn})
        loop(op.operands[0], TRUE, op.operands[2:], copy, _IN_LANES)
    _remove(body, {each for turn in turns for each in turn})


def _go_upwards(op: Op) -> None:
    """A backward loop counts down, and would have to reverse every vector."""
    (body,), index = op.blocks, op.blocks[0].params[0]
    users = [inner for inner in walk(body) if index in inner.operands]
    if users and all(inner.primitive is ew.subtract and inner.operands[1] is index for inner in users):
        last = ew.subtract(op.operands[0], 1)
        body.params[0] = Value(index.type, "i")
        with Builder(Block()) as opening:
            substitute(body, {index: ew.subtract(last, body.params[0])})
        body.ops[:0] = opening.block.ops


def _hoist_views(op: Op) -> None:
    """GCC would give each lane a copy of a view that is made in the loop, and then fail to vectorise it."""
    (body,), varying = op.blocks, Loop(op).varying
    if any(inner.primitive.borrows and inner.result not in varying for inner in body.ops):
        fixed = [inner for inner in body.ops if inner.results and varying.isdisjoint(inner.results)]
        current().block.ops += fixed
        _remove(body, set(fixed))


def _remove(body: Block, ops: set[Op]) -> None:
    for block in blocks_of(body):
        block.ops = [op for op in block.ops if op not in ops]
