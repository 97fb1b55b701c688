"""Generators push: the body of the loop that consumes one is staged at each `yield`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lantern.compiler.rewrite.definitions import Definition
from lantern.compiler.stage.branches import dispatch
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.containers import Container
from lantern.compiler.stage.functions import Closure
from lantern.compiler.stage.iteration import Iterator, Pushing, for_, iterator, source_of
from lantern.compiler.stage.positions import Frame, call_stack, refuse
from lantern.compiler.stage.protocols import truth
from lantern.compiler.stage.raising import Catcher, catchers
from lantern.compiler.stage.scopes import Scope
from lantern.compiler.stage.values import Composite


@dataclass(eq=False)
class Consumer(Composite):
    """Runs among its own calls and `try` statements, and not the generator's. It gives whether to stop."""

    consume: Callable[[Any], Any]
    calls: tuple[Frame, ...]
    catchers: tuple[Catcher, ...] | None  # none for the body of a `with`, whose exceptions the generator does see

    is_data = False

    def __call__(self, item: Any) -> Any:
        own = catchers() if self.catchers is None else self.catchers
        if any(each.cleans_up for each in catchers()[len(own) :]):
            problem = "a generator yields inside `with`, or inside `try` with `finally`"
            refuse(problem, "put that statement around the loop that consumes the generator")
        with call_stack.replaced(list(self.calls)), catchers.replaced(own):
            return truth(self.consume(item))


def generator(function: Any, *arguments: Any) -> Iterator:
    """The function also takes a consumer, and gives whether that has stopped it."""

    def run(consume: Callable[[Any], Any]) -> Any:
        # A generator that yields from itself has the same consumer at every depth, so it is ordinary recursion.
        is_handed_on = isinstance(consume, Consumer)
        return call(function, *arguments, consume if is_handed_on else Consumer(consume, (*call_stack(),), catchers()))

    return iterator(Pushing(run))


def start_generator(body: Definition, scope: Scope) -> Iterator:
    return generator(Closure(body, scope.parent, ()), *map(scope.peek, scope.definition.signature.parameters))


def yield_(consumer: Consumer, item: Any) -> Any:
    return consumer(item)


def yield_from(consumer: Consumer, iterable: Any) -> Any:
    def on(iterable: Any) -> Any:
        if isinstance(source := source_of(iterable), Pushing):
            return source.run(consumer)
        stopped = Container({"stopped": False})
        for_(source, lambda item: stopped.store("stopped", consumer(item)), lambda: stopped.load("stopped"))
        return stopped.load("stopped")

    return dispatch(iterable, on)
