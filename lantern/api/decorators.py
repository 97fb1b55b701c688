"""`diff`, `grad` and `value_and_grad`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from lantern import settings
from lantern.api.compiled import Compiled
from lantern.api.versioned import Argnums, CacheInfo, Derivative
from lantern.wrapper import Wrapper

P = ParamSpec("P")
Rest = ParamSpec("Rest")
R = TypeVar("R")


class Differentiable(Compiled, Generic[P, R]):
    """What `diff` returns: the compiled function, with its gradients as attributes.

    `f(*args)` gives the value, `f.grad(*args)` the gradient, and `f.value_and_grad(*args)` both. They follow the
    `argnums` and `has_aux` that `diff` was given. On a method `argnums` counts `self`, so by default the gradient is
    with respect to the instance.
    """

    def __init__(
        self,
        function: Callable[P, R],
        argnums: Argnums,
        has_aux: bool,
        static_argnums: tuple[int, ...],
        backend: str | None,
    ) -> None:
        super().__init__(function, None, static_argnums, backend)
        self._argnums, self._has_aux = argnums, has_aux
        self.grad = Compiled(self, Derivative(argnums, has_aux, with_value=False))
        self.value_and_grad = Compiled(self, Derivative(argnums, has_aux, with_value=True))

    if TYPE_CHECKING:

        def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R: ...

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: Differentiable[Concatenate[Any, Rest], R], instance: object, owner: type | None = None
    ) -> BoundDifferentiable[Rest, R]: ...
    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else BoundDifferentiable(self, instance)

    def fixed_parts(self) -> tuple[Any, ...]:
        return *super().fixed_parts(), self._argnums, self._has_aux

    def _by_value(self) -> Any:
        return Differentiable, (self._function, self._argnums, self._has_aux, self._static_argnums, self._backend)


class BoundDifferentiable(Wrapper, Generic[P, R]):
    """A decorated method of an instance. `argnums` counts `self`, as it does in the definition."""

    def __init__(self, function: Differentiable[..., Any], instance: Any) -> None:
        self.__func__, self.__self__ = function, instance

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.__func__(self.__self__, *args, **kwargs)

    @property
    def grad(self) -> Callable[..., Any]:
        """The gradient, as a function of the arguments after `self`."""
        return self.__func__.grad.__get__(self.__self__)

    @property
    def value_and_grad(self) -> Callable[..., Any]:
        """The value and the gradient, as a function of the arguments after `self`."""
        return self.__func__.value_and_grad.__get__(self.__self__)

    def cache_info(self) -> CacheInfo:
        """How often the method has been compiled, and why. All instances share its versions."""
        return self.__func__.cache_info()


@overload
def diff(
    function: Callable[P, R],
    /,
    *,
    argnums: int | Sequence[int] = ...,
    has_aux: bool = ...,
    static_argnums: int | Sequence[int] = ...,
    backend: str | None = ...,
) -> Differentiable[P, R]: ...
@overload
def diff(
    *,
    argnums: int | Sequence[int] = ...,
    has_aux: bool = ...,
    static_argnums: int | Sequence[int] = ...,
    backend: str | None = ...,
) -> Callable[[Callable[P, R]], Differentiable[P, R]]: ...
def diff(
    function: Any = None,
    /,
    *,
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    static_argnums: int | Sequence[int] = (),
    backend: str | None = None,
) -> Any:
    """Compile a function, and give it `.grad` and `.value_and_grad`. Use it as `@diff` or `@diff(argnums=...)`.

    Unlike under `jax.jit`, loops and branches may depend on the data, and writes to arguments reach the caller. What
    cannot be compiled raises `CompileError` at the first call.

    `argnums` and `has_aux` are as in `grad`. The numbers in the arguments at `static_argnums` are compile-time
    constants, so each new value compiles a new version. `backend` is `"cpp"` or `"llvm"`, and overrides
    `LANTERN_BACKEND`.
    """
    if backend is not None:
        settings.backend(backend)
    if function is None:
        return functools.partial(diff, argnums=argnums, has_aux=has_aux, static_argnums=static_argnums, backend=backend)
    static = positions(static_argnums, "static_argnums")
    return Differentiable(
        function, positions(argnums), bool(has_aux), (static,) if isinstance(static, int) else static, backend
    )


def grad(f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Compiled:
    """A compiled function that gives the gradient of `f`, which must return a scalar.

    The gradient is with respect to the argument at `argnums`; a tuple of positions gives a tuple of gradients. It has
    its argument's structure and dtypes, with `None` where a leaf is not floating point. With `has_aux`, `f` returns
    `(scalar, aux)` and the result is `(gradient, aux)`.
    """
    return Compiled(f, Derivative(positions(argnums), bool(has_aux), with_value=False))


def value_and_grad(f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Compiled:
    """Like `grad`, but the function gives `(value, gradient)` from one run of `f`.

    With `has_aux`, it gives `((value, aux), gradient)`.
    """
    return Compiled(f, Derivative(positions(argnums), bool(has_aux), with_value=True))


def positions(given: Any, name: str = "argnums") -> Argnums:
    numbers = tuple(given) if isinstance(given, Sequence) else (given,)
    if not all(type(number) is int for number in numbers):
        raise TypeError(f"{name} must be an int or a sequence of ints, not {given!r}")
    return numbers if isinstance(given, Sequence) else numbers[0]
