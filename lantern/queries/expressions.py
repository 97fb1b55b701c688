"""SQL's expressions. They keep the names and the arguments of Catalyst's classes."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from lantern.queries import kinds
from lantern.queries.kinds import Type


@dataclass(frozen=True, eq=False)
class Expression:
    kind: str
    type: Type
    arguments: tuple[Expression, ...] = ()
    options: tuple[tuple[str, Any], ...] = ()

    def option(self, name: str, default: Any = None) -> Any:
        return dict(self.options).get(name, default)

    @property
    def name(self) -> str:
        """Of a column."""
        return self.options[0][1]

    @property
    def value(self) -> Any:
        """Of a literal: None, a `bool`, a `float`, a `str`, the integer of a whole type, or else an Arrow scalar."""
        return self.options[0][1]

    @functools.cached_property
    def references(self) -> frozenset[str]:
        return frozenset([self.name]) if self.kind == "Column" else references_of(self.arguments)

    @functools.cached_property
    def kinds(self) -> frozenset[str]:
        """Its own, and those of all its parts."""
        return frozenset([self.kind]).union(*(x.kinds for x in self.arguments))

    def walk(self) -> Iterator[Expression]:
        """Its parts, innermost first, and then itself."""
        for argument in self.arguments:
            yield from argument.walk()
        yield self

    def rewritten(self, change: Callable[[Expression], Expression | None]) -> Expression:
        """With the outermost parts replaced for which `change` gives something."""
        if (changed := change(self)) is not None:
            return changed
        arguments = tuple(x.rewritten(change) for x in self.arguments)
        return self if arguments == self.arguments else Expression(self.kind, self.type, arguments, self.options)

    @functools.cached_property
    def digest(self) -> str:
        """Of all that it means. An option that is no plain value has a `repr` of its own identity."""
        options = [(name, _bytes_of(x) if isinstance(x, pa.Scalar) else x) for name, x in self.options]
        parts = self.kind, str(self.type), [x.digest for x in self.arguments], options
        return hashlib.blake2b(ascii(parts).encode(), digest_size=16).hexdigest()

    def __reduce__(self) -> Any:
        """Without its digest, since identities hold only within one process."""
        return Expression, (self.kind, self.type, self.arguments, self.options)

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and self.digest == other.digest


def _bytes_of(nested: pa.Scalar) -> bytes:
    """Python may have no value for it, as for a date after the year 9999."""
    return pa.record_batch([pa.repeat(nested, 1)], ["value"]).serialize().to_pybytes()


class Fold(NamedTuple):
    """Merges rows into a state, which has the types of the inputs. Partial states merge by the same fold."""

    kind: str  # a name in `folds.FOLDS`
    inputs: tuple[Expression, ...]
    outputs: tuple[str, ...]
    mode: str = "ANSI"  # of a sum of integers

    def merging(self) -> Fold:
        return self._replace(
            inputs=tuple(column(name, x.type) for name, x in zip(self.outputs, self.inputs, strict=True))
        )


def column(name: str, type: Type) -> Expression:
    return Expression("Column", type, options=(("name", name),))


def literal(value: Any, type: Type) -> Expression:
    return Expression("Literal", type, options=(("value", value),))


def call(kind: str, type: Type, *arguments: Expression, **options: Any) -> Expression:
    return Expression(kind, type, arguments, tuple(options.items()))


def test(kind: str, *arguments: Expression) -> Expression:
    return Expression(kind, kinds.BOOLEAN, arguments)


def cast(x: Expression, type: Type) -> Expression:
    return x if x.type == type else call("Cast", type, x, evalMode="ANSI")


def when(condition: Expression, then: Expression, otherwise: Expression | None = None) -> Expression:
    return call("If", then.type, condition, then, otherwise or literal(None, then.type))


def references_of(expressions: Iterable[Expression]) -> frozenset[str]:
    return frozenset().union(*(x.references for x in expressions))


def conjuncts(condition: Expression) -> list[Expression]:
    return [x for part in condition.arguments for x in conjuncts(part)] if condition.kind == "And" else [condition]


def all_of(conditions: Iterable[Expression]) -> Expression:
    given = tuple(conditions)
    return given[0] if len(given) == 1 else test("And", *given)


TRUE = test("And")
