"""A function that compiles itself for the arguments that it is called with."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import MethodType
from typing import TYPE_CHECKING, Any, NamedTuple

from lantern import settings
from lantern._runtime import Dispatcher, Miss
from lantern.errors import CompileError, hide_compiler_frames
from lantern.wrapper import Wrapper

if TYPE_CHECKING:
    from lantern.stage.inputs import Place

Argnums = int | tuple[int, ...]


class CacheInfo(NamedTuple):
    compiles: int  # versions built or loaded from the disk cache, gradients included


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
    ) -> None:
        if not callable(function):
            raise TypeError(f"expected a function, not {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        inner = function if isinstance(function, Compiled) else None
        self._function, self._derivative, self._inner = function, derivative, inner
        self._static_argnums: tuple[int, ...] = static_argnums or (inner._static_argnums if inner else ())
        self._backend: str | None = backend or (inner._backend if inner else None)
        self._dispatcher = Dispatcher()
        self._decisions: Any = None
        self._compiles = 0
        self._is_disabled = derivative is None and settings.disabled()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._is_disabled:
            return self._function(*args, **kwargs)
        compiles, attempts = self._compiles, 0
        result = self._dispatcher.call((args, kwargs))
        while type(result) is Miss:
            attempts += 1
            try:
                self._compile(args, kwargs, result, compiles, attempts)
            except CompileError as error:
                hide_compiler_frames(error)
                raise
            result = self._dispatcher.call((args, kwargs))
        return result

    def _compile(self, args: tuple[Any, ...], kwargs: dict[str, Any], miss: Miss, compiles: int, attempts: int) -> None:
        from lantern.api import versions

        if attempts > versions.MOST_COMPILES_A_CALL:
            raise RuntimeError(f"the arguments or globals of {self!r} keep changing while it is being compiled")
        with versions.compiling():
            # Another thread may have compiled what is needed in the meantime.
            if compiles == self._compiles or attempts > 1:
                self._dispatcher.add(versions.build(self, args, kwargs, miss == Miss.INPUTS_OVERLAP))
                self._count_compile()

    def _count_compile(self) -> None:
        self._compiles += 1
        if self._inner:
            self._inner._count_compile()

    def cache_info(self) -> CacheInfo:
        return CacheInfo(self._compiles)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<compiled {'gradient of ' * bool(self._derivative)}{getattr(self, '__qualname__', self._function)}>"

    def staged(self, place: Place) -> Any:
        from lantern.api import versions

        return versions.staged_callee(self, place)
