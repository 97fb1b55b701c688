"""Cases in which the passes on loop nests could take too much for granted."""

import math

import numpy as np
import pytest

from lantern.compiler.ops.control import is_counted
from tests.compiler.structure import optimised, own_loops
from tests.oracle import check_gradients, check_values, raising

VECTOR = np.random.default_rng(0).uniform(-1, 1, 24)
MATRIX = np.random.default_rng(1).uniform(0.1, 1, (6, 6))


def test_a_copy_made_in_a_function_does_not_see_later_writes():
    def program(x, n):
        a = np.zeros(len(x))
        a[:] = x

        def latest(depth):
            return a.copy() if depth == 0 else latest(depth - 1)

        before = latest(n)
        a[0] = 7.0
        return before[0] + a[0]

    check_values(program, (VECTOR, 2), (VECTOR, 3))


def test_what_a_function_saves_does_not_see_later_writes():
    def program(x, n):
        a = np.zeros(len(x))
        a[:] = np.cos(np.arange(len(x)))

        def descend(v, depth):
            if depth == 0:
                return v
            u = v
            for _ in range(n):
                u = u * a
            return descend(u, depth - 1)

        total = np.sum(descend(x, n))
        a[0] = 7.0
        return total + a[n]

    check_gradients(program, (VECTOR, 2), (VECTOR, 3))


def test_an_element_is_not_read_again_once_its_index_has_outlived_it():
    def program(x):
        m, total = x.copy(), 0.0
        for i in range(len(m)):
            r = 1 if m[i, 0] > 0.5 else 2
            m[1, i] = np.sum(m[i] ** 2) * 0.2
            total += m[r, i] ** 2
        return total

    check_gradients(program, (MATRIX,), (MATRIX[:5, :5].copy(),))


def stepping(x, row, n):
    table, p, total = np.arange(12).reshape(6, 2) % 2, 0, 0.0
    for _ in range(n):
        total += x[p]
        p += table[row].sum()
    return total


def settling(x, row, n):
    table, p, total = np.arange(12).reshape(6, 2) % 2, np.int64(0), 0.0
    for _ in range(n):
        total += x[p]
        p = table[row].sum()
    return total


def gathering(x, row, n):
    table, bins = np.arange(12).reshape(6, 2), np.zeros(8)
    for i in range(n):
        bins[table[row].sum() % 8] += x[i]
    return bins


@pytest.mark.parametrize("program", [stepping, settling, gathering])
def test_an_invariant_is_not_computed_ahead_of_its_checks(program):
    check_values(program, (VECTOR, 1, 3), (VECTOR, 2**44, 0), raising(IndexError, VECTOR, 2**44, 3))


def test_a_bound_is_not_computed_ahead_of_its_checks():
    def program(x, row, go):
        table, i, total = np.arange(12).reshape(6, 2), 0, 0.0
        while go:
            total += x[i]
            i += 1
            go = i < table[row].sum()
        return total

    check_values(program, (VECTOR, 1, True), (VECTOR, 2**44, False), raising(IndexError, VECTOR, 2**44, True))


@pytest.mark.optimised
def test_a_division_by_zero_ahead_of_a_loop_is_harmless():
    def program(x, n, d):
        p, total = 0, 0.0
        for i in range(n):
            total += x[i + 7 // d] + x[p] + x[5 % d]
            p += 2 // d
        return total + np.sum(x[: len(x) // d] * x[: len(x) % d]) if n > 5 else total

    check_values(program, (VECTOR, 3, 1), (VECTOR, 0, 0), raising(ZeroDivisionError, VECTOR, 3, 0))


def test_tiny_vectors_meet_slices_of_run_time_length_and_sums_that_keep_axes():
    def program(x):
        z = x[:3] * 1.0
        for i in range(len(x) - 3):
            z = z / (1 + np.sum(z * z, keepdims=True)) + np.sum(z, axis=()) * 0.1 + x[i : i + 3]
        return z[0]

    check_gradients(program, (VECTOR,), (VECTOR[:9].copy(),))


def test_a_loop_of_the_users_keeps_the_sign_of_a_zero():
    def program(x, n):
        angles = np.zeros(len(x))
        for i in range(len(x)):
            s = x[i] if x[i] > 0 else 0.0
            for _ in range(n):
                s = -s
            angles[i] = math.atan2(s, -1.0)
        return angles

    check_values(program, (VECTOR, 1), (VECTOR, 2))


def test_a_loop_over_a_list_is_counted_unless_it_may_change_a_length():
    def walk_over(x, grows):
        items, total = [x[i] * x[0] for i in range(len(x))], 0.0
        for n, item in enumerate(items):
            total = total * 0.5 + item
            if grows and n < 3:
                items.append(total)
        return total

    x = np.linspace(0.1, 1, 40)
    assert all(map(is_counted, own_loops(optimised(lambda x: walk_over(x, False), x))))
    assert not all(map(is_counted, own_loops(optimised(lambda x: walk_over(x, True), x))))
    check_gradients(lambda x: walk_over(x, False), (x,), (x[:0],), (x[:1],))
    check_gradients(walk_over, (x, True), (x[:2], True))
