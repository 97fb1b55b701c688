"""The statements `raise`, `try` and `with`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from types import TracebackType
from typing import Any

from lantern.compiler.boundary import actions
from lantern.compiler.ir.nodes import FALSE
from lantern.compiler.stage import rules
from lantern.compiler.stage.branches import branch, dispatch, speculate
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.catching import Handler, catching
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.nesting import Thunk
from lantern.compiler.stage.objects import special_method
from lantern.compiler.stage.outputs import raise_unless, require, throw
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.protocols import condition
from lantern.compiler.stage.raising import Classes, Raised
from lantern.compiler.stage.values import Composite, describe, python_type, stands_for

WITH = "with"  # the method of a library's manager that stages the whole statement. It takes the arguments of `with_`
_END_THE_CALL = KeyboardInterrupt, MemoryError, RecursionError


def raise_(x: Any, *cause: Any) -> None:
    def on(error: Any) -> None:
        error = call(error) if isinstance(error, type) else error
        if not issubclass(python_type(error), BaseException):
            throw(TypeError, "exceptions must derive from BaseException")
        if isinstance(error, Raised) and not cause:
            raise_unless(FALSE, error)
        require(FALSE, actions.with_cause if cause else actions.itself, error, *cause, kind=python_type(error))

    dispatch(x, on)


def exception_classes(named: Any) -> Classes:
    found = static(named if isinstance(named, tuple) else (named,), "the class of an exception that is caught")
    for cls in found:
        if not (isinstance(cls, type) and issubclass(cls, BaseException)):
            refuse(f"{describe(cls)} is not a class of exceptions", "name classes that derive from `BaseException`")
        if cls in _END_THE_CALL:
            refuse(f"compiled code cannot catch a `{cls.__name__}`", "catch it outside the compiled function")
    return found


def try_(body: Thunk, otherwise: Thunk, *clauses: tuple[Any, Handler]) -> None:
    catching(body, [(exception_classes(named), handler) for named, handler in clauses], lambda _: otherwise())


def finally_(body: Thunk, final: Thunk) -> None:
    def on_error(error: Any) -> None:
        final()
        raise_(error)

    catching(body, [((BaseException,), on_error)], lambda _: final(), cleans_up=True)


@dataclass(eq=False)
class _Traceback(Composite):
    python_type = stands_for(TracebackType)


def with_(manager: Any, body: Callable[[Any], None], suppressed: Thunk) -> None:
    """`body` is given what `as` binds. `suppressed` runs if the manager swallows an exception."""

    def on(manager: Any) -> None:
        if whole := rules.method_of(python_type(manager), WITH):
            return whole(manager, body, suppressed)
        enter, leave = special_method(manager, "__enter__"), special_method(manager, "__exit__")
        if enter is None and hasattr(python_type(manager), "__enter__"):
            problem = f"`with` on {describe(manager)} is not supported in compiled code"
            refuse(problem, "put the `with` statement around the call of the compiled function")
        if enter is None or leave is None:
            throw(TypeError, "{!r} object does not support the context manager protocol", python_type(manager).__name__)
        entered = call(enter)

        def on_error(error: Any) -> None:
            swallows = call(leave, speculate(error, python_type), error, _Traceback())
            branch(condition(swallows), suppressed, lambda: raise_(error))

        def on_success(_: None) -> None:
            call(leave, None, None, None)

        catching(lambda: body(entered), [((BaseException,), on_error)], on_success, cleans_up=True)

    dispatch(manager, on)
