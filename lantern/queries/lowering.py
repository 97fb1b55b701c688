"""Turns expressions into terms, by the functions that `functions` declares."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from lantern.queries import kinds
from lantern.queries.expressions import Expression
from lantern.queries.kinds import Type
from lantern.queries.lookups import looked_up
from lantern.queries.problems import NotNative
from lantern.queries.terms import FALSE, Role, Term, any_of
from lantern.queries.values import Value, literal_value, troubles_of

F = TypeVar("F", bound=Callable[..., Any])


class Call(NamedTuple):
    expression: Expression
    is_wide: bool  # whether decimals have two words in this loop

    @property
    def type(self) -> Type:
        return self.expression.type

    def option(self, name: str) -> Any:
        return self.expression.option(name)

    @property
    def mode(self) -> str:
        """What an invalid result does: "ANSI" raises, "TRY" gives null, and "LEGACY" may wrap around."""
        return self.option("evalMode") or ("ANSI" if self.option("failOnError") == "true" else "LEGACY")

    def result(self, data: Term, invalid: Term = FALSE, **rest: Any) -> Value:
        """Where it is `invalid`, it is an error under ANSI mode, and otherwise null."""
        null, trouble = rest.pop("null", FALSE), rest.pop("trouble", FALSE)
        if self.mode == "ANSI":
            return Value(self.type, data, null, trouble | invalid, **rest)
        return Value(self.type, data, null | invalid, trouble, **rest)


class Function(NamedTuple):
    """One that has both forms takes the first for which `on_host` gives something."""

    in_loop: Callable[..., Value] | None = None
    on_host: Callable[[Expression], Callable[..., Any] | None] | None = None
    is_strict: bool = True


FUNCTIONS: dict[str, Function] = {}
OPTIONS: dict[str, tuple[str, ...]] = {}  # by Catalyst's class, the methods whose results are read, as text


def _declarer(form: str, names: tuple[str, ...], options: tuple[str, ...], strict: bool) -> Callable[[F], F]:
    def declare(implementation: F) -> F:
        for name in names:
            known = FUNCTIONS.get(name, Function())
            FUNCTIONS[name] = known._replace(**{form: implementation}, is_strict=strict)
            OPTIONS[name] = tuple(dict.fromkeys([*OPTIONS.get(name, ()), *options]))
        return implementation

    return declare


def function(*names: str, options: tuple[str, ...] = (), strict: bool = True) -> Callable[[F], F]:
    """Declares `f(call, *arguments) -> Value` for some of Catalyst's classes. It may raise `NotNative`.

    A `strict` function is null if an argument is, and in trouble if one is, without saying so itself.
    """
    return _declarer("in_loop", names, options, strict)


def host_function(*names: str, options: tuple[str, ...] = (), strict: bool = True) -> Callable[[F], F]:
    """Declares `f(expression) -> kernel` for a function that Arrow or Python computes, on many values at once.

    The kernel takes an Arrow scalar for each literal and arrays for the rest, of which there is at least one. It gives
    an array, or a pair of an array and a NumPy mask of the values that are in trouble.

    A `strict` function of one coded value is computed for each entry of the dictionary, and the loop looks it up. So
    its kernel must not raise for a bad value, which no row may use. Any other ends the loop and starts a new one.
    """
    return _declarer("on_host", names, options, strict)


def kernel_of(x: Expression) -> Callable[..., Any] | None:
    """The host's, if the host computes it."""
    declared = FUNCTIONS.get(x.kind)
    return declared.on_host(x) if declared and declared.on_host else None


def needs_batch(x: Expression) -> bool:
    """Whether it cannot be part of a loop."""
    if kernel_of(x) is None:
        return False
    varying = [each for each in x.arguments if each.kind != "Literal"]
    return not (FUNCTIONS[x.kind].is_strict and len(varying) == 1 and kinds.is_coded(varying[0].type))


class Scope:
    """The columns at some point of a loop. One that nothing uses costs nothing, and raises no error."""

    def __init__(self, columns: Mapping[str, Value], is_wide: bool) -> None:
        self.columns, self.is_wide = dict(columns), is_wide
        self._known: dict[Expression, Value] = {}

    def define(self, columns: Mapping[str, Value]) -> None:
        self.columns |= columns
        self._known = {x: value for x, value in self._known.items() if x.references.isdisjoint(columns)}

    def value_of(self, x: Expression) -> Value:
        if x.kind == "Column":
            return self.columns[x.name]
        if x.kind == "Literal":
            return literal_value(x.value, x.type, self.is_wide)
        if x not in self._known:
            self._known[x] = self.computed(x)
        return self._known[x]

    def computed(self, x: Expression) -> Value:
        if (declared := FUNCTIONS.get(x.kind)) is None:
            raise NotNative(f"the function {x.kind} is not supported")
        arguments, call = [self.value_of(each) for each in x.arguments], Call(x, self.is_wide)
        if kernel := kernel_of(x):
            result = looked_up(x, kernel, arguments, self.is_wide)
        elif declared.in_loop:
            result = declared.in_loop(call, *arguments)
        else:
            raise NotNative(f"{x.kind} is not supported for {', '.join(str(each.type) for each in x.arguments)}")
        if not declared.is_strict:
            return result
        null = any_of(each.null for each in arguments)
        return result.computed(
            type=x.type, null=null | result.null, trouble=troubles_of(arguments) | (~null & result.trouble)
        )


class _Trial(Scope):
    """Stands for any row."""

    def value_of(self, x: Expression) -> Value:
        if x.kind not in ("Column", "Subquery") and not needs_batch(x):
            return super().value_of(x)
        for each in x.arguments:
            self.value_of(each)
        high = Term(Role.VARIABLE) if kinds.is_decimal(x.type) else None
        dictionary = Term(Role.HOST) if kinds.is_coded(x.type) else None
        return Value(x.type, Term(Role.VARIABLE), Term(Role.VARIABLE), high=high, dictionary=dictionary)


def tried(x: Expression) -> Value:
    """Raises `NotNative` now, if a loop would."""
    if x.type == kinds.INTERVAL:
        raise NotNative(f"values of the type {x.type} are not supported")
    return _Trial({}, is_wide=True).value_of(x)
