"""`array.flat`, and the functions that take an array's elements as one row."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from lantern.compiler.library.numpy.indexing import get_item
from lantern.compiler.library.numpy.operands import array_rule, axis_of, numbers, require_writeable, unsupported
from lantern.compiler.library.numpy.positions import all_indices, indices_at, shape_tuple
from lantern.compiler.library.numpy.rows import flattened
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.iteration import Iterator, Sequence, iterator
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import Composite, NDArray, stands_for


@dataclass(eq=False)
class Flat(Composite):
    array: NDArray
    elements: Iterator

    python_type = stands_for(np.flatiter)


@declare(attribute=(np.ndarray, "flat"))
def _flat(a: NDArray) -> Flat:
    indices = all_indices(numbers(shape_of(a.value)))
    return Flat(a, iterator(Sequence(indices.length, lambda place: get_item(a, indices.item(place)))))


declare(method=(np.flatiter, "__iter__"))(lambda flat: flat.elements)
declare(method=(np.flatiter, "__len__"))(lambda flat: call(np.size, flat.array))


@declare(compiled=True)
def _indices_of(a: Any, place: Any) -> Any:
    if not -a.size <= place < a.size:
        raise IndexError(f"index {place} is out of bounds for size {a.size}")
    return indices_at(int(place) + a.size if place < 0 else int(place), a.shape)


@declare(compiled=True)
def _is_integer(key: Any) -> Any:
    return isinstance(key, (int, np.integer)) and not isinstance(key, bool)


@declare(compiled=True)
def _places(a: Any, key: Any) -> Any:
    if key is ...:
        return np.arange(a.size)
    if isinstance(key, slice):
        return np.arange(*key.indices(a.size))
    if not isinstance(key, (np.ndarray, list)) or np.ndim(key) == 0:
        unsupported("this index of `.flat` is not supported", "use an integer, a slice, or an array with axes")
    places = np.asarray(key)
    if places.dtype == bool:
        if places.shape != (a.size,):
            raise IndexError("boolean index did not match indexed flat iterator")
        return np.flatnonzero(places)
    if places.dtype.kind in "fc" and (isinstance(key, np.ndarray) or places.size):
        raise IndexError("arrays used as indices must be of integer (or boolean) type")
    return np.array(places, np.intp)


@declare(compiled=True, split="arrays")
def _get(a: Any, key: Any) -> Any:
    return a[_indices_of(a, key)] if _is_integer(key) else flattened(a)[_places(a, key)]


@array_rule
def check_writeable(a: NDArray) -> None:
    require_writeable(a)


@declare(compiled=True)
def _scatter(a: Any, places: Any, values: Any) -> None:
    """The values repeat. Each is read when its turn comes, which shows if they are a view of the array."""
    for step in range(len(places) if values.size else 0):
        a[_indices_of(a, places[step])] = values[indices_at(step % values.size, values.shape)]


@declare(compiled=True, split="arrays")
def _set(a: Any, key: Any, value: Any) -> None:
    check_writeable(a)
    if _is_integer(key):
        a[_indices_of(a, key)] = value
    else:
        _scatter(a, flattened(_places(a, key)), np.asarray(value, a.dtype))


declare(method=(np.flatiter, "__getitem__"), split="none")(lambda flat, key: call(_get, flat.array, key))
declare(method=(np.flatiter, "__setitem__"), split="none")(lambda flat, key, value: call(_set, flat.array, key, value))


@declare(np.put, compiled=True, split="arrays")
def _put(a: Any, ind: Any, v: Any) -> None:
    if not isinstance(a, np.ndarray) or (isinstance(ind, np.ndarray) and ind.dtype.kind in "fc"):
        raise TypeError("`put` needs an array, and integers as indices")
    check_writeable(a)
    _scatter(a, flattened(np.array(ind, np.intp)), np.array(v, a.dtype))


declare(method=(np.ndarray, "put"))(lambda a, indices, values: call(np.put, a, indices, values))


@declare(np.resize, compiled=True, split="arrays")
def _resize(a: Any, new_shape: Any) -> Any:
    source, made = flattened(a), np.zeros(shape_tuple(new_shape), np.asarray(a).dtype)
    if len(source):
        flat, (copies, rest) = made.reshape(made.size), divmod(made.size, len(source))
        flat[: made.size - rest].reshape(copies, len(source))[:] = source
        flat[made.size - rest :] = source[:rest]
    return made


@declare(np.compress, compiled=True, split="arrays")
def _compress(condition: Any, a: Any, axis: Any = None) -> Any:
    if np.ndim(condition) != 1:
        raise ValueError("condition must be a 1-d array")
    return np.take(a, np.flatnonzero(condition), None if axis is None else axis_of(axis, np.ndim(a)))


declare(method=(np.ndarray, "compress"))(lambda a, condition, axis=None: call(np.compress, condition, a, axis))


@declare(np.extract, compiled=True, split="arrays")
def _extract(condition: Any, arr: Any) -> Any:
    return flattened(arr)[np.flatnonzero(condition)]
