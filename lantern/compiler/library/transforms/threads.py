"""`prange`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from lantern.compiler.ir.nodes import FALSE, TRUE, Value, literal
from lantern.compiler.ir.types import INT, Array, Tensor, Type
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops import regions
from lantern.compiler.ops.memory import alloc, new, read, write
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.tasks import most_copies, share_of
from lantern.compiler.ops.views import part_at
from lantern.compiler.stage.branches import staged_region
from lantern.compiler.stage.calls import call, is_numeric
from lantern.compiler.stage.containers import Container, Slot, Summed, current_journal
from lantern.compiler.stage.iteration import Sequence, iterator, sequence_of
from lantern.compiler.stage.joins import rep_of
from lantern.compiler.stage.loops import staged_loop
from lantern.compiler.stage.nesting import Thunk, nested, nesting
from lantern.compiler.stage.positions import call_chain, refusal, refuse
from lantern.compiler.stage.protocols import binary, condition
from lantern.compiler.stage.representations import Representation, carried, scalar
from lantern.compiler.stage.scopes import Scope
from lantern.compiler.stage.target import current_target
from lantern.compiler.stage.values import Choice, NDArray, Poison, describe, is_number, number, python_type
from lantern.errors import CompileError, Location

# The number of tasks depends only on that of the iterations, so the order of a sum does not depend on the threads.
USUAL_TASKS, MOST_TASKS, ITERATIONS_PER_TASK = 32, 256, 8
_REMEDY = "write each iteration's result to `out[i]`, add up with `+=`, or use `range`"


def prange(*bounds: Any) -> Any:
    """Inside another parallel loop, the threads are already busy. On split rows, the workers share it out."""
    plain = call(range, *bounds)
    if nesting().parallel_loops or current_target().is_distributed:
        return plain
    return iterator(replace(sequence_of(plain), run_loop=_run_in_tasks))


def _run_in_tasks(source: Sequence, body: Callable[[Any], Any], stopped: Thunk) -> None:
    count = scalar(source.length())
    wanted = ew.minimum(ew.maximum(ew.floor_divide(count, ITERATIONS_PER_TASK), USUAL_TASKS), MOST_TASKS)
    tasks, mark, changed = ew.minimum(count, wanted), current_journal().mark(), list[Slot]()
    limit, zeros, ends = MOST_TASKS, dict[Slot, Any](), dict[Slot, Any]()
    problem = "is changed by a parallel loop, so its value depends on the order of the iterations"

    def step(start: Value, offset: Value) -> Value:
        body(source.item(number(ew.iteration(ew.add(start, offset)), int)))
        if condition(stopped()) is not FALSE:
            refuse("a parallel loop cannot be left early", _REMEDY)
        ends.update({slot: marker.partial.peek(slot.key) for slot, marker in markers.items()})
        return TRUE

    while True:
        with staged_region([Value(Tensor(INT), "task")]) as builder, nested(boundaries=1, parallel_loops=1):
            (task,) = builder.block.params
            markers = {
                slot: Summed(problem, _REMEDY, partial=Container({slot.key: zeros.get(slot, 0)})) for slot in changed
            }
            for slot, marker in markers.items():
                current_journal().write(slot, marker)
            start, length = share_of(task, tasks, count)
            staged_loop(length, TRUE, lambda offset, start=start: step(start, offset))  # type: ignore[misc]
        latest = current_journal().roll_back(mark)
        if latest.keys() <= set(changed):
            sums = {slot: marker.partial.load(slot.key) for slot, marker in markers.items() if latest[slot] is marker}
            if typed := {slot: python_type(ends[slot])(0) for slot in sums.keys() - zeros if _is_float(ends.get(slot))}:
                zeros |= typed  # no task is empty, so a sum that every iteration leaves a float needs no tag
                continue
            places = {slot: _places_for(partial, mark.time) for slot, partial in sums.items()}
            if (most := literal(most_copies(x for _, own in places.values() for x in own))) >= limit:
                break
            tasks, limit = ew.minimum(tasks, most), most
            continue
        changed = list(latest)
        for slot in changed:
            if not isinstance(slot.container, Scope):
                refuse(f"a parallel loop changes {describe(slot.container)} that its iterations share", _REMEDY)

    columns = {slot: _store_partial(partial, *places[slot], tasks, task, builder) for slot, partial in sums.items()}
    calls = call_chain()

    def dependent(where: Location) -> CompileError:
        problem = "the iterations of a parallel loop may depend on one another through an array, list or output"
        return CompileError(problem, _REMEDY, list(dict.fromkeys([*calls, where])))

    replayed = refusal("a parallel loop reads a list or record that later code changes", "keep that state in arrays")
    regions.parallel(tasks, builder.block, regions.ParallelAttrs(replayed, dependent))

    def add_partials(task: Value) -> Value:
        for slot, (rep, arrays) in columns.items():
            partial = rep.rebuild(
                iter([_entry(array, type, task) for array, type in zip(arrays, rep.types(), strict=True)])
            )
            slot.container[slot.key] = binary("+", slot.container[slot.key], partial)  # type: ignore[index]
        return TRUE

    if columns:
        staged_loop(tasks, TRUE, add_partials)
    for slot in changed:
        if slot not in sums:
            current_journal().write(slot, Poison(problem, _REMEDY))


def _is_float(x: Any) -> bool:
    return is_number(x) and issubclass(python_type(x), float | np.floating)


def _places_for(partial: Any, since: int) -> tuple[Representation, list[Value]]:
    for case in partial.alternatives.values() if isinstance(partial, Choice) else [partial]:
        if not (is_numeric(case) or (isinstance(case, NDArray) and None not in case.value.shape)):
            problem = (
                f"a parallel loop can add up numbers and arrays of a fixed size, but here it adds up {describe(case)}"
            )
            refuse(problem, "start from `np.zeros`, and add to that array with `+=`")
    rep = rep_of(partial, since)
    return rep, [Value(type) for type in rep.types()]


def _store_partial(
    partial: Any, rep: Representation, places: list[Value], tasks: Value, task: Value, inside: Any
) -> tuple[Representation, list[Value]]:
    arrays = [alloc(tasks, *shape_of(x), dtype=x.dtype, zeroed=False) for x in places]
    with inside:
        for array, value in zip(arrays, carried(rep, partial), strict=True):
            if isinstance(value.type, Array):
                write(part_at(array, [ew.iteration(task)]), read(value))
            else:
                write(array, value, ew.iteration(task))
    return rep, arrays


def _entry(array: Value, type: Type, task: Value) -> Value:
    return new(read(part_at(array, [task]))) if isinstance(type, Array) else read(array, task)
