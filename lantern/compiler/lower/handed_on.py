"""Carries in a register the element that one iteration stores and the next reads, as in `x[i] = f(x[i - 1])`.

The way through memory would lengthen the chain from each iteration to the next.
"""

from __future__ import annotations

from lantern.compiler.analysis.dependence import Access, Dependences, Loop
from lantern.compiler.ir.builder import Builder, append, located, region
from lantern.compiler.ir.nodes import ZERO, Block, Effect, Op, Program, Value, blocks_of, constant, substitute, walk
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import if_, is_element_loop, is_innermost, loop
from lantern.compiler.ops.host import check
from lantern.compiler.ops.memory import is_addition, read, write
from lantern.compiler.optimise.invariants import Preview


def carry_stored_elements(program: Program) -> None:
    dependences = Dependences(program)
    for block in list(blocks_of(program.body)):
        ops, block.ops = block.ops, []
        with Builder(block):
            for op in ops:
                if is_innermost(op) and not is_element_loop(op) and not loop.attrs(op).is_fallback:
                    with located(op.location):
                        _carry(Loop(op), dependences)
                append(op)


def _carry(analysed: Loop, dependences: Dependences) -> None:
    op, (body,) = analysed.op, analysed.op.blocks
    pairs = [(load, store) for load in _unguarded_reads(body) if (store := _source_of(load, analysed, dependences))]
    if not pairs:
        return
    with region() as entering:  # the first index may be wrong if no iteration runs
        first = Preview(analysed, {analysed.index: ZERO})
        entering.block.outputs = [read(*map(first, load.operands)) for load, _ in pairs]
    nothing = Block(outputs=[constant(0, load.result.dtype) for load, _ in pairs])
    runs = ew.bitwise_and(op.operands[1], ew.greater(op.operands[0], 0))
    op.operands += if_(runs, entering.block, nothing, [load.result.type for load, _ in pairs])
    params = {load.result: Value(load.result.type, load.result.name) for load, _ in pairs}
    body.ops = [inner for inner in body.ops if not params.keys() & inner.results]
    body.params += params.values()
    body.outputs += [store.operands[1] for _, store in pairs]
    substitute(body, params)
    for param in params.values():
        op.add_result(param.type)


def _unguarded_reads(body: Block) -> list[Op]:
    """Those that no check comes before. There are none if Python is called, which might write anything."""
    ordered = [op for op in walk(body) if op.primitive.effect is Effect.ORDERED]
    if any(op.primitive is not check for op in ordered):
        return []
    stop = next((n for n, op in enumerate(body.ops) if op in ordered or op.blocks), len(body.ops))
    return [op for op in body.ops[:stop] if op.primitive is read]


def _source_of(load: Op, analysed: Loop, dependences: Dependences) -> Op | None:
    """The loop's only write to that memory, if it stores what the next iteration loads."""
    (body,), (wanted,) = analysed.op.blocks, dependences.accesses(load)
    stores = [op for op in walk(body) if not op.blocks and wanted.memory in dependences.aliases.writes(op)]
    if len(stores) != 1 or stores[0] not in body.ops or stores[0].primitive is not write or is_addition(stores[0]):
        return None
    (stored,) = dependences.accesses(stores[0])
    is_pure = all(_is_formula(x, analysed) for x in load.operands)
    return stores[0] if is_pure and _is_one_step_behind(wanted, stored, analysed) else None


def _is_formula(x: Value, analysed: Loop, depth: int = 8) -> bool:
    """Whether it follows from the index alone."""
    if x is analysed.index or x not in analysed.varying:
        return True
    is_pure = x.op is not None and x.op.primitive.effect is Effect.NONE and depth > 0
    return is_pure and x.op is not None and all(_is_formula(y, analysed, depth - 1) for y in x.op.operands)


def _is_one_step_behind(wanted: Access, stored: Access, analysed: Loop) -> bool:
    if wanted.base is not stored.base or wanted.base in analysed.varying or not (wanted.position and stored.position):
        return False
    index, pairs = analysed.index, list(zip(wanted.position, stored.position, strict=True))
    is_linear = not any(analysed.varying_part(x.without(index)).terms for x, _ in pairs)
    return is_linear and any(x.factor(index) for x, _ in pairs) and all(x + x.factor(index) == y for x, y in pairs)
