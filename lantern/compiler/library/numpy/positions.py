"""Between the position of an element in C order and its indices, and arrays of indices."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library.numpy.creation import checked_sizes
from lantern.compiler.library.numpy.indexing import get_item
from lantern.compiler.library.numpy.operands import as_array, numbers, sizes_of
from lantern.compiler.library.python.arithmetic import as_int
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.views import product
from lantern.compiler.stage.iteration import Iterator, Sequence, iterator
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import number, python_type


@declare()
def indices_at(place: Any, shape: Any) -> tuple[Any, ...]:
    """The position must be that of an element."""
    rest, found, sizes = as_int(place), [], sizes_of(shape)
    for size in reversed(sizes[1:]):
        found.append(ew.remainder(rest, size))
        rest = ew.floor_divide(rest, size)
    return numbers([rest, *reversed(found)] if sizes else [])


def all_indices(shape: tuple[Any, ...]) -> Sequence:
    count = number(product(sizes_of(shape)), int)
    return Sequence(lambda: count, lambda place: indices_at(place, shape))


@declare(np.ndindex)
def _ndindex(*shape: Any) -> Iterator:
    is_packed = len(shape) == 1 and issubclass(python_type(shape[0]), tuple)
    return iterator(all_indices(numbers(checked_sizes(shape[0] if is_packed else shape))))


@declare(np.ndenumerate)
def _ndenumerate(arr: Any) -> Iterator:
    array = as_array(arr)
    indices = all_indices(numbers(shape_of(array.value)))
    return iterator(Sequence(indices.length, lambda place: (index := indices.item(place), get_item(array, index))))


@declare()
def shape_tuple(shape: Any) -> tuple[Any, ...]:
    return numbers(checked_sizes(shape))


@declare(compiled=True)
def _integers(indices: Any) -> Any:
    found = np.asarray(indices)
    if found.dtype.kind == "f":
        raise TypeError("only int indices permitted")
    return np.asarray(found, np.intp)


@declare(np.unravel_index, compiled=True, split="arrays")
def _unravel_index(indices: Any, shape: Any) -> Any:
    rest, sizes = _integers(indices), shape_tuple(shape)
    if np.any((rest < 0) | (rest >= np.prod(sizes))) or (rest.ndim and not sizes):
        raise ValueError(f"an index is out of bounds for an array of shape {sizes}")
    found: Any = ()
    for size in sizes[:0:-1]:
        quotient = rest // size
        found, rest = (rest - quotient * size, *found), quotient
    return (rest + 0, *found) if sizes else ()


@declare(np.ravel_multi_index, compiled=True, split="arrays")
def _ravel_multi_index(multi_index: Any, dims: Any) -> Any:
    sizes, place = shape_tuple(dims), np.intp(0)
    if len(multi_index) != len(sizes):
        raise ValueError(f"parameter multi_index must be a sequence of length {len(sizes)}")
    for axis, size in enumerate(sizes):
        index = _integers(multi_index[axis])
        if np.any((index < 0) | (index >= size)):
            raise ValueError("invalid entry in coordinates array")
        place = place * size + index
    return place


@declare(np.ix_, compiled=True, split="arrays")
def _ix(*args: Any) -> Any:
    found: Any = ()
    for given in args:
        line = np.asarray(given)
        if line.ndim != 1:
            raise ValueError("Cross index must be 1 dimensional")
        if line.dtype == bool:
            line = np.flatnonzero(line)
        elif line.dtype.kind == "f" and not isinstance(given, np.ndarray) and len(line) == 0:
            line = line.astype(np.intp)
        found += (line[(*(None,) * len(found), slice(None), *(None,) * (len(args) - len(found) - 1))],)
    return found


@declare(compiled=True)
def _matrix_shape(arr: Any) -> Any:
    if arr.ndim != 2:
        raise ValueError("input array must be 2-d")
    return arr.shape


@declare(np.tril_indices_from, compiled=True, split="arrays")
def _tril_indices_from(arr: Any, k: Any = 0) -> Any:
    rows, columns = _matrix_shape(arr)
    return np.tril_indices(rows, k, columns)


@declare(np.triu_indices_from, compiled=True, split="arrays")
def _triu_indices_from(arr: Any, k: Any = 0) -> Any:
    rows, columns = _matrix_shape(arr)
    return np.triu_indices(rows, k, columns)


@declare(np.diag_indices_from, compiled=True, split="arrays")
def _diag_indices_from(arr: Any) -> Any:
    if arr.ndim < 2 or arr.shape != arr.shape[:1] * arr.ndim:
        raise ValueError("input array must be at least 2-d, with all dimensions of equal length")
    return np.diag_indices(len(arr), arr.ndim)
