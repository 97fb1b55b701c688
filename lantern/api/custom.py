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
    """A function with a forward-mode rule of its own, from which reverse mode and higher orders follow."""

    _rule: tuple[Function | None] = (None,)

    def defjvp(self, jvp: Function) -> Function:
        """`jvp(primals, tangents)` returns `(value, tangent)`, and must be linear in the tangents."""
        self._rule = (jvp,)
        return jvp


class custom_vjp(Customisable[P, R]):
    """A function with a reverse-mode rule of its own. Forward mode through it is refused."""

    _rule: tuple[Function | None, Function | None] = (None, None)

    def defvjp(self, fwd: Function, bwd: Function) -> None:
        """`fwd(*args)` returns `(value, residuals)`; `bwd(residuals, cotangent)` a tuple with an item an argument."""
        self._rule = (fwd, bwd)
