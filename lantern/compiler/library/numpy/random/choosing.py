"""`choice`. Which elements are chosen has no derivative, and the elements themselves keep theirs."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.random import Generator, RandomState

from lantern.compiler.library.numpy.random.bits import fraction, up_to
from lantern.compiler.library.numpy.random.draws import random_order
from lantern.compiler.library.numpy.random.random_state import is_legacy
from lantern.compiler.library.slopes import detached
from lantern.compiler.stage.rules import declare

# `Generator` shuffles a population of more than this many, if it is to take more than a small share.
_LARGE_POPULATION = 10_000
_VACANT = -1


@declare(compiled=True)
def _weights(p: Any, count: int) -> Any:
    len(p)  # NumPy raises TypeError for a number
    is_single = isinstance(p, np.ndarray) and p.dtype == np.float32
    weights = np.array(detached(np.asarray(p)), np.float64)
    if weights.shape != (count,):
        raise ValueError("'p' must be a vector with the size of 'a'")
    if not np.all(weights >= 0):
        raise ValueError("probabilities are negative or contain NaN")
    if not abs(np.sum(weights) - 1) <= np.sqrt(np.finfo(np.float32 if is_single else np.float64).eps):
        raise ValueError("probabilities do not sum to 1")
    return weights


@declare(compiled=True)
def _by_weight(generator: Any, weights: Any, places: Any, replace: Any) -> None:
    """Without replacement, each round draws as many as are missing, and keeps those that are new."""
    if not replace and np.sum(weights > 0) < len(places):
        raise ValueError("Fewer non-zero entries in p than size")
    found = 0
    while found < len(places):
        edges = np.cumsum(weights)
        edges = edges / edges[-1]
        for _ in range(len(places) - found):
            place = np.searchsorted(edges, fraction(generator), "right")
            if replace or weights[place] > 0:
                places[found] = place
                found += 1
            if not replace:
                weights[place] = 0


@declare(compiled=True)
def _place_up_to(generator: Any, largest: int) -> int:
    return int(up_to(generator, np.uint64(largest)))


@declare(compiled=True)
def _shuffle_down_to(generator: Any, items: Any, first: int) -> None:
    for last in range(len(items) - 1, first - 1, -1):
        other = _place_up_to(generator, last)
        items[last], items[other] = items[other], items[last]


@declare(compiled=True)
def _is_added(table: Any, item: int) -> bool:
    """To a hash table, unless it is there already."""
    slot = item % len(table)
    while table[slot] != _VACANT and table[slot] != item:
        slot = (slot + 1) % len(table)
    is_new, table[slot] = bool(table[slot] == _VACANT), item
    return is_new


@declare(compiled=True)
def _distinct(generator: Any, count: int, places: Any, shuffle: Any) -> None:
    first = count - len(places)
    if is_legacy(generator):
        places[:] = random_order(generator, count)[: len(places)]
    elif count > _LARGE_POPULATION and len(places) > count // (50 if shuffle else 20):
        population = np.arange(count)
        _shuffle_down_to(generator, population, max(first, 1))
        places[:] = population[first:]
    else:  # Floyd's algorithm
        taken = np.full(2 * len(places) + 1, _VACANT)
        for last in range(first, count):
            place = _place_up_to(generator, last)
            if not _is_added(taken, place):
                place = last
                _is_added(taken, last)
            places[last - first] = place
        if shuffle:
            _shuffle_down_to(generator, places, 1)


@declare(method=(Generator, "choice"), compiled=True, split="arrays")
def _choice(
    generator: Any,
    /,
    a: Any,
    size: Any = None,
    replace: Any = True,
    p: Any = None,
    axis: Any = 0,
    shuffle: Any = True,
) -> Any:
    return _chosen(generator, np.asarray(a), size, replace, p, axis, shuffle)


@declare(method=(RandomState, "choice"), compiled=True, split="arrays")
def choice(generator: Any, /, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
    if np.ndim(a) > 1:
        raise ValueError("a must be 1-dimensional")
    return _chosen(generator, np.asarray(a), size, replace, p, 0, True)


@declare(compiled=True, split="arrays")
def _chosen(generator: Any, a: Any, size: Any, replace: Any, p: Any, axis: Any, shuffle: Any) -> Any:
    if a.ndim == 0 and a.dtype.kind == "f":
        raise ValueError("a must be a sequence or an integer")
    count = a.shape[axis] if a.ndim else int(a)
    made = np.empty(() if size is None else size, np.int64)
    places = made.reshape(made.size)
    if count <= 0 and len(places):
        raise ValueError("a must be positive, or not empty, unless no samples are taken")
    if not replace and len(places) > count:
        raise ValueError("Cannot take a larger sample than population when 'replace=False'")
    if p is not None:
        _by_weight(generator, _weights(p, count), places, replace)
    elif replace:
        for index in range(len(places)):
            places[index] = _place_up_to(generator, count - 1)
    else:
        _distinct(generator, count, places, shuffle)
    if a.ndim == 0:
        return made.item() if size is None else made
    return np.take(a, made, axis) if size is None else np.asarray(np.take(a, made, axis))
