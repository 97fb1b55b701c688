"""A function that compiles itself for the arguments that it is called with."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import MethodType
from typing import TYPE_CHECKING, Any, NamedTuple

from lantern import settings
from lantern._runtime import Dispatcher, Miss
from lantern.errors import CompileError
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
        result = self._dispatcher.call((args, kwargs))
        return self._compile_and_call(args, kwargs, result) if type(result) is Miss else result

    def _compile_and_call(self, args: tuple[Any, ...], kwargs: dict[str, Any], miss: Any) -> Any:
        from lantern.api import versions

        for _ in range(versions.MOST_COMPILES_A_CALL):
            compiles = self._compiles
            try:
                with versions.compiler_lock():
                    if compiles == self._compiles:  # or else another thread may have compiled what is needed
                        self._dispatcher.add(versions.build(self, args, kwargs, miss == Miss.INPUTS_OVERLAP))
                        self._count_compile()
            except CompileError as error:
                raise error.with_traceback(None) from None
            if type(miss := self._dispatcher.call((args, kwargs))) is not Miss:
                return miss
        raise RuntimeError(f"the arguments or globals of {self!r} keep changing while it is being compiled")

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
