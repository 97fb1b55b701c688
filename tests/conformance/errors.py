"""Programs that raise for every listed argument tuple; RAISES names the exception."""

import math

import numpy as np


def index_past_either_end(x, k):
    """IndexError for an index beyond either end, even though the value read is never used."""
    unused = x[k]
    return np.sum(x * x)


def divide_by_python_zero(x, a, b):
    """ZeroDivisionError from float division and from integer modulo."""
    return x / (x - a) + 7 % b


def mismatched_lengths(x, y):
    """ValueError when two lengths differ and neither is one."""
    return np.sum(x * y)


def weights_must_be_positive(x):
    """AssertionError on a data-dependent condition partway through a loop."""
    total = 0.0
    for v in x:
        assert v > 0.0, "weights must be positive"
        total += v * v
    return total


def gives_up_after_writing(x, limit):
    """An explicit RuntimeError in a data-dependent branch; earlier writes to the argument remain."""
    for i in range(len(x)):
        x[i] *= 2.0
        if x[i] > limit:
            raise RuntimeError("limit exceeded")
    return np.sum(x)


def outside_math_domain(x):
    """ValueError from math.sqrt of a negative number and from math.log of zero."""
    return math.sqrt(x) + math.log(x)


def never_bound(x, n):
    """UnboundLocalError when the only assignment sits in a branch or loop that did not run."""
    for k in range(n):
        if x > k:
            found = x * k
    return found


RAISES = {
    index_past_either_end: IndexError,
    divide_by_python_zero: ZeroDivisionError,
    mismatched_lengths: ValueError,
    weights_must_be_positive: AssertionError,
    gives_up_after_writing: RuntimeError,
    outside_math_domain: ValueError,
    never_bound: UnboundLocalError,
}

CASES = {
    index_past_either_end: [(np.array([1.0, 2.0, 3.0]), 3), (np.array([1.0, 2.0, 3.0]), -4)],
    divide_by_python_zero: [(1.5, 1.5, 2), (1.5, 0.5, 0)],
    mismatched_lengths: [(np.ones(3), np.ones(2)), (np.ones(2), np.ones(0))],
    weights_must_be_positive: [(np.array([1.0, -2.0, 3.0]),), (np.array([np.nan]),)],
    gives_up_after_writing: [(np.array([0.5, 3.0, 1.0]), 4.0), (np.array([9.0, 0.1]), 4.0)],
    outside_math_domain: [(-1.0,), (0.0,)],
    never_bound: [(1.5, 0), (-1.5, 3)],
}
