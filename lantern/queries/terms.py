"""What a loop computes, as pure terms on 64-bit integers, floats and booleans. Equal terms are one object.

A term is computed where it is first needed, whatever the conditions around it in SQL. So none may fail or loop for
ever on any operand. A *host* term is computed in Python before the loop runs on a batch, and is one of its inputs.
"""

from __future__ import annotations

import enum
import functools
import operator
import weakref
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from lantern.queries import intrinsics


class Role(enum.Enum):
    CONSTANT = enum.auto()  # its one operand is compiled in
    STEP = enum.auto()
    VARIABLE = enum.auto()  # an operator gives it
    HOST = enum.auto()
    SHARED = enum.auto()  # a costly host term, which batches with the same operands compute once


class Term:
    """`==` is identity, so compare values with `equal`. Python's numbers among the operands become constants."""

    __slots__ = ("__weakref__", "function", "operands", "role")

    def __init__(self, role: Role, function: Any = None, operands: tuple[Any, ...] = ()) -> None:
        self.role, self.function, self.operands = role, function, operands

    def __bool__(self) -> bool:
        raise TypeError("a term has no value until the loop runs; use `where`")

    def __add__(self, other: Operand) -> Term:
        return apply(np.add, self, other)

    def __sub__(self, other: Operand) -> Term:
        return apply(np.subtract, self, other)

    def __rsub__(self, other: Operand) -> Term:
        return apply(np.subtract, other, self)

    def __mul__(self, other: Operand) -> Term:
        return apply(np.multiply, self, other)

    def __truediv__(self, other: Operand) -> Term:
        return apply(np.divide, self, other)

    def __floordiv__(self, other: Operand) -> Term:
        return apply(np.floor_divide, self, other)

    def __mod__(self, other: Operand) -> Term:
        return apply(np.remainder, self, other)

    def __rshift__(self, other: Operand) -> Term:
        return apply(np.right_shift, self, other)

    def __lshift__(self, other: Operand) -> Term:
        return apply(np.left_shift, self, other)

    def __xor__(self, other: Operand) -> Term:
        return apply(np.bitwise_xor, self, other)

    def __neg__(self) -> Term:
        return apply(np.negative, self)

    def __abs__(self) -> Term:
        return apply(np.absolute, self)

    def __lt__(self, other: Operand) -> Term:
        return apply(np.less, self, other)

    def __le__(self, other: Operand) -> Term:
        return apply(np.less_equal, self, other)

    def __gt__(self, other: Operand) -> Term:
        return apply(np.greater, self, other)

    def __ge__(self, other: Operand) -> Term:
        return apply(np.greater_equal, self, other)

    def __and__(self, other: Operand) -> Term:
        return _logic(np.bitwise_and, self, term(other), FALSE, TRUE)

    def __or__(self, other: Operand) -> Term:
        return _logic(np.bitwise_or, self, term(other), TRUE, FALSE)

    def __invert__(self) -> Term:
        return self.operands[0] if self.function is np.invert else apply(np.invert, self)

    __radd__, __rmul__ = __add__, __mul__

    def item(self, index: int) -> Term:
        """Of a function that gives a tuple."""
        return apply(operator.getitem, self, _interned(Role.CONSTANT, int, (index,)))


Operand = Term | bool | int | float

_terms: weakref.WeakValueDictionary[Hashable, Term] = weakref.WeakValueDictionary()


def _interned(role: Role, function: Any, operands: tuple[Any, ...]) -> Term:
    key = role, function, repr(operands) if role is Role.CONSTANT else operands
    return _terms.setdefault(key, Term(role, function, operands))


def term(x: Operand | np.generic) -> Term:
    if isinstance(x, Term):
        return x
    kind = np.bool_ if isinstance(x, bool | np.bool_) else np.float64 if isinstance(x, float) else np.int64
    return _interned(Role.CONSTANT, kind, (kind(x),))


TRUE, FALSE, ZERO = term(True), term(False), term(0)


def apply(function: Callable[..., Any], *operands: Operand) -> Term:
    """`function` is one of NumPy's, or any of this package's that Lantern can compile. It gives NumPy's scalars."""
    terms = tuple(map(term, operands))
    if isinstance(function, np.ufunc | type) and all(x.role is Role.CONSTANT for x in terms):
        with np.errstate(all="ignore"):
            return term(function(*(x.operands[0] for x in terms)))
    return _interned(Role.STEP, function, terms)


def host(function: Callable[..., Any], *operands: Hashable) -> Term:
    """Operands that are not terms are passed as they are."""
    return _interned(Role.HOST, function, operands)


def shared(function: Callable[..., Any], *operands: Hashable) -> Term:
    return _interned(Role.SHARED, function, operands)


def fresh(function: Callable[..., Any], *operands: Any) -> Term:
    """A host term that equals no other: an array to write, or a literal, whose value must not shape the program."""
    return Term(Role.HOST, function, operands)


def attribute(x: Term, name: str) -> Term:
    return host(getattr, x, name)


def _logic(function: np.ufunc, a: Term, b: Term, absorbing: Term, neutral: Term) -> Term:
    if a is absorbing or b is absorbing:
        return absorbing
    return a if b is neutral or a is b else b if a is neutral else apply(function, a, b)


def any_of(conditions: Iterable[Term]) -> Term:
    return functools.reduce(operator.or_, conditions, FALSE)


def all_of(conditions: Iterable[Term]) -> Term:
    return functools.reduce(operator.and_, conditions, TRUE)


def equal(a: Operand, b: Operand) -> Term:
    return apply(np.equal, a, b)


def where(condition: Term, then: Operand, otherwise: Operand) -> Term:
    """Both have one dtype."""
    a, b = term(then), term(otherwise)
    if condition.role is Role.CONSTANT or a is b:
        return a if condition is TRUE else b
    if a in (TRUE, FALSE):
        return condition | b if a is TRUE else ~condition & b
    if b in (TRUE, FALSE):
        return ~condition | a if b is TRUE else condition & a
    return apply(intrinsics.where, condition, a, b)


def load(array: Term, index: Operand) -> Term:
    return apply(intrinsics.load, array, index)


def as_float(x: Operand) -> Term:
    return apply(np.float64, x)


def as_integer(x: Operand) -> Term:
    """Of a boolean, or of a float that is known to fit."""
    return apply(np.int64, x)
