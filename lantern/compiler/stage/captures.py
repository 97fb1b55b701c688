"""The functions that Python made, and the globals and closure cells that they read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from types import FunctionType
from typing import Any

from lantern._runtime import Kind, Layout
from lantern.compiler.boundary import actions
from lantern.compiler.boundary.libraries import is_foreign
from lantern.compiler.boundary.paths import GLOBALS
from lantern.compiler.stage.containers import Container, Slot, current_journal
from lantern.compiler.stage.functions import Closure, defaults_of, definition_of
from lantern.compiler.stage.outputs import tied_to
from lantern.compiler.stage.scopes import Environment, Namespace
from lantern.compiler.stage.steps import Fetched, current_steps
from lantern.compiler.stage.values import Composite, stands_for

Bring = Callable[[Fetched], Any]  # gives the staged value for an outside object
_DEFAULTS = "__defaults__", "__kwdefaults__"


def namespace(bring: Bring, fetched: Fetched) -> Namespace:
    steps = current_steps()

    def make(fetched: Fetched) -> Namespace:
        steps.expect(fetched, Layout(Kind.CONSTANT, fetched.object))
        module = fetched._replace(path=(GLOBALS, fetched.object.get("__name__")))
        return Namespace(
            outside=tied_to(fetched, lambda name: bring(steps.entry(module, name)), actions.update_global),
            born=0,
        )

    return steps.once(fetched, make)


class Captured(Environment):
    """The closure cells and globals of a function that Python made."""

    def __init__(self, bring: Bring, fetched: Fetched) -> None:
        super().__init__(born=0)
        self.bring, self.fetched = bring, fetched
        self.containers: dict[str | None, Container] = {}

    def slot(self, name: str, is_global: bool) -> Slot:
        steps, names = current_steps(), self.fetched.object.__code__.co_freevars
        if is_global or name not in names:
            return Slot(
                self.container(None, lambda: namespace(self.bring, steps.attribute(self.fetched, "__globals__"))), name
            )

        def make(cell: Fetched) -> Container:
            steps.expect(cell, Layout(Kind.INSTANCE, type(cell.object)))
            outside = tied_to(cell, lambda key: self.bring(steps.attribute(cell, "cell_contents")), actions.update_cell)
            return Container(outside=outside, born=0)

        def cell() -> Container:
            return steps.once(steps.item(steps.attribute(self.fetched, "__closure__"), names.index(name), name), make)

        return Slot(self.container(name, cell), name)

    def container(self, key: str | None, make: Callable[[], Container]) -> Container:
        if key not in self.containers:
            self.containers[key] = make()
        return self.containers[key]


@dataclass(eq=False)
class Imported(Composite):
    """A function that Python made. Any other with the same code will do, so a new lambda compiles nothing."""

    environment: Captured

    python_type = stands_for(FunctionType)

    @property
    def register(self) -> int:
        return self.environment.fetched.register

    @cached_property
    def closure(self) -> Closure:
        fetched, steps = self.environment.fetched, current_steps()
        definition = definition_of(fetched.object)
        if any(each.default is not each.empty for each in definition.signature.parameters.values()):
            with current_journal().unrecorded():
                positional, keyword = (self.environment.bring(steps.attribute(fetched, x)) for x in _DEFAULTS)
                defaults = defaults_of(definition, positional, keyword and keyword.contents())
            return Closure(definition, self.environment, defaults)
        return Closure(definition, self.environment, ())


def import_function(bring: Bring, fetched: Fetched) -> Any:
    steps, function = current_steps(), fetched.object
    if is_foreign(function) or (function.__module__ or "").startswith("lantern."):
        steps.expect(fetched, Layout(Kind.CONSTANT, function))
        return function
    steps.expect(fetched, Layout(Kind.INSTANCE, FunctionType))
    steps.expect(steps.attribute(fetched, "__code__"), Layout(Kind.CONSTANT, function.__code__))
    return Imported(Captured(bring, fetched))
