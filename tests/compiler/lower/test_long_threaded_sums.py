"""A sum whose terms the threads compute keeps only a strip of them in memory."""

import math

import numpy as np

from lantern.compiler.lower.thread_loops import LONGEST_STRIP
from tests.oracle import check_gradients, check_values, raising


def test_a_loop_that_fails_early_needs_no_memory_for_the_rest():
    def total(x, n):
        s = 0.0
        for i in range(n):
            s += math.exp(x[i])
        return s

    check_values(total, (np.ones(9), 9), raising(IndexError, np.ones(9), 10**13))


def test_a_recurrence_passes_from_strip_to_strip():
    def total(h, n):
        s, i = 0.0, -1
        for i in range(n):
            s = 0.99999 * s + math.sin(i * h) * 1e-3 + 1e-9 * i
        return s + i * 1e-6

    check_gradients(total, *((1e-6, n) for n in (-1, 0, LONGEST_STRIP, 2 * LONGEST_STRIP + 5)), step=1e-9)
