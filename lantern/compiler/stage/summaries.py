"""Stages a call once for all the calls that are like it.

The body is staged into a subroutine, on parameters that take the place of whatever it is given or reads from older
lists, dicts, objects and variables. Its summary holds those reads, its writes and its result. A later call repeats the
reads; if it finds values with the same descriptions, it invokes the subroutine and repeats the writes.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

from lantern.compiler.ad.delimit import delimit_regions
from lantern.compiler.ir.builder import Builder, current
from lantern.compiler.ir.nodes import Block, Constant, Value, free_values, substitute, walk
from lantern.compiler.ir.types import Array
from lantern.compiler.ops.regions import moment
from lantern.compiler.ops.sizes import declare_size, dim
from lantern.compiler.ops.subroutines import Subroutine, invoke, weight_of
from lantern.compiler.optimise.exits import structure_exits
from lantern.compiler.stage.constants import Origin, first_arguments, origins, origins_of
from lantern.compiler.stage.containers import (
    Container,
    Dict,
    LibraryObject,
    List,
    Object,
    Slot,
    Unshareable,
    current_journal,
)
from lantern.compiler.stage.decisions import DecisionKey, current_decisions
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.loop_memory import loop_memory
from lantern.compiler.stage.nesting import Unreachable, derivative_counts, nesting
from lantern.compiler.stage.signatures import Signature, with_values
from lantern.compiler.stage.values import (
    UNBOUND,
    Choice,
    NDArray,
    Number,
    Opaque,
    Poison,
    Reference,
    Staged,
    map_staged,
    number,
)
from lantern.errors import CompileError, Trace

_CARRIERS = (Number, NDArray, Reference, Choice)
Part = tuple[int, Any]  # a value by its position, or with an axis its size along that


class Read(NamedTuple):
    container: Container | int  # by its position in the signature, unless it was reached directly
    key: Hashable
    description: Hashable


@dataclass(eq=False)
class Summary:
    subroutine: Subroutine
    reads: list[Read]
    inputs: list[Value]  # of the whole program, which it reached directly. They follow the other arguments
    outcome: tuple[Any, ...]  # in the body's own staged values: the result, then each container, key and value written
    positions: dict[Staged, int]  # of those that stand for what it was given
    since: int  # any other that is older is the same in every call
    result_sizes: dict[Part, Part]  # the sizes of results that equal a parameter or one of its sizes
    could_be_static: list[Part]  # of the results, if the call were staged in place
    custom_adjoints: int
    asks_about_memory: bool

    def fits(self, signature: Signature) -> bool:
        """Makes just the reads that staging the body would, up to the first that differs."""
        for container, key, description in self.reads:
            if isinstance(container, int):
                container = signature.staged[container]  # type: ignore[assignment]
            elif container in signature.positions:
                return False
            else:
                signature.reached_directly.add(container)
            if signature.describe(container.peek(key)) != description:  # type: ignore[union-attr]
                return False
        return not (self.asks_about_memory and _has_known_memory(signature))

    def apply(self, signature: Signature, site: DecisionKey, trace: Trace) -> Any:
        """If the caller needs more of a result than its type, it has the call at this site inlined."""
        body, arguments = self.subroutine.body, [*signature.values, *self.inputs]
        results = invoke(arguments, self.subroutine, trace)
        for (position, axis), (source, along) in self.result_sizes.items():
            size = arguments[source] if along is None else dim(arguments[source], axis=along)
            declare_size(results[position], axis, size)
        for position, axis in self.could_be_static:
            key = results[position] if axis is None else (results[position], axis)
            origins()[key] = Origin(current_decisions().on_heap, site, 1)
        derivative_counts().custom_adjoints += self.custom_adjoints
        current_inputs().memory.questions += self.asks_about_memory
        values = dict(zip([*body.outputs, *body.params], [*results, *arguments], strict=True))
        given = {x: signature.staged[position] for x, position in self.positions.items()}
        result, *writes = _copy(self.outcome, given, self.since, lambda x: values.get(x, x), site)
        for container, key, value in writes:
            container.store(key, value)
        return result


class Recording:
    """While it is the journal's, a slot of an older container is given parameters the first time that it is read."""

    def __init__(self, signature: Signature) -> None:
        self.journal, self.signature, self.caller = current_journal(), signature, current()
        self.outer, self.mark = self.journal.recording, self.journal.mark()
        self.builder, self.regions = Builder(Block()), nesting().regions
        self.reads: list[Read] = []
        self.originals: dict[Slot, Any] = {}
        self.twins: dict[Staged, Staged] = {}
        self.inner: dict[Value, Value] = {}  # for the caller's values
        self.optional: set[Staged] = set()  # what it has found among the alternatives of a choice

    def overwrite(self, slot: Slot) -> None:
        """What is overwritten on every path has not been read. The write is still replayed on the right container."""
        container, key = slot
        if (
            container.born < self.mark.time
            and container in self.signature.positions
            and nesting().regions == self.regions
        ):
            self.originals.setdefault(slot, container.slots.get(key, UNBOUND))

    def intercept(self, slot: Slot) -> None:
        container, key = slot
        if container.born > self.mark.time or slot in self.originals:
            return
        if self.outer:
            self.outer.intercept(slot)
        if container not in self.signature.positions:
            self.signature.reached_directly.add(container)
        found = container.slots.get(key, UNBOUND)
        with self.caller:
            description = self.signature.describe(found)
        self.originals[slot] = found  # only now: a read that cannot be described must fail each time that it is made
        self.reads.append(Read(self.signature.positions.get(container, container), key, description))
        if found is not UNBOUND:
            container.slots[key] = map_staged(found, self.optional_twin if container in self.optional else self.twin)

    def twin(self, x: Staged) -> Staged:
        if not isinstance(x, _CARRIERS):
            return x
        if x not in self.twins:
            self.twins[x] = with_values(x, self.parameter, self.optional_twin)
        return self.twins[x]

    def optional_twin(self, x: Staged) -> Staged:
        self.optional.add(x)
        return self.twin(x)

    def parameter(self, value: Value) -> Value:
        if value in self.inner:
            return self.inner[value]
        if value in self.signature.sizes:
            array, axis = self.signature.sizes[value]
            self.parameter(array)
            return self.inner[value]
        made = self.inner[value] = Value(value.type, value.name)
        first_arguments()[made] = value
        for axis, known in enumerate(value.shape if isinstance(value.type, Array) else ()):
            if known is None:
                with self.caller:
                    size = dim(value, axis=axis)
                with self.builder:
                    if self.signature.sizes.get(size) == (value, axis):
                        self.inner[size] = dim(made, axis=axis)
                        first_arguments()[self.inner[size]] = size
                    else:
                        declare_size(made, axis, self.parameter(size))
        return made

    def run(self, name: str, body: Callable[[Any], Any], given: Any, trace: Trace) -> Summary | None:
        """`given` has been described. Leaves the containers as they were. None means: stage it in place."""
        memory = current_inputs().memory
        custom_adjoints, questions = derivative_counts().custom_adjoints, memory.questions
        self.journal.recording = self
        try:
            with self.builder, loop_memory.replaced(None):
                result = body(map_staged(given, self.twin))
                writes = [(*slot, slot.peek()) for slot in self.journal.changes(self.mark)]
                counts = derivative_counts().custom_adjoints - custom_adjoints, memory.questions > questions
                return self.summarise(name, (result, *writes), trace, *counts)
        except (Unshareable, Unreachable, CompileError):
            return None
        finally:
            self.journal.roll_back(self.mark)
            self.journal.recording = self.outer
            for (container, key), original in self.originals.items():
                if original is not UNBOUND:
                    container.slots[key] = original

    def summarise(
        self, name: str, outcome: tuple[Any, ...], trace: Trace, custom_adjoints: int, asks_about_memory: bool
    ) -> Summary:
        body, signature = self.builder.block, self.signature
        body.params = list(map(self.parameter, signature.values))
        positions = {self.twins.get(x, x): position for x, position in signature.positions.items()}
        used: dict[Value, Value] = {}
        _copy(outcome, {x: x for x in positions}, self.mark.time, lambda x: used.setdefault(x, x), None)
        body.outputs = [x for x in used if not isinstance(x, Constant) and x not in body.params]
        parts = _run_time_parts(body.outputs)
        inputs = free_values(body)
        has_pullbacks = any(op.primitive is moment for op in walk(body))
        is_closed = set(inputs) <= set(current_inputs().body.params) and set(inputs).isdisjoint(body.outputs)
        if has_pullbacks or not is_closed or (asks_about_memory and _has_known_memory(signature)):
            raise Unshareable
        added = {x: Value(x.type, x.name) for x in inputs}
        substitute(body, added)
        body.params += added.values()
        outputs = list(body.outputs)
        structure_exits(body)
        delimit_regions(body)
        optional = frozenset(self.inner[x.value] for x in self.optional if isinstance(x, NDArray))
        subroutine = Subroutine(name, body, trace, weight_of(body.ops), optional)
        renamed = dict(zip(outputs, body.outputs, strict=True))
        outcome = _copy(outcome, {x: x for x in positions}, self.mark.time, lambda x: renamed.get(x, x), None)
        could_be_static = [key for key, value in parts.items() if origins_of([value]) is not None]
        return Summary(
            subroutine,
            self.reads,
            inputs,
            outcome,
            positions,
            self.mark.time,
            _sizes_from_parameters(parts, body.params),
            could_be_static,
            custom_adjoints,
            asks_about_memory,
        )


