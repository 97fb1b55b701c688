"""Operators, truth and indexing, by way of special methods, as in Python's data model."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from lantern.compiler.ir.nodes import FALSE, Value
from lantern.compiler.ir.types import BOOL
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.tables import identical
from lantern.compiler.stage import rules
from lantern.compiler.stage.branches import dispatch, over_choices, speculate
from lantern.compiler.stage.calls import call, is_numeric
from lantern.compiler.stage.containers import Container, current_journal
from lantern.compiler.stage.decisions import current_decisions
from lantern.compiler.stage.objects import has_user_class, special_method
from lantern.compiler.stage.outputs import natively, require_within_limits, throw
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.representations import scalar
from lantern.compiler.stage.values import (
    Choice,
    Collection,
    Composite,
    Deferred,
    HeapGradient,
    Opaque,
    Packed,
    Reference,
    Staged,
    describe,
    is_number,
    is_special_number,
    is_static,
    number,
    plain_number,
    python_type,
    real_type,
    same,
)

BINARY = {
    **{"+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow", "@": "matmul"},
    **{"<<": "lshift", ">>": "rshift", "&": "and", "|": "or", "^": "xor"},
}
COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
UNARY = {"-": "neg", "+": "pos", "~": "invert"}
_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
# What Python would go on to try.
_FALLBACKS = {
    "__iter__": "__getitem__",
    "__contains__": "__getitem__",
    "__int__": "__index__",
    "__float__": "__index__",
}


def _for_each_type(operation: Callable[..., Any], *operands: Any) -> Any:
    return over_choices(operation, operands, speculate if all(map(is_numeric, operands)) else dispatch)


def try_special(x: Any, name: str, *arguments: Any) -> Any:
    method = special_method(x, name)
    return NotImplemented if method is None else call(method, *arguments)


def call_special(x: Any, name: str, complaint: str, *arguments: Any) -> Any:
    """Call a special method, or raise Python's complaint about a type that lacks it."""

    def on(x: Any) -> Any:
        if (method := special_method(x, name)) is not None:
            return call(method, *arguments)
        _refuse_if_python_could(name, x)
        throw(TypeError, complaint, python_type(x).__name__)

    return dispatch(x, on)


def _refuse_if_python_could(name: str, *operands: Any) -> None:
    for x in operands:
        if isinstance(x, HeapGradient):
            refuse(
                "the gradient of a tree or a long list can be returned, but not used in compiled code", "use it outside"
            )
        cls = real_type(x)
        unknown = (
            x is not None
            and not has_user_class(x)
            and special_method(x, name) is None
            and getattr(cls, name, None) is not getattr(object, name, None)
        )
        if isinstance(x, Opaque | Deferred) or unknown or hasattr(cls, _FALLBACKS.get(name, "")):
            refuse(
                f"this operation (`{name}`) on {describe(x)} is not supported in compiled code",
                "do it outside, and pass in numbers or arrays",
            )


def _plain(*operands: Any) -> bool:
    return is_static(operands) and not any(map(has_user_class, operands))


def _as_operand(x: Any, name: str, other: Any) -> Any:
    """A number of a subclass acts as its base does, except that NumPy does not let it adapt to other dtypes."""
    if not is_special_number(x) or has_user_class(other):
        return x
    plain = plain_number(x)
    if getattr(type(x), name, None) is not getattr(type(plain), name, None):
        refuse(f"this operation (`{name}`) on {describe(x)} is not supported in compiled code", "use its `.value`")
    return np.array(plain)[()] if issubclass(python_type(other), np.ndarray | np.generic) else plain


def _goes_first(b: Any, a: Any, symbol: str, reflected: str) -> bool:
    """A subclass on the right does, if it has changed the method. For a comparison it need not have."""
    cls, base = python_type(b), python_type(a)
    if cls is base or not (issubclass(cls, base) and has_user_class(b)):
        return False
    return symbol in COMPARISONS or getattr(cls, reflected, None) is not getattr(base, reflected, None)


def either_side(symbol: str, name: str, reflected: str, a: Any, b: Any) -> Any:
    a, b = _as_operand(a, name, b), _as_operand(b, reflected, a)
    attempts = [(a, name, b), (b, reflected, a)]
    if _goes_first(b, a, symbol, reflected):
        attempts.reverse()
    for receiver, method, other in attempts:
        if (result := try_special(receiver, method, other)) is not NotImplemented:
            return result
    _refuse_if_python_could(name, a)
    _refuse_if_python_could(reflected, b)
    if symbol in ("==", "!="):
        return compare("is" if symbol == "==" else "is not", a, b)
    throw(
        TypeError,
        "unsupported operand type(s) for {}: {!r} and {!r}",
        symbol,
        python_type(a).__name__,
        python_type(b).__name__,
    )


def _as_summand(x: Any) -> Any:
    """A sum for each of some constant strings would give a loop new alternatives on every pass."""
    if not (isinstance(x, Choice) and all(python_type(case) is str for case in x.alternatives.values())):
        return x
    lives_at_run_time = any(isinstance(case, Packed) for case in x.alternatives.values())
    return (
        call(rules.method_of(str, "__spell_out__"), x) if lives_at_run_time or str in current_decisions().on_heap else x
    )


