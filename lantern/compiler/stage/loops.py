"""Staged loops: the body runs again and again, until the representations of all that it changes have settled."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable
from itertools import starmap
from typing import NoReturn

from lantern.compiler.ir.nodes import FALSE, TRUE, Op, Value, literal
from lantern.compiler.ir.types import INT, Tensor
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops import subroutines
from lantern.compiler.ops.control import loop
from lantern.compiler.stage.branches import changes_length, check_slots, flatten_all, rebuild_slots, staged_region
from lantern.compiler.stage.constants import Origin, origins
from lantern.compiler.stage.containers import Mark, Slot, current_journal
from lantern.compiler.stage.decisions import DecisionKey, Unroll, current_decisions, decide
from lantern.compiler.stage.joins import join, rep_of
from lantern.compiler.stage.local import AttemptLocal
from lantern.compiler.stage.loop_memory import LoopMemory, loop_memory
from lantern.compiler.stage.nesting import Unreachable, nesting
from lantern.compiler.stage.positions import current_site, refuse
from lantern.compiler.stage.representations import Fixed, Representation, scalar
from lantern.compiler.stage.values import Choice, describe, python_type

MOST_PASSES = 12
SHORT_LOOP = 8  # iterations: to build a list, unrolling so many of a small body is better than a list on the heap

repeats = AttemptLocal(Counter[Hashable])  # the weight of the calls that were staged in place, by callee and arguments
_kept_as_loops = AttemptLocal(set[DecisionKey])


def staged_loop(limit: Value, go: Value, body: Callable[[Value], Value], site: DecisionKey | None = None) -> None:
    """`body(index)` gives whether to go on. A loop with a `site` can be unrolled, if that turns out to be needed."""
    count = literal(limit)
    mark, outer = current_journal().mark(), loop_memory()
    memory = outer.of_inner_loop(current_site()) if outer else LoopMemory(mark.time)
    reps = memory.recall(mark.time)
    check_slots(reps)

    def note_origins(values: list[Value]) -> None:
        if site is not None:
            origins().update(dict.fromkeys(values, Origin(current_decisions().unrolled, site, count)))

    repeated, is_kept_for_size = repeats(), site in current_decisions().rolled
    for _ in range(MOST_PASSES):
        repeats.set(repeated.copy())  # only the last pass is kept
        params = [Value(Tensor(INT)), *(Value(type) for rep in reps.values() for type in rep.types())]
        note_origins(params)
        memory.visits.clear()
        with staged_region(params) as builder, loop_memory.replaced(memory):
            rebuild_slots(reps, iter(params[1:]))
            try:
                again = body(params[0])
            except Unreachable:
                wider, builder.block.outputs = reps, [FALSE, *params[1:]]
            else:
                wider = {slot: rep for slot, rep in widened(reps, mark).items() if not isinstance(rep, Fixed)}
                if wider == reps:
                    builder.block.outputs = [again, *flatten_all(list(reps.values()), [slot.peek() for slot in reps])]
        current_journal().roll_back(mark)
        if wider == reps:
            break
        if site is not None and count <= SHORT_LOOP and any(starmap(changes_length, wider.items())):
            if not (is_too_large_to_repeat(builder.block.ops, count) and current_decisions().take_shortcut()):
                _unroll_instead(site)
            is_kept_for_size = True
        check_slots(wider)
        unsettled, reps = [slot for slot in wider if wider[slot] != reps.get(slot)], wider
    else:
        refuse_unsettled(unsettled[0])
    if site is not None and is_kept_for_size and subroutines.holds(builder.block.ops, _may_outgrow_64_bits):
        _unroll_instead(site)
    memory.remember(reps)
    results = loop(limit, go, flatten_all(list(reps.values()), [slot.peek() for slot in reps]), builder.block)
    note_origins(results)
    rebuild_slots(reps, iter(results[1:]))


def _unroll_instead(site: DecisionKey) -> NoReturn:
    current_decisions().unrolled.add(site)
    raise Unroll(site)


def _may_outgrow_64_bits(op: Op) -> bool:
    """An unrolled loop computes with constants, which are Python's own integers. Counting never gets that far."""
    if op.primitive in (ew.add_overflows, ew.subtract_overflows):
        return all(literal(x) is None for x in op.operands)
    return op.primitive in (ew.multiply_overflows, ew.power_overflows, ew.left_shift)


def try_staged_loop(count: int, body: Callable[[Value], Value], site: DecisionKey) -> bool:
    """Returns false, and leaves no trace, if it has to be unrolled."""
    mark, repeated, decisions = current_journal().mark(), repeats(), current_decisions()
    try:
        staged_loop(scalar(count), TRUE, body, site)
    except Unroll as request:
        is_last, request.sites = request.sites == {site}, request.sites - {site}
        if not (is_last and decisions.take_shortcut()):
            raise
        current_journal().roll_back(mark)
        repeats.set(repeated)
        decisions.have_changed |= site in _kept_as_loops()  # its earlier runs are to be unrolled too
        return False
    _kept_as_loops().add(site)
    return True


def is_too_large_to_repeat(ops: list[Op], count: int) -> bool:
    allowed = subroutines.REPEATS_IN_LOOPS if nesting().regions else subroutines.REPEATS_OUTSIDE_LOOPS
    return (count - 1) * subroutines.weight_of(ops) > allowed


def widened(reps: dict[Slot, Representation], mark: Mark) -> dict[Slot, Representation]:
    """Representations that also cover what the slots written since the mark hold now."""
    return reps | {
        slot: join(reps.get(slot) or rep_of(old, mark.time), rep_of(slot.peek(), mark.time))
        for slot, old in current_journal().changes(mark).items()
    }


def refuse_unsettled(slot: Slot) -> NoReturn:
    held = slot.peek()
    if str in map(python_type, held.alternatives.values() if isinstance(held, Choice) else [held]):
        decide(current_decisions().on_heap, str)
    name = f"`{slot.key}`" if isinstance(slot.key, str) and slot.key.isidentifier() else describe(slot.container)
    refuse(
        f"{name} has a new structure each time round", "keep its type fixed; to collect values, append them to a list"
    )
