"""What a compiled function is, and what it keeps about its versions."""

from __future__ import annotations

import functools
import sys
import traceback
import warnings
from collections.abc import Callable
from types import MethodType
from typing import TYPE_CHECKING, Any, NamedTuple

from lantern._runtime import Dispatcher
from lantern.wrapper import Wrapper

if TYPE_CHECKING:
    from lantern.api.history import History

Argnums = int | tuple[int, ...]
VERSIONS_WORTH_A_WARNING = 10


class CacheInfo(NamedTuple):
    compiles: int  # versions built or loaded from the disk cache, gradients included
    reasons: tuple[str, ...]  # for each of those after the first, what had changed


class Derivative(NamedTuple):
    argnums: Argnums
    has_aux: bool
    with_value: bool


class Versioned(Wrapper):
    """`function`, or with a `derivative` its gradient."""

    # Every call reads these, and Python finds a slot faster than an entry of a `__dict__` that has been looked at.
    __slots__ = ("_dispatcher", "_is_disabled")
    _checks_nans = False

    def __init__(
        self,
        function: Callable[..., Any],
        derivative: Derivative | None = None,
        static_argnums: tuple[int, ...] = (),
        backend: str | None = None,
        *,
        named_after: Callable[..., Any] | None = None,
        differentiated: tuple[int, ...] = (),
    ) -> None:
        if not callable(function):
            raise TypeError(f"expected a function, not {type(function).__name__}")
        functools.update_wrapper(self, named_after or function, updated=())
        self._differentiated = differentiated  # arguments whose gradient a function with no `derivative` takes
        inner = function if isinstance(function, Versioned) else None
        self._function, self._derivative, self._inner = function, derivative, inner
        self._static_argnums: tuple[int, ...] = static_argnums or (inner._static_argnums if inner else ())
        self._backend: str | None = backend or (inner._backend if inner else None)
        self._dispatcher = Dispatcher()
        self._reasons: list[str] = []  # one for each version, of this function or of a gradient

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def _count_compile(self, reason: str) -> None:
        if self._checks_nans:
            return
        self._reasons.append(reason)
        if self._inner:
            self._inner._count_compile(reason)
        # The library's own functions serve every model of a process, so many versions of them are no mistake.
        elif len(self._reasons) == VERSIONS_WORTH_A_WARNING and not str(self.__module__).startswith("lantern."):
            reasons = "".join(f"\n  {each}" for each in self.cache_info().reasons)
            message = f"{self._description} has been compiled {len(self._reasons)} times, since{reasons}"
            warnings.warn(message, RuntimeWarning, stacklevel=_depth_of_user_code())

    def cache_info(self) -> CacheInfo:
        """How often this function has been compiled, and why, as a named tuple `(compiles, reasons)`.

        `compiles` counts the versions of it and of its gradients that this process has built or loaded from the disk
        cache. `reasons` says what had changed, for each version after the first.
        """
        return CacheInfo(len(self._reasons), tuple(self._reasons[1:]))

    @property
    def _description(self) -> str:
        name = f"`{self.__name__}`" if hasattr(self, "__name__") else "a function"
        return f"the gradient of {name}" if self._derivative else name

    @functools.cached_property
    def _history(self) -> History:
        from lantern.api.history import History

        return History()

    @property
    def _may_retry(self) -> bool:
        """Whether its next version may multiply optimistically."""
        return not (self._history.has_met_nan or self._checks_nans)

    @property
    def _undecorated(self) -> Any:
        return self._inner._undecorated if self._inner else self._function

    @property
    def _parameters(self) -> tuple[str, ...]:
        """The names of the positional ones."""
        code = getattr(plain := self._undecorated, "__code__", None)
        return code.co_varnames[isinstance(plain, MethodType) : code.co_argcount] if code else ()

    def fixed_parts(self) -> tuple[Any, ...]:
        return self._function, self._derivative, self._static_argnums, self._differentiated


def _depth_of_user_code() -> int:
    """As a `stacklevel` for the caller."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe(1)))
    return next((depth for depth, name in enumerate(modules, 1) if not name.startswith("lantern.")), 1)
