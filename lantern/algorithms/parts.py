"""Steps between compiled calls, on arrays that are whole or whose rows are divided among workers.

Each is NumPy on a worker's own part, and at most two exchanges, so none waits for the compiler.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeGuard

import numpy as np
import scipy.sparse
from sklearn.utils import _safe_indexing

from lantern.distributed.matrix import Matrix, Rows

HALVINGS = 64


def is_split(x: Any) -> TypeGuard[Matrix]:
    return isinstance(x, Matrix)


def is_sparse(x: Any) -> bool:
    return scipy.sparse.issparse(own(x))


def own(x: Any) -> Any:
    return x._own if is_split(x) else x


def whole(x: Any) -> Any:
    return x.collect() if is_split(x) else x


def like(x: Any, part: Any, axis: int = 0) -> Any:
    """`part` has an item along `axis` for each of this worker's rows of `x`."""
    if not is_split(x):
        return part
    if scipy.sparse.issparse(part):
        return Matrix(x._holders, x._rows, part)
    if part.dtype.kind not in "biufc":
        raise TypeError(f"A matrix on Spark holds only numbers, not {part.dtype}. Number the labels first.")
    return Matrix(x._holders, x._rows, np.ascontiguousarray(part), axis)


def full(x: Any, value: Any, *columns: int) -> Any:
    """With a row for each row of `x`."""
    return like(x, np.full((own(x).shape[0], *columns), value, np.float64))


def share_of(values: Any, x: Any) -> Any:
    """This worker's rows of `values`, which has as many as `x`."""
    if not is_split(x):
        return whole(values)
    if is_split(values) and values._rows.counts == x._rows.counts:
        return values._own
    first = sum(x._rows.counts[: x._holders.rank])
    return _rows_of(whole(values), first, first + x._own.shape[0])


def by_rows(function: Callable[..., Any], *values: Any) -> Any:
    """For a function that treats each row alone, and gives a matrix or a tuple of them."""
    if (first := next(filter(is_split, values), None)) is None:
        return function(*values)
    if any(x._axis for x in filter(is_split, values)):
        raise ValueError("Expected a matrix that is divided among the workers by its rows, but got its transpose.")
    parts, count = [share_of(x, first) for x in values], first._own.shape[0]
    if len(first) and not count:  # scikit-learn's checks refuse an array with no rows
        parts = [
            _one_blank_row(part) if is_split(x) else _rows_of(x, 0, 1) for x, part in zip(values, parts, strict=True)
        ]
    found = function(*parts)
    joined = [like(first, x if count else x[:0]) for x in (found if isinstance(found, tuple) else [found])]
    return tuple(joined) if isinstance(found, tuple) else joined[0]


def _rows_of(values: Any, start: int, stop: int) -> Any:
    is_indexable = hasattr(values, "iloc") or isinstance(values, list)
    values = values.tocsr() if scipy.sparse.issparse(values) else values if is_indexable else np.asarray(values)
    return _safe_indexing(values, np.arange(start, stop))


def _one_blank_row(part: Any) -> Any:
    if not scipy.sparse.issparse(part):
        return np.zeros((1, *part.shape[1:]), part.dtype)
    return scipy.sparse.csr_array((part.data, part.indices, np.zeros(2, part.indptr.dtype)), (1, part.shape[1]))


def looked_up(table: np.ndarray, positions: Any) -> Any:
    return like(positions, table[own(positions)])


def combined(x: Any, term: Any, combine: np.ufunc = np.add) -> Any:
    """Of the terms that the workers have each made from their rows of `x`."""
    return x._holders.reduced(np.asarray(term), combine)[()] if is_split(x) else term


def total(x: Any) -> Any:
    """The sum of the rows."""
    return combined(x, own(x).sum(axis=0))


def dot(weights: Any, x: Any) -> Any:
    return combined(x, own(weights) @ own(x))


def mean(x: Any) -> Any:
    """Of all the elements."""
    return combined(x, x._own.sum()) / x.size if is_split(x) else x.mean()


def everywhere(marks: Any) -> bool:
    return bool(combined(marks, own(marks).all(), np.minimum))


def extremes(x: Any) -> tuple[Any, Any]:
    least, most = own(x).min(initial=np.inf), own(x).max(initial=-np.inf)
    return combined(x, least, np.minimum), combined(x, most, np.maximum)


def totals_by(labels: Any, weights: Any, count: int) -> np.ndarray:
    """With no `weights`, it counts the rows."""
    return combined(labels, np.bincount(own(labels), own(weights), count).astype(np.float64))


def counts_among(x: Any, count: int) -> tuple[int, ...]:
    """What each worker that holds a part of `x` has given."""
    if not is_split(x):
        return (count,)
    return tuple(combined(x, count * (np.arange(len(x._rows.counts)) == x._holders.rank)).tolist())


def stacked(x: Any, part: Any) -> Any:
    """The arrays of any length that the workers have made from their rows of `x`, end to end. They stay in place."""
    return Matrix(x._holders, Rows(counts_among(x, len(part))), np.ascontiguousarray(part)) if is_split(x) else part


def distinct(x: Any) -> np.ndarray:
    found = np.unique(own(x))
    return np.unique(stacked(x, found).collect()) if is_split(x) else found


def standard_normal(x: Any, count: int, state: np.random.RandomState) -> np.ndarray:
    """This worker's `count` of the numbers that one process would draw for all of `x`."""
    rank, found = x._holders.rank if is_split(x) else 0, np.zeros(0)
    for worker, size in enumerate(counts_among(x, count)):
        drawn = state.standard_normal(size)
        found = drawn if worker == rank else found
    return found


def percentiles(x: Any, percents: list[float]) -> np.ndarray:
    """Split rows cannot be sorted together, so each value is closed in on by counting those below a guess."""
    if not is_split(x):
        return np.percentile(x, percents)
    places, ordered = np.array(percents) / 100 * (len(x) - 1), np.sort(x._own)
    ranks = np.array([np.floor(places), np.ceil(places)])
    low, high = (np.full(ranks.shape, each) for each in extremes(x))
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        is_high = combined(x, np.searchsorted(ordered, middle, side="right")) > ranks
        low, high = np.where(is_high, low, middle), np.where(is_high, middle, high)
    return high[0] + (places - ranks[0]) * (high[1] - high[0])
