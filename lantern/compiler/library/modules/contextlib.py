"""`contextlib`'s `contextmanager`, `suppress` and `nullcontext`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lantern.compiler.ops import elementwise as ew
from lantern.compiler.stage.branches import branch
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.catching import catching
from lantern.compiler.stage.containers import Container
from lantern.compiler.stage.exceptions import WITH, exception_classes
from lantern.compiler.stage.generators import Consumer
from lantern.compiler.stage.iteration import Pushing, source_of
from lantern.compiler.stage.nesting import Thunk
from lantern.compiler.stage.outputs import refuse_unless, require_that
from lantern.compiler.stage.positions import call_stack, refuse
from lantern.compiler.stage.protocols import condition
from lantern.compiler.stage.raising import Classes
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import Composite, stands_for

Body = Callable[[Any], None]
# The function that `contextmanager` returns is compiled like any other, and makes an instance of this class.
_MANAGER = type(contextlib.contextmanager(lambda: iter(()))())


@dataclass(eq=False)
class GeneratorManager(Composite):
    generator: Any

    real_type = stands_for(_MANAGER)


@declare(_MANAGER, split="none")
def _manager(function: Any, arguments: tuple[Any, ...], keywords: Any) -> GeneratorManager:
    return GeneratorManager(call(function, *arguments, **keywords.contents()))


@declare(method=(GeneratorManager, WITH))
def _with_generator(manager: GeneratorManager, body: Body, suppressed: Thunk) -> None:
    """The body runs at the `yield`, inside the generator's own `try` statements, which is what Python imitates."""
    if not isinstance(source := source_of(manager.generator), Pushing):
        refuse("`contextmanager` needs a generator function", "give it one with a `yield`")
    state = Container({"has begun": False, "has ended": False})

    def run(entered: Any) -> None:
        problem = "the generator of a `contextmanager` yields twice"
        refuse_unless(ew.invert(condition(state.load("has begun"))), problem, "yield once")
        state.store("has begun", True)
        catching(lambda: body(entered), [], cleans_up=True)  # so that no generator is abandoned in it
        state.store("has ended", True)

    source.run(Consumer(run, (*call_stack(),), None))
    require_that(condition(state.load("has begun")), RuntimeError, "generator didn't yield")
    branch(condition(state.load("has ended")), lambda: None, suppressed)


@dataclass(eq=False)
class Suppress(Composite):
    classes: Classes
    entered: Any = None

    real_type = property(lambda self: contextlib.suppress if self.classes else contextlib.nullcontext)


declare(contextlib.suppress)(lambda *classes: Suppress(exception_classes(classes)))
declare(contextlib.nullcontext, split="none")(lambda enter_result=None: Suppress((), enter_result))


@declare(method=(Suppress, WITH))
def _with_suppress(manager: Suppress, body: Body, suppressed: Thunk) -> None:
    if manager.classes:
        catching(lambda: body(manager.entered), [(manager.classes, lambda _: suppressed())])
    else:
        body(manager.entered)
