"""Closes a set over edges, and with that guesses at activity where the exact analysis cannot run yet."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable

from lantern.compiler.ir.nodes import Block, Constant, Effect, Value, walk
from lantern.compiler.ir.types import Array, Tensor
from lantern.compiler.ops.views import root_of


def close(reached: set[Hashable], edges: Iterable[tuple[Hashable, Hashable]]) -> None:
    targets = defaultdict(list)
    for source, target in edges:
        targets[source].append(target)
    pending = list(reached)
    while pending:
        for target in targets.pop(pending.pop(), []):
            reached.add(target)
            pending.append(target)


def seem_to_depend_on(seeds: list[Value], block: Block) -> set[Value]:
    """It knows no aliases but views, and takes each result to depend on every operand. So it only guides costs."""
    edges: list[tuple[Hashable, Hashable]] = []
    for op in walk(block) if seeds else ():
        sources = op.operands + [x for inner in op.blocks for x in inner.outputs]
        targets = op.results + [x for inner in op.blocks for x in inner.params]
        targets += op.operands[:1] if op.primitive.effect is Effect.WRITES else []
        edges += [(root_of(x), op) for x in sources]
        edges += [(op, root_of(x)) for x in targets if _may_vary(x)]
    reached: set[Hashable] = set(seeds)
    close(reached, edges)
    return {x for x in reached if isinstance(x, Value)}


def _may_vary(x: Value) -> bool:
    return not isinstance(x, Constant) and (not isinstance(x.type, Tensor | Array) or x.dtype.kind == "f")
