"""In-place writes, views and aliases."""

import numpy as np


def augmented_or_rebound(x, in_place):
    """a += b is seen through every alias of a; a = a + b is not, and scalars never alias."""
    a = x * 2.0
    alias = a
    s = x[0]
    t = s
    if in_place:
        a += x * x
    else:
        a = a + x * x
    s += 1.0
    return np.sum(alias * a) + s * t


def overwrite_after_use(x, sweeps):
    """The argument is overwritten after its old values entered products the gradient needs."""
    energy = np.sum(x * x * x)
    for _ in range(sweeps):
        for i in range(len(x)):
            x[i] = np.sin(x[i] * x[i - 1]) + 0.5
    return energy * np.sum(x)


def overlapping_slices(x, mode):
    """Assignments between overlapping slices act as if the right side were copied first."""
    y = x * x
    if mode == 0:
        y[1:] = y[:-1]
    elif mode == 1:
        y[1:] += y[:-1]
    else:
        y[:] = y[::-1]
        y *= y[0:1]
    return np.sum(y * x * np.arange(1.0, len(x) + 1.0))


def write_through_views(m, k):
    """Writes through row, column and transposed views reach the base; a read element is a snapshot."""
    w = m * 1.0
    row = w[k]
    column = w[:, k]
    corner = w[k, k]
    row *= corner
    column += 1.0
    w.T[0, -1] = row[0] * column[-1]
    return np.sum(w * m) + corner * row[k]


def _scaled_copy_then_dot(out, source, factor):
    total = 0.0
    for i in range(len(out)):
        out[i] = factor * source[i - 1]
        total += out[i] * source[i]
    return total


def same_buffer_twice(x, a, b):
    """Two parameters may be one array, and buffers passed as plain data come to carry gradient."""
    first = _scaled_copy_then_dot(a, b, x)
    return first + x * np.sum(b * b)


def swaps(x, i, j):
    """Tuple assignment reads all its sources first, yet swapping two row views duplicates a row."""
    a, b = x[0, 0], x[1, 1]
    for _ in range(3):
        a, b = b, 0.5 * a * b + 0.1
    x[i, 0], x[j, 1] = x[j, 1], x[i, 0]
    x[i], x[j] = x[j], x[i]
    return a * np.sum(x[0] * x[1]) + b * x[2, 0]


def repeated_index_writes(x, idx):
    """With repeated indices, = keeps the last value, += applies once, and np.add.at applies all."""
    stored = np.zeros(3)
    bumped = np.ones(3)
    summed = np.zeros(3)
    stored[idx] = x
    bumped[idx] += x * x
    np.add.at(summed, idx, x)
    return np.sum(stored * bumped) + np.sum(summed * summed)


def _damp(v):
    v *= 0.5
    return v[0]


def effects_inside_expression(x, use_name):
    """A call that mutates an array mid-expression affects bare names but not finished temporaries."""
    y = x + 1.0
    if use_name:
        z = y + _damp(y)
    else:
        z = (y * y) + _damp(y)
    before = y * x
    y[0] = 3.0
    return np.sum(z * y) + np.sum(before)


def double_buffer(x, steps):
    """Two buffers trade names each step, are cleared and reused; one of them is the argument."""
    current = x
    spare = np.zeros_like(x)
    for _ in range(steps):
        spare[:] = 0.0
        for i in range(1, len(x)):
            spare[i] += current[i] * current[i - 1]
            spare[i - 1] += 0.5 * current[i]
        current, spare = spare, current
    return np.sum(current * current) + x[1]


_SHARED = np.array([0.5, -1.0, 2.0])
_GRID = np.array([[0.5, -1.0, 0.3], [1.2, 0.7, -0.4], [0.9, 0.2, 1.1]])

CASES = {
    augmented_or_rebound: [(np.array([0.5, -1.2, 0.8]), True), (np.array([0.5, -1.2, 0.8]), False)],
    overwrite_after_use: [(np.array([0.5, -1.2, 0.8]), 2), (np.array([0.5, -1.2, 0.8]), 0), (np.array([0.9]), 3)],
    overlapping_slices: [(np.array([0.5, -1.2, 0.8, 1.5]), mode) for mode in (0, 1, 2)],
    write_through_views: [(_GRID.copy(), 0), (_GRID.copy(), -1), (np.asfortranarray(_GRID), 1)],
    same_buffer_twice: [(0.7, np.zeros(3), _SHARED.copy()), (0.7, _SHARED, _SHARED)],
    swaps: [(_GRID.copy(), 0, 1), (_GRID.copy(), 2, 2), (_GRID.copy(), -1, 0)],
    repeated_index_writes: [
        (np.array([0.5, -1.2, 0.8]), np.array([2, 0, 1])),
        (np.array([0.5, -1.2, 0.8, 1.5]), np.array([1, 1, -1, 2])),
    ],
    effects_inside_expression: [(np.array([0.5, -1.7, 0.8]), True), (np.array([0.5, -1.7, 0.8]), False)],
    double_buffer: [(np.array([0.5, -1.2, 0.8, 0.6]), steps) for steps in (0, 1, 4)],
}
