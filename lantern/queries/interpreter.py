"""The loop of a query, as a push interpreter: each operator calls its consumer for each row.

It runs as it stands. The program is static and the rows are not, so compiling it leaves only the loops.
A row is a tuple that begins with the program's inputs and constants, and each step appends what it computes.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lantern._runtime import Kind, Layout
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.steps import Fetched
from lantern.model import Code
from lantern.queries.intrinsics import load, store

declare(package="lantern.queries", compiled=True)

Row = tuple[Any, ...]
Steps = tuple[tuple[Callable[..., Any], tuple[int, ...]], ...]  # functions, and the places of their operands


def extended(row: Row, steps: Steps) -> Row:
    values = list(row)
    for function, places in steps:
        values.append(function(*[values[place] for place in places]))
    return tuple(values)


@declare(extended, split="none")
def _extended(row: Row, steps: Steps) -> Row:
    """The same, without the cost of staging a list."""
    values = list(row)
    for function, places in steps:
        values.append(call(function, *[values[place] for place in places]))
    return tuple(values)


class Filter(NamedTuple):
    steps: Steps
    condition: int
    consumer: Any

    def push(self, row: Row) -> None:
        row = extended(row, self.steps)
        if row[self.condition]:
            self.consumer.push(row)


class FirstMatch(NamedTuple):
    """Follows a chain of a hash table. It appends the first candidate that passes the test, or -1."""

    steps: Steps
    first: int
    links: int
    test: Steps
    passes: int
    consumer: Any

    def push(self, row: Row) -> None:
        row = extended(row, self.steps)
        candidate = row[self.first]
        while candidate >= 0:
            if extended(row + (candidate,), self.test)[self.passes]:
                break
            candidate = load(row[self.links], candidate)
        self.consumer.push(row + (candidate,))


class EachMatch(NamedTuple):
    """The same for each candidate that passes. An outer join gives -1 if none does."""

    steps: Steps
    first: int
    links: int
    test: Steps
    passes: int
    is_outer: bool
    consumer: Any

    def push(self, row: Row) -> None:
        row = extended(row, self.steps)
        candidate, is_owed = row[self.first], self.is_outer
        while candidate >= 0 or is_owed:
            if candidate < 0 or extended(row + (candidate,), self.test)[self.passes]:
                is_owed = False
                self.consumer.push(row + (candidate,))
            if candidate >= 0:
                candidate = load(row[self.links], candidate)


class Sink(NamedTuple):
    """Its steps store the results."""

    steps: Steps

    def push(self, row: Row) -> None:
        extended(row, self.steps)


@dataclass(frozen=True, eq=False)
class Program(Code):
    """It holds nothing of the user's: literals are inputs, and columns have no names."""

    constants: Row
    operator: Any

    def contents(self) -> tuple[object, ...]:
        return self.constants, self.operator

    def outline(self) -> str:
        return re.sub(r" at 0x\w+", "", repr(self))

    def __eq__(self, other: object) -> bool:
        """The text of a constant tells 1 from 1.0, and 0.0 from -0.0."""
        return isinstance(other, Program) and (repr(self.constants), self.operator) == (
            repr(other.constants),
            other.operator,
        )

    def __hash__(self) -> int:
        return hash(self.operator)


@dataclass
class Inputs:
    items: Row


def run(program: Program, inputs: Inputs, start: int, stop: int, variables: Row = ()) -> None:
    """The first input lists the rows of the batch."""
    known, operator = _opened(program, inputs)
    for position in range(start, stop):
        operator.push(known + variables + (load(known[0], position),))


def _opened(program: Program, inputs: Inputs) -> tuple[Row, Any]:
    return inputs.items + program.constants, program.operator


@declare(_opened, split="none")
def _opened_while_staging(program: Program, inputs: Row) -> tuple[Row, Any]:
    return inputs + program.constants, program.operator


@declare(instances=Program)
def _import_program(fetched: Fetched) -> Program:
    current_inputs().expect(fetched, Layout(Kind.EQUAL, fetched.object))
    return fetched.object


@declare(instances=Inputs)
def _import_inputs(fetched: Fetched) -> Row:
    """No length is compiled in, so one binary serves every batch."""
    inputs = current_inputs()
    inputs.expect(fetched, Layout(Kind.INSTANCE, Inputs))
    items = inputs.attribute(fetched, "items")._replace(path=fetched.path)
    inputs.expect(items, Layout(Kind.SEQUENCE, tuple, index=len(items.object)))
    found = (inputs.item(items, n) for n in range(len(items.object)))
    return tuple(inputs.vector_of_any_length(x) if isinstance(x.object, np.ndarray) else inputs.bring(x) for x in found)


def store_if(condition: Any, array: np.ndarray, index: Any, x: Any) -> None:
    if condition:
        store(array, index, x)


def next_place(count: np.ndarray, capacity: Any) -> Any:
    """Past the capacity it only counts, and gives a spare place. The caller then starts again with more room."""
    place = load(count, 0)
    store(count, 0, place + 1)
    return np.minimum(place, capacity)


def group_of(found: Any, slot: Any, heads: np.ndarray, links: np.ndarray, count: np.ndarray, capacity: Any) -> Any:
    group = found
    if found < 0:
        group = next_place(count, capacity)
        if group < capacity:
            store(links, group, load(heads, slot))
            store(heads, slot, group)
    return group


def after(effect: None, x: Any) -> Any:
    return x
