"""Indexing, broadcasting and reductions."""

import numpy as np


def broadcast_decided_at_run_time(a, b):
    """Axes of length one stretch at run time, and the gradient is summed back to the input's shape."""
    c = a * b + np.sin(a)
    centred = c - np.mean(c, axis=1, keepdims=True)
    return np.sum(centred * centred) + np.sum(np.sum(c, axis=0) ** 2)


def slices_clamp_and_wrap(x, k):
    """Negative indices wrap, slice bounds clamp, -0 means the start, and empty slices sum to zero."""
    tail = x[-k:]
    head = x[:-k]
    backwards = x[k::-2]
    return np.sum(tail * tail) + 2.0 * np.sum(head) + backwards[0] * backwards[-1] + x[-1] * np.sum(x[k:100])


def gather_with_repeats(x, idx):
    """Reading one element through repeated or negative indices accumulates its gradient."""
    picked = x[idx]
    picked *= 2.0
    return np.sum(picked * picked * np.arange(1, len(idx) + 1)) + np.sum(x)


def unselected_side_is_singular(x, cut):
    """np.where discards NaN or infinite entries, and they must not leak into the gradient."""
    roots = np.where(x > cut, np.sqrt(x), 0.5 * x)
    entropy = np.where(x > cut, x * np.log(x), 0.0)
    return np.sum(roots) + np.sum(entropy)


def products_with_zeros(x):
    """prod and cumprod have ordinary finite gradients when entries are exactly zero."""
    return np.prod(x) + np.sum(np.cumprod(x) * np.arange(1.0, len(x) + 1.0))


def masks_and_order(x, cut):
    """A mask gives a data-dependent, maybe zero, length; sort and argmax route gradient by position."""
    chosen = x[x > cut]
    if chosen.size == 0:
        return np.max(x) * np.min(x) + np.sum(chosen)
    ranked = np.sort(chosen)
    return ranked[0] * np.mean(chosen) + x[np.argmax(x) - 1] * ranked[-1]


def view_or_copy_by_layout(m, transpose):
    """ravel gives a view of a C-ordered array and a copy otherwise, which decides where a write lands."""
    source = m.T if transpose else m
    flat = source.ravel()
    flat[1] = flat[1] * flat[2]
    return np.sum(m * m) + np.sum(flat * np.arange(flat.size))


_BLOCK = np.array([[0.5, -1.0, 0.3], [1.2, 0.7, -0.4]])

CASES = {
    broadcast_decided_at_run_time: [
        (np.array([[0.4, -0.9, 1.3]]), _BLOCK.copy()),
        (np.array([[0.4], [-0.9]]), _BLOCK.copy()),
        (_BLOCK.copy(), np.array([[1.7]])),
    ],
    slices_clamp_and_wrap: [(np.array([0.5, -1.2, 0.8, 1.5, 0.3]), k) for k in (2, 0, 9)],
    gather_with_repeats: [
        (np.array([0.5, -1.2, 0.8]), np.array([2, 0, 2, -1, 0])),
        (np.array([0.5, -1.2, 0.8]), np.zeros(0, dtype=np.int64)),
    ],
    unselected_side_is_singular: [
        (np.array([0.5, 1.2, 2.0]), 0.1),
        (np.array([0.5, -1.2, 2.0]), 0.1),
        (np.array([0.0, 1.2]), 0.1),
    ],
    products_with_zeros: [
        (np.array([0.5, -1.2, 2.0]),),
        (np.array([1.5, 0.0, 0.7, -2.0]),),
        (np.array([0.0, 1.3, 0.0]),),
    ],
    masks_and_order: [
        (np.array([1.9, -1.2, 0.8, 1.5]), 0.0),
        (np.array([0.5, -1.2, 0.8, 1.5]), 1.0),
        (np.array([0.5, -1.2, 0.8]), 3.0),
    ],
    view_or_copy_by_layout: [(_BLOCK.copy(), False), (_BLOCK.copy(), True), (np.asfortranarray(_BLOCK), True)],
}