def binary(symbol: str, a: Any, b: Any) -> Any:
    name = BINARY[symbol]
    if symbol == "+":
        a, b = _as_summand(a), _as_summand(b)

    def on(a: Any, b: Any) -> Any:
        if not _plain(a, b):
            return either_side(symbol, f"__{name}__", f"__r{name}__", a, b)
        if symbol in ("**", "<<") and type(a) is type(b) is int and abs(a) > 1 and b > 1 << 16:
            require_within_limits(FALSE, "the integer is too large for compiled code")
        if isinstance(result := natively(getattr(operator, f"__{name}__"), a, b), np.ndarray):
            refuse("this gives an array from constants, which is not supported", "make the operands arrays")
        return result

    return _for_each_type(on, a, b)


def update(symbol: str, a: Any, b: Any) -> Any:
    """An augmented assignment."""
    if is_numeric(a):
        return binary(symbol, a, b)

    def on(a: Any) -> Any:
        result = try_special(a, f"__i{BINARY[symbol]}__", b)
        return binary(symbol, a, b) if result is NotImplemented else result

    return dispatch(_as_summand(a) if symbol == "+" else a, on)


def unary(symbol: str, x: Any) -> Any:
    if symbol == "not":
        return number(ew.invert(condition(x)), bool)
    name = f"__{UNARY[symbol]}__"

    def on(x: Any) -> Any:
        return (
            natively(getattr(operator, name), x)
            if _plain(x)
            else call_special(x, name, f"bad operand type for unary {symbol}: {{!r}}")
        )

    return _for_each_type(on, x)


def compare(symbol: str, a: Any, b: Any) -> Any:
    if symbol in ("is not", "not in"):
        return unary("not", compare(symbol.replace("not", "").strip(), a, b))
    if symbol == "is":
        return over_choices(_is, [a, b], speculate)
    if symbol == "in":
        if _plain(a, b):
            return natively(operator.contains, b, a)
        return dispatch(b, lambda container: _contains(container, a))
    name = COMPARISONS[symbol]

    def on(a: Any, b: Any) -> Any:
        if _plain(a, b):
            return natively(getattr(operator, name), a, b)
        if symbol == "!=" and has_user_class(a) and special_method(a, "__ne__") is None:
            return unary("not", compare("==", a, b))
        return either_side(symbol, f"__{name}__", f"__{_MIRRORED[name]}__", a, b)

    return _for_each_type(on, a, b)


def _contains(container: Any, wanted: Any) -> Any:
    if special_method(container, "__contains__") is None and special_method(container, "__iter__") is not None:
        return call(rules.method_of(tuple, "__contains__"), container, wanted)
    return truth(call_special(container, "__contains__", "argument of type {!r} is not iterable", wanted))


def _is(a: Any, b: Any) -> Any:
    cls = python_type(a)
    if (
        isinstance(a, Composite) and real_type(a) is np.ndarray and cls is python_type(b)
    ):  # like ones are not told apart
        refuse(f"`is` cannot compare {describe(a)} with another in compiled code", "keep a flag")
    if a is b or cls is not python_type(b):
        return a is b
    if isinstance(a, Reference) and isinstance(b, Reference):
        return a.heap_class is b.heap_class and number(identical(a.value, b.value), bool)
    if isinstance(a, Collection) and isinstance(b, Collection):
        return _is(a.fields[0], b.fields[0])
    if cls in (bool, np.bool_):
        return number(ew.equal(scalar(a), scalar(b)), bool)
    if is_static((a, b)) and not (is_number(a) or isinstance(a, str | tuple)):
        return False
    if isinstance(a, Container | Reference | Collection) and isinstance(b, Container | Reference | Collection):
        for x in a, b:
            if isinstance(x, Container) and not x.is_plain:
                current_journal().require_local(x)
            if isinstance(x, Container) and x.frozen:
                x.move_to_heap(
                    "is compared by identity, and which one it is depends on the path that the program takes"
                )
            if isinstance(x, Container) and x.outside:
                x.must_be_distinct()
        return isinstance(a, Container) and isinstance(b, Container) and (a in b.mirrors or b in a.mirrors)
    if isinstance(a, Staged) and not isinstance(a, Packed) and same(a, b):
        return True
    refuse(
        f"`is` cannot compare {describe(a)} with another in compiled code", "compare values with `==`, or keep a flag"
    )


def truth(x: Any) -> Any:
    """A Python `bool`, or a staged value for one."""
    if isinstance(x, Choice):
        only_scalars = all(case is None or is_numeric(case) for case in x.alternatives.values())
        return (speculate if only_scalars else dispatch)(x, truth)
    if isinstance(x, tuple) and not has_user_class(x) or _plain(x):
        return natively(bool, x)
    if is_number(x):
        return number(x.value if x.value.dtype == BOOL else ew.not_equal(x.value, 0), bool)
    if (result := try_special(x, "__bool__")) is not NotImplemented:
        return truth(result)
    if (length := try_special(x, "__len__")) is not NotImplemented:
        return truth(length)
    if not issubclass(cls := python_type(x), BaseException) or hasattr(cls, "__len__") or hasattr(cls, "__bool__"):
        _refuse_if_python_could("__len__", x)
    return True


def condition(x: Any) -> Value:
    return scalar(truth(x))


def get_item(x: Any, key: Any) -> Any:
    if _plain(x, key):
        return natively(operator.getitem, x, key)
    return call_special(x, "__getitem__", "{!r} object is not subscriptable", key)


def set_item(x: Any, key: Any, value: Any) -> None:
    call_special(x, "__setitem__", "{!r} object does not support item assignment", key, value)


def delete_item(x: Any, key: Any) -> None:
    call_special(x, "__delitem__", "{!r} object doesn't support item deletion", key)


def length(x: Any) -> Any:
    return natively(len, x) if _plain(x) else call_special(x, "__len__", "object of type {!r} has no len()")
