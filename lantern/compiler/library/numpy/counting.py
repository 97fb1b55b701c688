"""Counts, distinct values and membership."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from lantern.compiler.library.numpy.rows import common_dtype, flattened, shaped
from lantern.compiler.library.numpy.search_kernels import (
    counted_marks,
    has_kernels_for,
    is_long_in_memory,
    sorted_by_kernel,
)
from lantern.compiler.library.numpy.sorting import precedes
from lantern.compiler.library.slopes import detached
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.rules import declare

_WHOLE_COUNT = type(np.count_nonzero([]))  # a Python `int` before NumPy 2.3
_SHORTEST_BLOCK = 4096


@declare(np.count_nonzero, compiled=True, split="arrays")
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    if axis is None and not keepdims and is_long_in_memory(a, "b"):
        return _WHOLE_COUNT(counted_marks(a))
    count = np.sum(np.asarray(a) != 0, axis, keepdims=keepdims)
    return _WHOLE_COUNT(count) if axis is None and not keepdims else count


@declare()
def _asked_for(flag: Any) -> bool:
    return bool(static(flag, "which results `np.unique` returns"))


@declare(np.unique, compiled=True, split="arrays")
def _unique(ar: Any, return_index: Any = False, return_inverse: Any = False, return_counts: Any = False) -> Any:
    """Of equal elements, the first has the derivative."""
    ar = np.asarray(ar)
    flat = flattened(ar)
    if _asked_for(return_index) or _asked_for(return_inverse):
        order = np.argsort(flat)
        ranked = flat[order]
    else:
        ranked = np.sort(flat)
    is_first = np.ones(len(flat), np.bool)
    is_first[1:] = precedes(ranked[:-1], ranked[1:])
    starts = np.flatnonzero(is_first)
    found: Any = (ranked[starts],)
    if _asked_for(return_index):
        found += (order[starts],)
    if _asked_for(return_inverse):
        inverse = np.empty(len(flat), np.intp)
        inverse[order] = np.cumsum(is_first) - 1
        found += (np.asarray(shaped(inverse, ar.shape)),)
    if _asked_for(return_counts):
        stops = np.full(len(starts), len(flat))
        stops[:-1] = starts[1:]
        found += (stops - starts,)
    return found if len(found) > 1 else found[0]


@declare(compiled=True)
def _is_dense(members: Any, sought: Any) -> Any:
    """Whether they are integers so close together that a table of them all costs no more than the arrays do."""
    if members.dtype.kind not in "iu" or sought.dtype.kind not in "iu" or common_dtype(members, sought) != np.int64:
        return False
    return len(members) > 0 and float(np.max(members)) - float(np.min(members)) < 8 * (len(members) + len(sought))


@declare(np.isin, compiled=True, split="arrays")
def _isin(element: Any, test_elements: Any, assume_unique: Any = False, invert: Any = False) -> Any:
    element = np.asarray(element)
    sought, members = flattened(element), flattened(test_elements)
    found = np.zeros(len(sought), np.bool)
    if _is_dense(members, sought):
        low, high = np.int64(np.min(members)), np.int64(np.max(members))
        table = np.zeros(high - low + 1, np.bool)
        for member in members:
            table[member - low] = True
        for index, value in enumerate(sought):
            found[index] = table[np.clip(value, low, high) - low] & (low <= value) & (value <= high)
    elif len(members):
        ranked = np.sort(members)
        found[:] = ranked[np.minimum(np.searchsorted(ranked, sought), len(ranked) - 1)] == sought
    return np.asarray(shaped(found != bool(invert), element.shape))


@declare(np.bincount, compiled=True, split="arrays")
def _bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    bins = np.asarray(x)
    if bins.ndim != 1:
        raise ValueError("the array to count must have one axis")
    if bins.dtype.kind == "f" and isinstance(x, np.ndarray):
        raise TypeError("Cannot cast array data from a float type to dtype('int64') according to the rule 'safe'")
    bins = np.asarray(bins, np.intp)
    if operator.index(minlength) < 0:
        raise ValueError("'minlength' must not be negative")
    if len(bins) == 0:
        return np.zeros(minlength, np.intp)  # even with weights
    least, most = np.min(bins), np.max(bins)
    if least < 0:
        raise ValueError("'list' argument must have no negative elements")
    if weights is not None and np.shape(weights) != bins.shape:
        raise ValueError("The weights and list don't have the same length.")
    totals = np.zeros(max(int(most) + 1, minlength), np.intp if weights is None else np.float64)
    np.add.at(totals, bins, 1 if weights is None else np.asarray(weights, np.float64))
    return totals


@declare(compiled=True)
def _even_edges(values: Any, count: Any, limits: Any) -> Any:
    if not isinstance(count, (int, np.integer)):
        raise TypeError("`bins` must be an integer or an array")
    if count < 1:
        raise ValueError("`bins` must be positive, when an integer")
    if limits is not None:
        low, high = limits
    elif len(values):
        low, high = np.min(values), np.max(values)
    else:
        low, high = values.dtype.type(0), values.dtype.type(1)
    if not (np.isfinite(low) and np.isfinite(high) and low <= high):
        raise ValueError(f"the range [{low}, {high}] is not finite and increasing")
    dtype = common_dtype(low, high, values)
    margin = 0.5 if low == high else 0.0
    edges = np.linspace(low - margin, high + margin, count + 1).astype(dtype if dtype.kind == "f" else np.float64)
    if np.any(edges[:-1] >= edges[1:]):
        raise ValueError(f"Too many bins for data range. Cannot create {count} finite-sized bins.")
    return edges


@declare(compiled=True)
def _slots_among(edges: Any, values: Any) -> Any:
    """The first and last slots take what lies outside. The last bin includes its right edge."""
    slots = np.searchsorted(edges, values, "right")
    if len(edges):
        slots -= values == edges[-1]
    return slots


@declare(compiled=True)
def _slots_among_even(edges: Any, values: Any) -> Any:
    """The same, from an estimate that only rounding can make wrong."""
    slots, last = np.empty(len(values), np.intp), len(edges) - 1
    low, high = edges[0], edges[last]
    scale = last / (np.float64(high) - np.float64(low))
    for index, value in enumerate(values):
        if low <= value < high:
            estimate = (np.float64(value) - low) * scale
            slot = (estimate if estimate < last else np.float64(last - 1)).astype(np.intp)
            while value < edges[slot]:
                slot -= 1
            while value >= edges[slot + 1]:
                slot += 1
            slots[index] = slot + 1
        else:
            slots[index] = last if value == high else 0
    return slots


@declare(compiled=True)
def _counts_by_sorting(edges: Any, values: Any) -> Any:
    """A sort in vector lanes costs less than a search for each value. A block is long enough to repay its own."""
    below, block = np.zeros(len(edges), np.intp), max(_SHORTEST_BLOCK, 64 * len(edges))
    for start in range(0, len(values), block):
        ranked = sorted_by_kernel(values[None, start : start + block])[0]
        for index, edge in enumerate(edges):
            below[index] += np.searchsorted(ranked, edge, "right" if index == len(edges) - 1 else "left")
    return below[1:] - below[:-1]


@declare(np.histogram, compiled=True, split="arrays")
def _histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    a = np.asarray(a)
    if weights is not None and np.shape(weights) != a.shape:
        raise ValueError("weights should have the same shape as a.")
    edges = np.asarray(bins) if np.ndim(bins) else _even_edges(flattened(a), bins, range)
    if edges.ndim != 1 or np.any(edges[:-1] > edges[1:]):
        raise ValueError("`bins` must be 1d and increase monotonically, when an array")
    values = detached(flattened(a))
    if np.ndim(bins) and weights is None and has_kernels_for(values):
        counts = _counts_by_sorting(detached(edges), values)
    else:
        slots = (_slots_among if np.ndim(bins) else _slots_among_even)(detached(edges), values)
        amounts = np.intp(1) if weights is None else flattened(weights)
        totals = np.zeros(len(edges) + 1, amounts.dtype)
        np.add.at(totals, slots, amounts)
        counts = totals[1:-1].copy()
    return counts / np.diff(edges).astype(np.float64) / np.sum(counts) if density else counts, edges
