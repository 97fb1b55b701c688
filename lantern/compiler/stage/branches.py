"""Staged branches: both arms run from one state, and what they changed is merged."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

from lantern.compiler.ir.builder import Builder, append, current, named, region, resolved
from lantern.compiler.ir.nodes import FALSE, Block, Value, literal
from lantern.compiler.ir.types import is_scalar
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import if_
from lantern.compiler.ops.host import check
from lantern.compiler.stage.containers import List, Mark, Slot, current_journal
from lantern.compiler.stage.joins import join, merged, rep_of
from lantern.compiler.stage.late_refusals import in_arm, refuse_on_arrival
from lantern.compiler.stage.nesting import Speculation, Thunk, Unreachable, nested, speculation
from lantern.compiler.stage.relocation import relocate
from lantern.compiler.stage.representations import Fixed, Representation, TupleRep, carried
from lantern.compiler.stage.values import Choice, is_complex, usable
from lantern.errors import CompileError


class _Arm(NamedTuple):
    builder: Builder
    result: Any
    writes: dict[Slot, Any]
    ends: bool  # whether control comes out of it


@contextmanager
def staged_region(params: Sequence[Value] = ()) -> Iterator[Builder]:
    with nested(regions=1), region(params) as builder:
        yield builder


def branch(condition: Value, then: Thunk, otherwise: Thunk) -> Any:
    if (known := literal(resolved(condition))) is not None:
        return then() if known else otherwise()
    journal = current_journal()
    mark = journal.mark()
    arms = [_run_arm(then, condition, True, mark), _run_arm(otherwise, condition, False, mark)]
    if all(arm.ends for arm in arms):
        return _merge(condition, arms, mark)
    # What follows belongs to the arm that ends, so that arm needs no region and nothing needs merging.
    first, second = (Block() if arm.ends else arm.builder.block for arm in arms)
    if (
        len(dead_end := first.ops + second.ops) == 1
        and dead_end[0].primitive is check
        and dead_end[0].operands[0] is FALSE
        and any(arm.ends for arm in arms)
    ):
        dead_end[0].operands[0] = ew.invert(condition) if first.ops else condition
        append(dead_end[0])
    else:
        if_(condition, first, second)
    for arm in arms:
        if arm.ends:
            current().adopt(arm.builder)
            for slot, value in arm.writes.items():
                journal.write(slot, value)
            return arm.result
    raise Unreachable


def _run_arm(body: Thunk, condition: Value, truth: bool, mark: Mark) -> _Arm:
    with staged_region() as builder:
        ew.assume(condition, truth)
        try:
            result, ends = in_arm(body), True
        except Unreachable:
            result, ends = None, False
    return _Arm(builder, result, current_journal().roll_back(mark), ends)


def _merge(condition: Value, arms: Sequence[_Arm], mark: Mark) -> Any:
    slots = list(arms[0].writes | arms[1].writes)
    rows = [[arm.result, *(arm.writes.get(slot, slot.peek()) for slot in slots)] for arm in arms]
    reps = [join(rep_of(a, mark.time), rep_of(b, mark.time)) for a, b in zip(*rows, strict=True)]
    check_slots(changed := dict(zip(slots, reps[1:], strict=True)))
    if len(changed) < len(slots):
        return _merge(condition, [arm._replace(writes=_only(arm.writes, changed)) for arm in arms], mark)
    for arm, row in zip(arms, rows, strict=True):
        with arm.builder:
            arm.builder.block.outputs = flatten_all(reps, row)
    blocks, types = [arm.builder.block for arm in arms], [type for rep in reps for type in rep.types()]
    values = iter(_join_blocks(condition, blocks, types))
    result = reps[0].rebuild(values)
    rebuild_slots(changed, values)
    return usable(result)


def _only(writes: dict[Slot, Any], slots: Container[Slot]) -> dict[Slot, Any]:
    return {slot: value for slot, value in writes.items() if slot in slots}


def _join_blocks(condition: Value, blocks: Sequence[Block], types: Sequence[Any]) -> list[Value]:
    """Scalars that neither arm computes are selected, so that tests of flags and tags can be followed back."""
    inner = {result for block in blocks for op in block.ops for result in op.results}
    pairs = list(zip(*(block.outputs for block in blocks), strict=True))
    selected = {
        n: ew.select(condition, *pair) for n, pair in enumerate(pairs) if is_scalar(types[n]) and inner.isdisjoint(pair)
    }
    for block in blocks:
        block.outputs = [value for n, value in enumerate(block.outputs) if n not in selected]
    results = iter(if_(condition, blocks[0], blocks[1], [type for n, type in enumerate(types) if n not in selected]))
    return [selected.get(n) or next(results) for n in range(len(pairs))]


def changes_length(slot: Slot, rep: Representation) -> bool:
    return isinstance(slot.container, List) and not isinstance(rep, Fixed | TupleRep)


def check_slots(reps: dict[Slot, Representation]) -> None:
    """Lists that change their length leave the representations, for the heap."""
    for slot in [slot for slot, rep in reps.items() if changes_length(slot, rep)]:
        container = slot.container
        assert isinstance(container, List)
        if container.outside or not (successor := relocate(container.sites, container.items)):
            container.move_to_heap("changes its length at run time")
        container.successor = successor
        del reps[slot]


def flatten_all(reps: Sequence[Representation], values: Sequence[Any]) -> list[Value]:
    return [value for rep, x in zip(reps, values, strict=True) for value in carried(rep, x)]


def rebuild_slots(reps: dict[Slot, Representation], values: Iterator[Value]) -> None:
    for slot, rep in reps.items():
        own = [next(values) for _ in rep.types()]
        for value in own if isinstance(slot.key, str) else ():
            named(value, str(slot.key))
        current_journal().write(slot, rep.rebuild(iter(own)))


def dispatch(x: Any, operation: Callable[[Any], Any]) -> Any:
    """Apply an operation to whichever alternative a value is."""
    if not isinstance(x, Choice):
        return operation(x)

    def among(cases: list[tuple[int, Any]]) -> Any:
        (tag, case), rest = cases[0], cases[1:]
        run = partial(_on_alternative, x, case, operation, dispatch)
        return branch(ew.equal(x.tag, tag), run, lambda: among(rest)) if rest else run()

    return among(list(x.alternatives.items()))


def _on_alternative(x: Choice, case: Any, operation: Callable[[Any], Any], each: Callable[..., Any]) -> Any:
    """A refusal of an alternative that the program may well rule out waits until it has not.

    Eigenvalues are complex only for some data, and a field is None only in some objects of its class.
    """
    if not _is_exceptional(case) or all(map(_is_exceptional, x.alternatives.values())):
        return each(case, operation)
    try:
        return each(case, operation)
    except CompileError as error:
        refuse_on_arrival(error)
        raise


def _is_exceptional(x: Any) -> bool:
    return x is None or is_complex(x)


def speculate(x: Any, operation: Callable[[Any], Any]) -> Any:
    """Like `dispatch`, for an operation that only computes scalars and checks them.

    Every alternative is computed, so what they have in common, which is usually everything, is computed once.
    """
    if not isinstance(x, Choice):
        return operation(x)
    (outer, assumed), results = speculation(), {}
    if assumed.get(x.tag) in x.alternatives:
        return speculate(x.alternatives[assumed[x.tag]], operation)
    for tag, case in x.alternatives.items():
        if literal(chosen := resolved(ew.equal(x.tag, tag))) is not False:
            inner = Speculation(ew.bitwise_and(outer, chosen), {**assumed, x.tag: tag})
            with speculation.replaced(inner), suppress(Unreachable):
                results[tag] = _on_alternative(x, case, operation, speculate)
    if not results:
        raise Unreachable
    return merged(Choice(x.tag, results))


def over_choices(operation: Callable[..., Any], arguments: Sequence[Any], each: Callable[..., Any] = dispatch) -> Any:
    """Call an operation with no choice among its arguments."""
    for position, argument in enumerate(arguments):
        if isinstance(argument, Choice):
            before, after = arguments[:position], arguments[position + 1 :]
            return each(argument, lambda case, a=before, b=after: over_choices(operation, [*a, case, *b], each))
    return operation(*arguments)
