"""Variables: those of a call, those that a function captured in Python, and globals."""

from __future__ import annotations

import builtins
import sys
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from lantern import trees
from lantern._runtime import MISSING
from lantern.compiler.ir.builder import named
from lantern.compiler.ir.nodes import Constant, Value
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.memory import new
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.views import product
from lantern.compiler.rewrite.definitions import Definition
from lantern.compiler.stage.containers import Container, LibraryObject, Slot
from lantern.compiler.stage.local import AttemptLocal
from lantern.compiler.stage.outputs import require_that, throw
from lantern.compiler.stage.positions import here
from lantern.compiler.stage.relocation import relocate
from lantern.compiler.stage.representations import scalar
from lantern.compiler.stage.steps import current_steps
from lantern.compiler.stage.values import UNBOUND, Choice, NDArray, Number, Poison, Reference, Staged, usable
from lantern.errors import Location


class Environment(Staged):
    """Where a function finds the names that are not its own."""

    library: str | None = None  # the module, for Lantern's own functions

    def slot(self, name: str, is_global: bool) -> Slot:
        raise NotImplementedError


class Scope(Container, Environment):
    """The variables of one call. Rewritten code knows it as `v`."""

    def __init__(self, definition: Definition, parent: Environment, variables: dict[str, Any]) -> None:
        super().__init__(variables)
        self.definition, self.parent, self.library = definition, parent, parent.library
        for name, value in variables.items():
            _suggest_name(value, name)

    def slot(self, name: str, is_global: bool = False) -> Slot:
        if name in self.definition.local_names and not is_global:
            return Slot(self, name)
        return self.parent.slot(name, is_global or name in self.definition.global_names)

    def __getitem__(self, name: str) -> Any:
        slot = self.slot(name)
        if isinstance(value := slot.peek(), Poison):
            value = relocate(value.sites) or value
        value = usable(value, "the result" if name.startswith(".") else f"`{name}`")
        if slot.container is self:
            return bound(
                value,
                UnboundLocalError,
                "cannot access local variable {!r} where it is not associated with a value",
                name,
            )
        if value is UNBOUND and isinstance(slot.container, Namespace):
            if (found := current_steps().assume(getattr, builtins, name, MISSING)) is not MISSING:
                return found
        return bound(value, NameError, "name {!r} is not defined", name)

    def __setitem__(self, name: str, value: Any) -> None:
        if assignments.is_set and not self.library and name.isidentifier():
            _note_assignment(value, name)
        _suggest_name(value, name)
        container, key = self.slot(name)
        container.store(key, value)

    def __delitem__(self, name: str) -> None:
        self[name]
        self[name] = UNBOUND


class Assignment(NamedTuple):
    location: Location
    name: str
    dtype: np.dtype
    sizes: list[Value]
    sparse: tuple[str, Value] | None = None  # for a sparse matrix: its class, and the number of its entries


assignments = AttemptLocal[list[Assignment]]()  # set only for a program that is inspected


def _note_assignment(x: Any, name: str) -> None:
    """The user's name replaces the one that the library gave."""
    if isinstance(x, Number | NDArray) and not isinstance(x.value, Constant):
        assignments().append(Assignment(here(), name, x.value.dtype, shape_of(x.value)))
        for value in x.value, *(op.operands[0] for op in [x.value.made_by(new)] if op):
            if not isinstance(value, Constant) and value.op and all(value.name != each.name for each in assignments()):
                value.name = name
    elif isinstance(x, LibraryObject) and trees.pattern_names(x.cls):
        data, shape = x.peek("data"), x.peek("_shape")
        if isinstance(data, NDArray) and isinstance(shape, tuple):
            sparse = x.cls.__name__, product(shape_of(data.value))
            assignments().append(Assignment(here(), name, data.value.dtype, list(map(scalar, shape)), sparse))


def _suggest_name(x: Any, name: str) -> None:
    if isinstance(x, Number | NDArray | Reference):
        named(x.value, name)
    for case in x.alternatives.values() if isinstance(x, Choice) else ():
        _suggest_name(case, name)


def bound(x: Any, error: type[Exception], template: str, *arguments: Any) -> Any:
    """A value, once it has been checked that there is one."""
    if x is UNBOUND:
        throw(error, template, *arguments)
    if not isinstance(x, Choice) or all(case is not UNBOUND for case in x.alternatives.values()):
        return x
    rest = {tag: case for tag, case in x.alternatives.items() if case is not UNBOUND}
    (absent,) = x.alternatives.keys() - rest.keys()
    require_that(ew.invert(ew.equal(x.tag, absent)), error, template, *arguments)
    return Choice(x.tag, rest, born=x.born) if len(rest) > 1 else rest.popitem()[1]


class Namespace(Container):
    """A module's globals."""


class _Constants(Namespace):
    def __init__(self, captured: dict[str, Any], others: dict[str, Any]) -> None:
        super().__init__(captured, born=0)
        self.others = others

    def peek(self, key: Any) -> Any:
        return self.slots[key] if key in self.slots else self.others.get(key, UNBOUND)


class Library(Environment):
    """The globals of Lantern's own compiled functions, which never change and so need no guards."""

    def __init__(self, function: FunctionType) -> None:
        super().__init__(born=0)
        self.function = function
        self.library = self.module = function.__globals__["__name__"]
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        self.variables = _Constants({name: cell.cell_contents for name, cell in cells}, function.__globals__)

    def slot(self, name: str, is_global: bool) -> Slot:
        if not self.module.startswith("lantern.compiler."):  # a program may have patched a layer or an optimiser
            current_steps().assume(getattr, sys.modules[self.module], name, MISSING)
        return Slot(self.variables, name)
