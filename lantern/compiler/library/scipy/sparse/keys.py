"""What an index of a sparse matrix selects."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from scipy import sparse

from lantern.compiler.library.numpy.matrices import plain_array
from lantern.compiler.library.scipy.limits import refuse_if, refuse_use
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import is_static


@declare()
def is_everything(key: Any) -> bool:
    return isinstance(key, slice) and is_static(key) and key == slice(None)


@declare(compiled=True)
def is_one(key: Any) -> Any:
    return isinstance(key, int | np.integer) or (isinstance(key, np.ndarray) and key.ndim == 0)


@declare(compiled=True)
def place_of(key: Any, size: Any) -> Any:
    place = operator.index(key)
    if not -size <= place < size:
        raise IndexError(f"index ({place}) out of range")
    return place + size if place < 0 else place


@declare(compiled=True, split="arrays")
def places_of(key: Any, size: Any) -> Any:
    if isinstance(key, slice):
        return np.arange(size)[key]
    places = np.asarray(plain_array(key))
    if places.dtype == bool:
        if places.shape != (size,):
            raise IndexError(f"a mask of shape {places.shape} does not fit an axis of {size}")
        return np.flatnonzero(places)
    if places.dtype.kind not in "iu":
        refuse_if(places.size > 0, "a sparse matrix is indexed by floats", "convert them to integers")
    places = places.astype(np.int64)
    if np.any((places < -size) | (places >= size)):
        raise IndexError("an index is out of range")
    return np.where(places < 0, places + size, places)


@declare(compiled=True)
def run_of(key: Any, size: Any) -> Any:
    """The first place and the count, or None if the key may take others than neighbours."""
    if is_one(key):
        return place_of(key, size), 1
    if not isinstance(key, slice) or key.step is not None:
        return None
    places = range(size)[key]
    return places.start, len(places)


@declare(compiled=True)
def split_key(key: Any, ndim: int) -> Any:
    """One for the rows and one for the columns."""
    keys = key if isinstance(key, tuple) else (key,)
    if any(each is None or sparse.issparse(each) for each in keys):
        refuse_use("sparse", "`None` or a sparse matrix as an index", "use `reshape`, or `nonzero`")
    if len(keys) == 1 and isinstance(keys[0], np.ndarray) and keys[0].dtype == bool and keys[0].ndim == 2:
        refuse_use("sparse", "a mask of two axes", "index by `np.nonzero` of it")
    keys = tuple(slice(None) if each is Ellipsis else each for each in keys)
    if len(keys) > ndim:
        raise IndexError("too many indices for a sparse matrix")
    return (0, *keys) if ndim == 1 else (*keys, slice(None))[:2]


@declare(compiled=True)
def grid(keys: Any, shape: Any) -> Any:
    """The row and the column of each element that the two keys select, as matrices of one shape."""
    rows, columns = places_of(keys[0], shape[0]), places_of(keys[1], shape[1])
    if isinstance(keys[0], slice) or (isinstance(keys[1], slice) and rows.ndim < 2):
        rows = rows.reshape(-1, 1)
    if rows.ndim > 2 or columns.ndim > 2:
        raise IndexError("an index of a sparse matrix has at most two axes")
    return np.broadcast_arrays(np.atleast_2d(rows), np.atleast_2d(columns))