def _run_time_parts(results: list[Value]) -> dict[Part, Value]:
    found: dict[Part, Value] = {}
    for position, result in enumerate(results):
        if not isinstance(result.type, Array):
            found[position, None] = result
        else:
            found |= {(position, axis): dim(result, axis=axis) for axis, n in enumerate(result.shape) if n is None}
    return found


def _sizes_from_parameters(parts: dict[Part, Value], params: list[Value]) -> dict[Part, Part]:
    found: dict[Part, Part] = {}
    for (position, axis), size in parts.items():
        source, along = (op.operands[0], dim.attrs(op).axis) if (op := size.made_by(dim)) else (size, None)
        if axis is not None and source in params:
            found[position, axis] = params.index(source), along
    return found


def _has_known_memory(signature: Signature) -> bool:
    """Which arrays of a model overlap is known only of the model's own staged values."""
    return any(x in current_inputs().memory for x in signature.staged)


def _copy(x: Any, known: dict[Staged, Any], since: int, value_for: Callable[[Value], Value], site: DecisionKey) -> Any:
    """New staged values for those that a body made. New lists count as made at the site of the call."""

    def change(x: Staged) -> Any:
        if x in known:
            return known[x]
        if x.born < since or isinstance(x, Poison | Opaque):
            return x
        if not isinstance(x, (*_CARRIERS, List, Dict, Object, LibraryObject)) or (
            isinstance(x, Container) and x.mirrors
        ):
            raise Unshareable
        if isinstance(x, Number):
            known[x] = number(value_for(x.value), x.kind)
        elif isinstance(x, Container):
            known[x] = made = x.like({})  # before its contents, which may lead back to it
            made.slots = {key: map_staged(value, change) for key, value in x.slots.items()}
            made.frozen, made.sites = x.frozen, frozenset([site]) if isinstance(x, List) else x.sites
        else:
            known[x] = with_values(x, value_for, change)
        return known[x]

    return map_staged(x, change)
