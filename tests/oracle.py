"""Holds a compiled function to the undecorated one, and its gradient to finite differences."""

import copy
import dataclasses

import numpy as np

import lantern


def children(x):
    """The parts of a container by name, or None for a leaf."""
    if dataclasses.is_dataclass(x) or (hasattr(x, "__dict__") and not callable(x)):
        return (
            vars(x) if hasattr(x, "__dict__") else {each.name: getattr(x, each.name) for each in dataclasses.fields(x)}
        )
    if isinstance(x, dict):
        return x
    return dict(enumerate(x)) if isinstance(x, list | tuple) else None


def assert_same(got, want, where="the result"):
    """The same types, dtypes and structure, and the same numbers up to rounding."""
    assert type(got) is type(want), f"{where} is {got!r}, not {want!r}"
    if (parts := children(want)) is not None:
        assert list(children(got)) == list(parts), where
        for name, part in parts.items():
            assert_same(children(got)[name], part, f"{where}[{name!r}]")
    elif isinstance(want, np.ndarray | np.generic | float):
        dtype = np.asarray(want).dtype
        tolerance = {"f4": 2e-5, "f8": 1e-10}.get(dtype.str[1:])
        if tolerance:
            np.testing.assert_allclose(got, want, tolerance, tolerance, err_msg=where, strict=True)
        else:
            np.testing.assert_array_equal(got, want, err_msg=where, strict=True)
    elif not (callable(want) or isinstance(want, np.random.Generator)):
        assert got == want, where


def outcome(function, arguments):
    """What a call gives or raises, and what becomes of a copy of its arguments."""
    arguments = copy.deepcopy(arguments)
    try:
        with np.errstate(all="ignore"):
            return function(*arguments), arguments
    except lantern.CompileError:
        raise
    except Exception as error:
        return type(error), arguments


def check_values(function, *calls):
    """Each call is a tuple of arguments. They share one compiled function, so later ones meet run-time sizes."""
    compiled = lantern.diff(function)
    for arguments in calls:
        (got, changed), (want, expected) = outcome(compiled, arguments), outcome(function, arguments)
        assert_same(got, want)
        assert_same(changed, expected, "the arguments")


def float_leaves(x, path=()):
    if (parts := children(x)) is not None:
        return [leaf for name, part in parts.items() for leaf in float_leaves(part, (*path, name))]
    is_float = isinstance(x, float | np.floating) or (isinstance(x, np.ndarray) and x.dtype.kind == "f")
    return [(path, x)] if is_float else []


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
    compiled = lantern.value_and_grad(function)
    for first, *rest in calls:
        want, expected = outcome(function, (first, *rest))
        got, changed = outcome(compiled, (first, *rest))
        assert_same(changed, expected, "the arguments")
        if isinstance(want, type) or isinstance(got, type):
            assert got is want
            continue
        assert_same(got[0], want)
        gradient = dict(float_leaves(got[1]))
        assert list(gradient) == [path for path, _ in float_leaves(first)]
        for path, leaf in float_leaves(first):
            slopes = np.zeros(np.shape(leaf))
            for index in np.ndindex(slopes.shape):
                high, low = (outcome(function, (nudged(first, path, index, h), *rest))[0] for h in (step, -step))
                slopes[index] = (high - low) / (2 * step)
            assert np.shape(gradient[path]) == slopes.shape
            np.testing.assert_allclose(gradient[path], slopes, tolerance, tolerance, err_msg=f"the gradient at {path}")
