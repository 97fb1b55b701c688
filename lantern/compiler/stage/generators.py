"""Generators push: the body of the loop that consumes one is staged at each `yield`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from lantern.compiler.rewrite.definitions import Definition
from lantern.compiler.stage.branches import dispatch
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.functions import Closure
from lantern.compiler.stage.iteration import Iterator, Pushing, iterator, made_by, push
from lantern.compiler.stage.positions import Frame, call_stack, refuse
from lantern.compiler.stage.protocols import truth
from lantern.compiler.stage.raising import Catcher, RunningGenerator, catchers, running_generator
from lantern.compiler.stage.scopes import Scope
from lantern.compiler.stage.values import Composite


@dataclass(eq=False)
class Consumer(Composite):
    """Runs among its own calls and `try` statements, and not the generator's. It gives whether to stop."""

    consume: Callable[[Any], Any]
    calls: tuple[Frame, ...]
    catchers: tuple[Catcher, ...] | None  # none for the body of a `with`, whose exceptions the generator does see
    generator: RunningGenerator | None = field(default_factory=running_generator)

    is_data = False

    def __call__(self, item: Any) -> Any:
        own = catchers() if self.catchers is None else self.catchers
        if any(each.cleans_up or each.clause_for(GeneratorExit) is not None for each in catchers()[len(own) :]):
            problem = "a generator yields inside `with`, or inside a `try` that would handle its closing"
            refuse(problem, "put that statement around the loop that consumes the generator")
        with call_stack.replaced(list(self.calls)), catchers.replaced(own), running_generator.replaced(self.generator):
            return truth(self.consume(item))


def generator(function: Closure, *arguments: Any) -> Iterator:
    """The function also takes a consumer, and gives whether that has stopped it."""
    return made_by(_maker_for(function.definition), function, *arguments)


@functools.cache
def _maker_for(definition: Definition) -> Callable[..., Iterator]:
    """One for each, so that a join does not mix up the arguments of different generators."""
    return functools.partial(_generator)


def _generator(function: Any, *arguments: Any) -> Iterator:
    def run(consume: Callable[[Any], Any]) -> Any:
        return dispatch(function, lambda closure: run_closure(closure, consume))

    def run_closure(function: Closure, consume: Callable[[Any], Any]) -> Any:
        # A generator that yields from itself has the same consumer at every depth, so it is ordinary recursion.
        consumer = consume if isinstance(consume, Consumer) else Consumer(consume, (*call_stack(),), catchers())
        with running_generator.replaced(RunningGenerator(len(catchers()), function.environment.library is not None)):
            return call(function, *arguments, consumer)

    return iterator(Pushing(run))


def start_generator(body: Definition, scope: Scope) -> Iterator:
    return generator(Closure(body, scope.parent, ()), *map(scope.peek, scope.definition.signature.parameters))


def yield_(consumer: Consumer, item: Any) -> Any:
    return _only(consumer)(item)


def yield_from(consumer: Consumer, iterable: Any) -> Any:
    return push(iterable, _only(consumer))


def _only(consumer: Any) -> Consumer:
    """Unless a recursive generator passes its items on as they are, each depth has a consumer of its own."""
    if not isinstance(consumer, Consumer):
        refuse("a generator consumes its own recursive call", "use `yield from`, or return a list in place of yielding")
    return consumer
