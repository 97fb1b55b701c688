"""Holds a compiled function to the undecorated one, and its gradient to finite differences."""

import collections
import copy
import dataclasses
import enum
import functools
import inspect
import itertools
import random
import types

import numpy as np

import lantern


@dataclasses.dataclass
class Raising:
    """A call that must raise exactly this type. Any other call must return."""

    kind: type[Exception]
    arguments: tuple


def raising(kind, *arguments):
    return Raising(kind, arguments)


def attributes(x):
    """Those in `__dict__` and in `__slots__`, or None for an object that has neither."""
    if isinstance(x, type | types.ModuleType | enum.Enum) or inspect.isroutine(x) or hasattr(x, "__wrapped__"):
        return None
    slots = [
        name
        for base in type(x).__mro__
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, types.MemberDescriptorType)
    ]
    if not slots and not hasattr(x, "__dict__"):
        return None
    return {name: getattr(x, name) for name in slots if hasattr(x, name)} | getattr(x, "__dict__", {})


def children(x):
    """The parts of a container by name, or None for a leaf."""
    if isinstance(x, dict):
        return x
    if isinstance(x, list | tuple | collections.deque):
        return dict(enumerate(x))
    return None if isinstance(x, np.ndarray | np.ufunc | float | complex | int | str | set) else attributes(x)


def inner_state(x):
    """What an object holds apart from its children."""
    match x:
        case np.random.Generator():
            return x.bit_generator.state
        case np.random.RandomState():
            return x.get_state()
        case random.Random():
            return x.getstate()
        case BaseException():
            return x.args
        case functools.partial():
            return x.func, x.args, x.keywords
        case types.MethodType():
            return x.__func__, x.__self__
        case dict() | list() | tuple():
            return attributes(x)
    return getattr(x, "__wrapped__", None)


def assert_same(got, want, where="the result"):
    """The same types, dtypes and structure, and the same numbers up to rounding."""
    waiting, seen = [(got, want, where)], {}
    while waiting:
        got, want, where = waiting.pop()
        assert type(got) is type(want), f"{where} is {got!r}, not {want!r}"
        parts, state = children(want), inner_state(want)
        if parts is None and state is None:
            assert_same_leaf(got, want, where)
        elif (id(got), id(want)) not in seen:
            seen[id(got), id(want)] = got, want  # kept alive, or a later pair could get the same ids
            found = children(got) or {}
            assert list(found) == list(parts or {}), f"{where} has the parts {list(found)}, not {list(parts)}"
            waiting.append((inner_state(got), state, f"the state of {where}"))
            waiting += [(found[name], parts[name], f"{where}[{name!r}]") for name in reversed(found)]


def assert_same_leaf(got, want, where):
    if not isinstance(want, np.ndarray | np.generic | float | complex):
        assert got == want, f"{where} is {got!r}, not {want!r}"
        return
    assert np.shape(got) == np.shape(want), f"{where} has the shape {np.shape(got)}, not {np.shape(want)}"
    if tolerance := {"f4": 2e-5, "f8": 1e-10}.get(np.asarray(want).real.dtype.str[1:]):
        np.testing.assert_allclose(got, want, tolerance, tolerance, err_msg=where, strict=True)
    else:
        np.testing.assert_array_equal(got, want, err_msg=where, strict=True)


def outcome(function, call):
    """What a call returns, or the type that it rightly raises, and what becomes of a copy of its arguments."""
    expected, arguments = (call.kind, call.arguments) if isinstance(call, Raising) else (None, call)
    arguments = copy.deepcopy(arguments)
    try:
        with np.errstate(all="ignore"):
            result = function(*arguments)
    except Exception as error:
        if type(error) is not expected:
            raise
        return expected, arguments
    assert expected is None, f"{function} returns {result!r}, and does not raise {expected.__name__}"
    return result, arguments


def check_values(function, *calls):
    """Each call is a tuple of arguments, or `raising(kind, *arguments)`.

    They share one compiled function, so later ones meet run-time sizes.
    """
    assert calls, "there is no call to check"
    compiled = lantern.diff(function)
    for call in calls:
        (want, expected), (got, changed) = outcome(function, call), outcome(compiled, call)
        assert_same(got, want)
        assert_same(changed, expected, "the arguments")


def float_leaves(x, path=()):
    if (parts := children(x)) is not None:
        return [leaf for name, part in parts.items() for leaf in float_leaves(part, (*path, name))]
    return [(path, x)] if is_float(x) else []


def is_float(x):
    """Real or complex."""
    return isinstance(x, float | complex | np.ndarray | np.inexact) and np.asarray(x).dtype.kind in "fc"


def central_differences(value_at, leaf, step):
    """`value_at(index, change)` is the function with one element of the leaf changed. Complex ones have two slopes."""
    slopes = np.zeros(np.shape(leaf), np.result_type(leaf, np.float64))
    for index, unit in itertools.product(np.ndindex(slopes.shape), (1, 1j) if np.iscomplexobj(leaf) else (1,)):
        slopes[index] += unit * (value_at(index, unit * step) - value_at(index, -unit * step)) / (2 * step)
    return slopes


def nudged(x, path, index, step):
    if not path:
        if not isinstance(x, np.ndarray):
            return type(x)(x + step)
        x = x.copy(order="K")
        x[index] += step
        return x
    part = nudged(children(x)[path[0]], path[1:], index, step)
    if isinstance(x, tuple):
        return tuple.__new__(type(x), [part if n == path[0] else item for n, item in enumerate(x)])
    x = copy.copy(x)
    (type(x).__setitem__ if isinstance(x, list | dict) else object.__setattr__)(x, path[0], part)
    return x


def check_gradients(function, *calls, step=1e-6, tolerance=1e-5):
    """The value, the effects and the gradient with respect to the first argument."""
    firsts = [call.arguments[0] if isinstance(call, Raising) else call[0] for call in calls]
    assert float_leaves(firsts), "no call has a float in its first argument"
    compiled = lantern.value_and_grad(function)
    for call in calls:
        (want, expected), (got, changed) = outcome(function, call), outcome(compiled, call)
        assert_same(changed, expected, "the arguments")
        if isinstance(call, Raising):
            continue
        first, *rest = call
        assert_same(got[0], want)
        gradient = dict(float_leaves(got[1]))
        assert list(gradient) == [path for path, _ in float_leaves(first)]
        for path, leaf in float_leaves(first):

            def value_at(index, change, first=first, path=path, rest=rest):
                return outcome(function, (nudged(first, path, index, change), *rest))[0]

            slopes = central_differences(value_at, leaf, step)
            assert np.shape(gradient[path]) == slopes.shape
            assert np.asarray(gradient[path]).dtype == np.asarray(leaf).dtype
            np.testing.assert_allclose(gradient[path], slopes, tolerance, tolerance, False, f"the gradient at {path}")
