"""`custom_jvp` and `custom_vjp`, as in JAX."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any, Generic, ParamSpec, TypeVar

from lantern.wrapper import Wrapper

Function = Callable[..., Any]
P = ParamSpec("P")
R = TypeVar("R")


class Customisable(Wrapper, Generic[P, R]):
    _rule: tuple[Function | None, ...]

    def __init__(self, fun: Callable[P, R], nondiff_argnums: Sequence[int] = ()) -> None:
        functools.update_wrapper(self, fun, updated=())
        self._function, self._nondiff_argnums = fun, tuple(sorted(nondiff_argnums))

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def fixed_parts(self) -> tuple[Any, ...]:
        return self._nondiff_argnums


class custom_jvp(Customisable[P, R]):
    """A decorator that gives a function a forward-mode rule of your own, which `defjvp` sets.

    Reverse mode and higher orders follow from that rule. As in JAX, the arguments at `nondiff_argnums` are not
    differentiated, and are passed to the rule first. The function must not write to its arguments.
    """

    _rule: tuple[Function | None] = (None,)

    def defjvp(self, jvp: Function) -> Function:
        """Set the rule, and return it, so that this can be a decorator.

        `jvp(primals, tangents)` takes two tuples and returns `(value, tangent)`. It must be linear in the tangents.
        """
        self._rule = (jvp,)
        return jvp


class custom_vjp(Customisable[P, R]):
    """A decorator that gives a function a reverse-mode rule of your own, which `defvjp` sets.

    `jvp` through it is refused, but `hvp` and `hessian` work. As in JAX, the arguments at `nondiff_argnums` are not
    differentiated, and are passed to `bwd` first. The function must not write to its arguments.
    """

    _rule: tuple[Function | None, Function | None] = (None, None)

    def defvjp(self, fwd: Function, bwd: Function) -> None:
        """Set the two halves of the rule.

        `fwd(*args)` returns `(value, residuals)`, where the residuals are whatever `bwd` needs.
        `bwd(residuals, cotangent)` returns a tuple with a gradient for each argument.
        """
        self._rule = (fwd, bwd)
