"""A function that compiles itself for the arguments that it is called with."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import MethodType
from typing import TYPE_CHECKING, Any

from lantern import settings
from lantern._runtime import Miss
from lantern.api.debugging import is_on, open_blocks
from lantern.api.versioned import Derivative, Versioned
from lantern.errors import CompileError, Elsewhere, hide_compiler_frames

if TYPE_CHECKING:
    from lantern.compiler.boundary.plans import Recall


class Compiled(Versioned):
    """A compiled function, as `grad`, `vmap` and the other transformations return. Call it like any function.

    The first call compiles a version for its arguments, or loads one from the disk cache. A later call compiles again
    only if no version fits, as for another dtype or number of axes. `cache_info()` says why.
    """

    def __init__(
        self, function: Callable[..., Any], derivative: Derivative | None = None, *rest: Any, **options: Any
    ) -> None:
        super().__init__(function, derivative, *rest, **options)
        self._is_disabled = type(self) is not Compiled and settings.disabled()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._is_disabled:
            return self._function(*args, **kwargs)
        if open_blocks and self._is_diverted():
            return self._checking(*args, **kwargs)
        result = self._dispatcher.call((args, kwargs))
        if type(result) is not Miss:
            return result
        try:
            return self._compile_and_retry(self._dispatcher.call, (args, kwargs))
        except CompileError as error:
            hide_compiler_frames(error)
            raise
        except Elsewhere as found:
            run = found.run
        return run(self, *args, **kwargs)

    def _is_diverted(self) -> bool:
        return is_on.get() and not self._checks_nans

    @functools.cached_property
    def _checking(self) -> Compiled:
        """Its twin for `debug_nans`, whose versions do not count as its own."""
        make, arguments = Compiled._by_value(self)
        twin = make(*arguments)
        twin._checks_nans = True
        return twin

    def _inputs(self, *args: Any) -> Any:
        """All the objects that such a call would read, as `Dispatcher.inspect` gives them."""
        found = self._dispatcher.inspect((args, {}))
        return found if type(found) is not Miss else self._compile_and_retry(self._dispatcher.inspect, (args, {}))

    def _call_recalling(self, recall: Recall, *args: Any) -> Any:
        """A call that reads what `recall` makes of its arguments and globals."""
        if self._is_diverted():
            return self._checking._call_recalling(recall, *args)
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


def as_compiled(f: Callable[..., Any], args: tuple[Any, ...]) -> tuple[Compiled, tuple[Any, ...]]:
    """What a call of `f` would compile, and its arguments. A bound method shares its function's versions."""
    if isinstance(getattr(f, "__func__", None), Compiled):
        f, args = f.__func__, (f.__self__, *args)  # type: ignore[attr-defined]
    return f if isinstance(f, Compiled) else Compiled(f), args
