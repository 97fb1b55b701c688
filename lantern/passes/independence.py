"""Makes sure that the iterations of a parallel loop cannot meet in memory."""

from __future__ import annotations

from collections import defaultdict

from lantern.analysis.aliases import Aliases, Memory
from lantern.ir.builder import Effect
from lantern.ir.nodes import Block, Op, Program, Value, free_values, literal, walk
from lantern.ir.types import Array, Table
from lantern.ops import elementwise as ew
from lantern.ops.host import send
from lantern.ops.regions import parallel
from lantern.ops.views import view, window_of


def refuse_dependent_iterations(program: Program) -> None:
    """Shared memory may be written only if every access to it fixes one axis at the iteration's own index."""
    loops = [op for op in walk(program.body) if op.primitive is parallel]
    if not loops:
        return
    aliases = Aliases(program)
    for op in loops:
        (body,) = op.blocks
        contested = aliases.behind(free_values(body)) & aliases.written_in(body)
        places: dict[Memory, list[set[tuple[Value, int, Value]]]] = defaultdict(list)
        for inner in walk(body):
            if inner.primitive is send and not inner.attrs["message"].is_pure:
                raise op.attrs["dependent"](inner.location)
            is_access = inner.primitive.effect in (Effect.READS, Effect.WRITES)
            if is_access and isinstance(inner.operands[0].type, Array | Table):
                if (memory := aliases.touched_by(inner)) in contested:
                    places[memory].append(_own_places(inner, body))
                    if not set.intersection(*places[memory]):
                        raise op.attrs["dependent"](inner.location)


def _own_places(access: Op, body: Block) -> set[tuple[Value, int, Value]]:
    """Each array from outside, axis and index that keeps this access apart from those of other iterations."""
    array = access.operands[0]
    if isinstance(array.type, Table):
        return set()
    index = access.operands[2 if access.primitive.effect is Effect.WRITES else 1 :]
    fixed = dict(enumerate(index))
    if (made := array.made_by(view)) and any(made is op for op in walk(body)):
        window, array = window_of(made), made.operands[0]
        fixed = {n: start for n, start in enumerate(window.starts) if all(walk.along != n for walk in window.walks)}
        # A view that keeps whole axes passes an element's index on to its base.
        plain = [walk for walk in window.walks if literal(walk.step) == 1 and literal(window.starts[walk.along]) == 0]
        fixed |= {walk.along: index[walk.axis] for walk in plain if index}
    if array not in free_values(body):
        return set()
    return {(array, axis, position) for axis, position in fixed.items() if _differs_each_iteration(position)}


def _differs_each_iteration(index: Value) -> bool:
    """Such an index is never negative either, so counting from the end does not come into it."""
    if op := index.made_by(ew.select):
        test = op.operands[0].made_by(ew.less)
        wraps = test is not None and test.operands[0] is op.operands[2] and literal(test.operands[1]) == 0
        return wraps and _differs_each_iteration(op.operands[2])
    if op := index.made_by(ew.add, ew.multiply):
        least = int(op.primitive is ew.multiply)
        pairs = op.operands, op.operands[::-1]
        return any(literal(b) is not None and literal(b) >= least and _differs_each_iteration(a) for a, b in pairs)
    return index.made_by(ew.iteration) is not None
