"""Keeps in a register the element that every iteration of an innermost loop reads, changes or adds to.

A C++ compiler cannot, since it does not know which arrays are apart.
"""

from __future__ import annotations

from collections import defaultdict

from lantern.compiler.analysis.dependence import Dependences, Loop
from lantern.compiler.ir.builder import Builder, append, located, region
from lantern.compiler.ir.nodes import Block, Effect, Op, Program, Value, blocks_of, constant, substitute, walk
from lantern.compiler.ir.types import Array
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import if_, is_element_loop, is_innermost, loop
from lantern.compiler.ops.host import check
from lantern.compiler.ops.memory import index_of, is_addition, read, uses_host_variable, write
from lantern.compiler.optimise.invariants import Preview

MOST_ELEMENTS = 12  # there are no registers for more
MOST_ACCESSES = 128  # in a loop that is looked into

Element = tuple[Value, ...]  # an array and an index


def hold_ahead_of_differentiating(program: Program) -> None:
    """What is read once is then saved once. Memory that nothing writes is simply read again."""
    hold_in_registers(program, only_written=True)


def hold_in_registers(program: Program, only_written: bool = False) -> None:
    dependences = Dependences(program)
    aliases, visible = dependences.aliases, dependences.aliases.visible()
    for block in list(blocks_of(program.body)):
        ops, block.ops = block.ops, []
        with Builder(block):
            for op in ops:
                is_candidate = is_innermost(op) and not is_element_loop(op) and not loop.attrs(op).is_fallback
                held = _fixed_elements(Loop(op), dependences, visible) if is_candidate else {}
                if only_written:
                    held = {place: own for place, own in held.items() if aliases.of(place[0]) in aliases.written}
                if held:
                    with located(op.location):
                        _hold(Loop(op), held)
                append(op)


def _takes_one_element(op: Op) -> bool:
    """Another iteration of an interleaved loop may change a host variable."""
    is_access = op.primitive in (read, write) and isinstance(op.operands[0].type, Array)
    return is_access and len(index_of(op)) == op.operands[0].rank and not uses_host_variable(op)


def _place(op: Op) -> Element:
    return op.operands[0], *index_of(op)


def _fixed_elements(analysed: Loop, dependences: Dependences, visible: set[object]) -> dict[Element, list[Op]]:
    (body,), groups, is_guarded = analysed.op.blocks, defaultdict(list), False
    for op in body.ops:
        if _takes_one_element(op) and analysed.varying.isdisjoint(place := _place(op)):
            if not is_guarded or place in groups or _is_always_inside(place, analysed, dependences):
                groups[place].append(op)
        is_guarded = is_guarded or any(inner.primitive.effect is Effect.ORDERED for inner in walk(Block([], [op])))
    talks = any(op.primitive.effect is Effect.ORDERED and op.primitive is not check for op in walk(body))
    if talks or not groups:
        return {}
    accesses = dependences.accesses_in(analysed)
    if len(accesses) > MOST_ACCESSES:
        return {}

    def is_alone(own: list[Op]) -> bool:
        (access,), writes = dependences.accesses(own[0]), any(op.primitive is write for op in own)
        if writes and is_guarded and access.memory in visible:
            return False  # after an error the caller would find it out of date
        only_adds = all(map(is_addition, own))
        if any(map(is_addition, own)) and own[0].operands[0].dtype.kind != "f":
            return False
        return all(
            op in own
            or (only_adds and is_addition(op))
            or dependences.distances(access, analysed, other, analysed).is_never
            for other, ops in accesses.items()
            if writes or other.writes
            for op in ops
        )

    return dict([(place, own) for place, own in groups.items() if is_alone(own)][:MOST_ELEMENTS])


def _is_always_inside(place: Element, analysed: Loop, dependences: Dependences) -> bool:
    """Whether it needs none of the loop's checks."""
    (array, *index), integers = place, dependences.integers
    forms = zip(map(integers.form, index), array.shape, strict=True)
    is_inside = all(size is not None and integers.least(i) >= 0 and integers.most(i) < size for i, size in forms)
    return is_inside and not (array.op and array.op.primitive.borrows) and all(map(Preview(analysed).is_safe, index))


def _hold(analysed: Loop, held: dict[Element, list[Op]]) -> None:
    """The operation becomes a branch around the loop, since an index may be wrong if no iteration runs."""
    op, (body,) = analysed.op, analysed.op.blocks
    limit, go, *initial = op.operands
    with region() as running:
        preview = Preview(analysed)
        places = {place: list(map(preview, place)) for place in held}
        sums = {place for place, own in held.items() if all(map(is_addition, own))}
        before = {place: constant(0, place[0].dtype) if place in sums else read(*places[place]) for place in held}
        changed = [place for place, own in held.items() if any(each.primitive is write for each in own)]
        params = {place: Value(before[place].type, place[0].name) for place in changed}
        after = _through_registers(body, {each for own in held.values() for each in own}, before | params)
        body.params += params.values()
        body.outputs += [after[place] for place in changed]
        results = loop(limit, go, [*initial, *(before[place] for place in changed)], body, loop.attrs(op))
        running.block.outputs = results[: len(op.results)]
        for place, last in zip(changed, results[len(op.results) :], strict=True):
            write(places[place][0], last, *places[place][1:], add=place in sums)
    op.primitive, op.operands, op.attrs = if_, [ew.bitwise_and(go, ew.greater(limit, 0))], None
    op.blocks = [running.block, Block(outputs=[constant(0), *initial])]


def _through_registers(body: Block, accesses: set[Op], values: dict[Element, Value]) -> dict[Element, Value]:
    """Takes the accesses out of the body, and gives what each element holds at its end."""
    ops, body.ops, loaded = body.ops, [], dict[Value, Value]()
    with Builder(body):
        for op in ops:
            if op not in accesses:
                append(op)
            elif op.primitive is read:
                loaded[op.result] = values[_place(op)]
            else:
                x = loaded.get(op.operands[1], op.operands[1])
                with located(op.location):
                    values[_place(op)] = ew.accumulate(values[_place(op)], x) if is_addition(op) else x
    substitute(body, loaded)
    return values
