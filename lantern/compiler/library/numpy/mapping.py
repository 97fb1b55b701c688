"""The functions that call one of the user's for each element, line or piece of an array."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from lantern._runtime import Kind, Layout
from lantern.compiler.boundary.answers import has_plain_settings, output_type_of
from lantern.compiler.library.numpy.operands import (
    axis_of,
    is_in_c_order,
    laid_out_like,
    supported,
    unsupported,
)
from lantern.compiler.library.numpy.positions import indices_at
from lantern.compiler.library.numpy.rows import flattened
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.iteration import items
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.steps import Fetched
from lantern.compiler.stage.values import Composite, Poison, python_type, stands_for


@declare(np.fromfunction, compiled=True, split="arrays")
def _fromfunction(function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    return function(*np.indices(shape, dtype), **kwargs)


@declare(np.fromiter, compiled=True, split="arrays")
def _fromiter(iter: Any, dtype: Any, count: Any = -1) -> Any:
    found, element = [], np.empty(1, dtype)
    if count != 0:
        for item in iter:
            element[0] = item
            found.append(element[0])
            if len(found) == count:
                break
    if len(found) < count:
        raise ValueError(f"iterator too short: Expected {count} but iterator had only {len(found)} items.")
    return np.array(found, dtype)


@declare(np.apply_along_axis, compiled=True, split="arrays")
def _apply_along_axis(func1d: Any, axis: Any, arr: Any, *args: Any, **kwargs: Any) -> Any:
    along = axis_of(axis, np.ndim(arr))
    lines: Any = np.moveaxis(np.asarray(arr), along, -1)
    outer = lines.shape[:-1]
    if 0 in outer:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    first = np.asarray(func1d(lines[(*(0,) * len(outer), ...)], *args, **kwargs))
    made = np.empty((*outer, *first.shape), first.dtype)
    made[(0,) * len(outer)] = first
    for place in range(1, np.prod(outer, dtype=int) if outer else 1):
        index = indices_at(place, outer)
        made[index] = np.asarray(func1d(lines[index], *args, **kwargs))
    inner = tuple(range(len(outer), made.ndim))
    return np.moveaxis(laid_out_like(made, first), inner, tuple(range(along, along + first.ndim)))


@declare(np.piecewise, compiled=True, split="arrays")
def _piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    x, conditions = np.asarray(x), np.asarray(condlist, bool)
    if conditions.ndim == x.ndim < 2:
        conditions = conditions[None]
    if conditions.ndim != x.ndim + 1:
        unsupported("the conditions of `piecewise` have other axes than `x`", "give a list of arrays of its shape")
    if not 0 <= len(funclist) - len(conditions) <= 1:
        raise ValueError(f"with {len(conditions)} conditions, as many functions are expected, or one more")
    if conditions.shape[1:] != x.shape:
        raise IndexError("boolean index did not match indexed array")
    made = np.zeros(x.shape, x.dtype)
    for position, function in enumerate(tuple(funclist)):
        places = np.flatnonzero(conditions[position] if position < len(conditions) else ~np.any(conditions, 0))
        if not callable(function):
            made.reshape(made.size)[places] = function
        elif len(places):
            made.reshape(made.size)[places] = function(flattened(x)[places], *args, **kw)
    return laid_out_like(made, x)


@dataclass(eq=False)
class Vectorized(Composite):
    function: Any
    dtype: Any  # None if the first result decides

    python_type = stands_for(np.vectorize)


@declare(np.vectorize)
def _vectorize(pyfunc: Any, otypes: Any = None) -> Vectorized:
    if otypes is None:
        return Vectorized(pyfunc, None)
    if len(given := items(otypes)) != 1:
        _refuse_several_results()
    return Vectorized(pyfunc, supported(static(given[0], "a dtype")))


@declare(instances=np.vectorize)
def _import_vectorized(fetched: Fetched) -> Any:
    inputs = current_inputs()
    if not has_plain_settings(fetched.object):
        inputs.expect_unusable(fetched, has_plain_settings)
        problem = "is a `np.vectorize` with `excluded`, `cache`, `signature` or several results"
        return Poison(problem, "call its function in a loop", born=0)
    inputs.expect(fetched, Layout(Kind.INSTANCE, np.vectorize))
    inputs.expect(inputs.computed(fetched, has_plain_settings), Layout(Kind.EQUAL, True))
    dtype = inputs.bring(inputs.computed(fetched, output_type_of))
    return Vectorized(inputs.bring(inputs.attribute(fetched, "pyfunc")), dtype)


def _refuse_several_results() -> None:
    refuse("`np.vectorize` of a function with several results is not supported", "vectorize one function for each")


@declare()
def _dtype_of_result(found: Any) -> Any:
    if issubclass(python_type(found), tuple):
        _refuse_several_results()
    return call(np.asarray, found).value.dtype


@declare()
def _in_calling_order(*arguments: Any) -> tuple[Any, ...]:
    """NumPy goes through memory, and a function with effects would show that."""
    arrays = tuple(call(np.asarray, x) for x in arguments)
    if not all(map(is_in_c_order, arrays)):
        refuse("`np.vectorize` is given an array that may not be in C order", "pass a `.copy()` of it")
    return arrays


@declare(method=(np.vectorize, "__call__"))
def _call_vectorized(vectorized: Vectorized, /, *arguments: Any) -> Any:
    if not arguments:
        return call(vectorized.function)
    return call(_for_each_element, vectorized.function, vectorized.dtype, _in_calling_order(*arguments))


@declare(compiled=True)
def _for_each_element(function: Any, dtype: Any, arrays: Any) -> Any:
    """The call that finds the dtype is given NumPy's scalars, and the others Python's numbers."""
    shape = np.broadcast_shapes(*[x.shape for x in arrays])
    if dtype is None:
        if 0 in shape:
            raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
        dtype = _dtype_of_result(function(*[x[(0,) * x.ndim] for x in arrays]))
    return _filled(function, dtype, shape, tuple([np.broadcast_to(x, shape) for x in arrays]))


@declare(compiled=True, split="arrays")
def _filled(function: Any, dtype: Any, shape: Any, arrays: Any) -> Any:
    made = np.empty(shape, dtype)
    for index in np.ndindex(shape):
        made[index] = function(*[x[index].item() for x in arrays])
    return made
