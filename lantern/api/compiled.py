"""A function that compiles itself for the arguments that it is called with."""

from __future__ import annotations

import functools
import sys
import traceback
import warnings
from collections.abc import Callable
from types import MethodType
from typing import TYPE_CHECKING, Any, NamedTuple

from lantern import settings
from lantern._runtime import Dispatcher, Miss
from lantern.errors import CompileError, hide_compiler_frames
from lantern.wrapper import Wrapper

if TYPE_CHECKING:
    from lantern.api.history import History
    from lantern.compiler.boundary.plans import Recall
    from lantern.compiler.stage.steps import Fetched

Argnums = int | tuple[int, ...]
VERSIONS_WORTH_A_WARNING = 10


class CacheInfo(NamedTuple):
    compiles: int  # versions built or loaded from the disk cache, gradients included
    reasons: tuple[str, ...]  # for each of those after the first, what had changed


class Derivative(NamedTuple):
    argnums: Argnums
    has_aux: bool
    with_value: bool


class Compiled(Wrapper):
    """`function`, or with a `derivative` its gradient. The compiler is imported only when it is first needed."""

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
        inner = function if isinstance(function, Compiled) else None
        self._function, self._derivative, self._inner = function, derivative, inner
        self._static_argnums: tuple[int, ...] = static_argnums or (inner._static_argnums if inner else ())
        self._backend: str | None = backend or (inner._backend if inner else None)
        self._dispatcher = Dispatcher()
        self._reasons: list[str] = []  # one for each version, of this function or of a gradient
        self._is_disabled = type(self) is not Compiled and settings.disabled()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._is_disabled:
            return self._function(*args, **kwargs)
        result = self._dispatcher.call((args, kwargs))
        if type(result) is not Miss:
            return result
        try:
            return self._compile_and_retry(self._dispatcher.call, (args, kwargs))
        except CompileError as error:
            hide_compiler_frames(error)
            raise

    def _inputs(self, *args: Any) -> Any:
        """All the objects that such a call would read, as `Dispatcher.inspect` gives them."""
        found = self._dispatcher.inspect((args, {}))
        return found if type(found) is not Miss else self._compile_and_retry(self._dispatcher.inspect, (args, {}))

    def _call_recalling(self, recall: Recall, *args: Any) -> Any:
        """A call that reads what `recall` makes of its arguments and globals."""
        attempt = functools.partial(self._dispatcher.call_recalling, recall)
        try:
            result = attempt((args, {}))
            return result if type(result) is not Miss else self._compile_and_retry(attempt, (args, {}), recall)
        except CompileError as error:
            hide_compiler_frames(error)
            raise

    def _compile_and_retry(
        self, attempt: Callable[[Any], Any], given: tuple[Any, Any], recall: Recall | None = None
    ) -> Any:
        from lantern.api import dispatch

        for _ in range(dispatch.MOST_COMPILES_A_CALL):
            dispatch.add_version(self, given, recall)
            if type(result := attempt(given)) is not Miss:
                return result
        raise RuntimeError(f"the arguments or globals of {self!r} keep changing while it is being compiled")

    def _count_compile(self, reason: str) -> None:
        self._reasons.append(reason)
        if self._inner:
            self._inner._count_compile(reason)
        # The library's own functions serve every model of a process, so many versions of them are no mistake.
        elif len(self._reasons) == VERSIONS_WORTH_A_WARNING and not str(self.__module__).startswith("lantern."):
            reasons = "".join(f"\n  {each}" for each in self.cache_info().reasons)
            message = f"{self._description} has been compiled {len(self._reasons)} times, since{reasons}"
            warnings.warn(message, RuntimeWarning, stacklevel=_depth_of_user_code())

    def cache_info(self) -> CacheInfo:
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
    def _undecorated(self) -> Any:
        return self._inner._undecorated if self._inner else self._function

    @property
    def _parameters(self) -> tuple[str, ...]:
        """The names of the positional ones."""
        code = getattr(plain := self._undecorated, "__code__", None)
        return code.co_varnames[isinstance(plain, MethodType) : code.co_argcount] if code else ()

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        """By name where a decorator has taken the function's place, as functions are pickled."""
        found: Any = sys.modules.get(self.__module__)
        for name in (qualified := getattr(self, "__qualname__", "")).split("."):
            found = getattr(found, name, None)
        return qualified if found is self else self._by_value()

    def _by_value(self) -> Any:
        make = functools.partial(Compiled, named_after=vars(self)["__wrapped__"], differentiated=self._differentiated)
        return make, (self._function, self._derivative, self._static_argnums, self._backend)

    def __repr__(self) -> str:
        return f"<compiled {'gradient of ' * bool(self._derivative)}{getattr(self, '__qualname__', self._function)}>"

    def fixed_parts(self) -> tuple[Any, ...]:
        return self._function, self._derivative, self._static_argnums, self._differentiated

    def staged(self, fetched: Fetched) -> Any:
        from lantern.api.staged_calls import staged_callee

        return staged_callee(self, fetched)


def _depth_of_user_code() -> int:
    """As a `stacklevel` for the caller."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe(1)))
    return next((depth for depth, name in enumerate(modules, 1) if not name.startswith("lantern.")), 1)
