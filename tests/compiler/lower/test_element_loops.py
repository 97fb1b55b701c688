"""Fusion, zero-filling, tiny arrays and threads."""

import numpy as np
import pytest

import lantern
from tests.compiler.structure import element_loops, find, lowered, optimised, own_loops
from tests.oracle import check_gradients, check_values

RANDOM = np.random.default_rng(0)
X, GRID = RANDOM.random(20), RANDOM.random((7, 6))


def test_slices_and_a_reduction_share_one_loop():
    def roughness(x):
        return np.sum(np.tanh(x[2:] - 2.0 * x[1:-1] + x[:-2]) ** 2)

    program = lowered(roughness, X)
    assert len(element_loops(program)) == 1 and not find(program, "alloc")
    check_gradients(roughness, (X,), (X[:2],))


def test_a_temporary_with_two_consumers_is_never_stored():
    def moments(x):
        y = np.exp(x)
        return y.sum() * (y * y).sum()

    program = lowered(moments, X)
    assert len(element_loops(program)) == 1 and not find(program, "alloc")
    check_gradients(moments, (X,))


def test_a_loop_that_reads_ahead_of_another_is_kept_apart():
    def shifted(x, y):
        x[:-1] = np.exp(y[:-1])
        y[:-1] = x[1:]

    assert len(element_loops(lowered(shifted, X, -X))) == 2
    check_values(shifted, (X, -X))


def test_a_nest_over_whole_arrays_is_one_loop():
    def squash(grid):
        return np.tanh(grid)

    assert len(find(lowered(squash, GRID), "loop")) == 1
    check_values(squash, (GRID,), (GRID.T,), (GRID[:3],))


def test_an_adjoint_that_is_written_whole_is_not_zeroed():
    def halves(x):
        return np.sin(x[:10]).sum() + np.cos(x[10:]).sum()

    assert not find(lowered(lantern.grad(halves), X), "alloc", zeroed=True)
    check_gradients(halves, (X,))


def test_an_adjoint_with_a_gap_is_zeroed():
    def gap(x):
        return np.sin(x[:9]).sum() + np.cos(x[10:]).sum()

    assert find(lowered(lantern.grad(gap), X), "alloc", zeroed=True)
    check_gradients(gap, (X,))


def test_an_overlap_does_not_make_up_for_a_gap():
    def overlap(x):
        return np.sin(x[:10]).sum() + np.cos(x[8:18]).sum()

    assert find(lowered(lantern.grad(overlap), X), "alloc", zeroed=True)
    check_gradients(overlap, (X,))


def test_a_state_that_is_never_written_in_place_is_carried_as_a_value():
    def relax(x, n):
        state = x * 2.0
        for _ in range(n):
            state = np.tanh(state)
        return state.sum()

    assert not find(optimised(lantern.grad(relax), X, 3), "shadow")
    check_gradients(relax, (X, 3))


def test_tiny_arrays_become_scalars():
    def spin(turn, n):
        position = np.ones(3)
        for _ in range(n):
            position = turn @ position
            position = position / np.sqrt(position @ position)
        return position[0]

    turn = RANDOM.random((3, 3))
    for loop in own_loops(lowered(lantern.grad(spin), turn, 5)):
        assert not any(find(loop, name) for name in ("alloc", "loop", "matvec"))
    check_gradients(spin, (turn, 5))


def test_small_arrays_live_in_the_frame():
    def scratch(x, i):
        y = np.sin(x)
        return y[i] + y.sum()

    assert all(op.attrs.in_frame for op in find(lowered(scratch, X, 3), "alloc"))
    check_values(scratch, (X, 3))


@pytest.mark.parametrize("rows, splits", [(4, 0), (400, 1)])
def test_only_large_loops_go_to_threads(rows, splits):
    def squash(grid):
        return np.tanh(grid[1:] - grid[:-1])

    grid = RANDOM.random((rows, 400))
    assert len(find(lowered(squash, grid), "split")) == splits
    check_values(squash, (grid,))


def test_a_sum_is_never_split_among_threads():
    def columns(grid):
        return np.tanh(grid).sum(axis=0), np.exp(grid).sum()

    grid = RANDOM.random((400, 400))
    assert not find(lowered(columns, grid), "split")
    check_values(columns, (grid,))


def diffuse(u, steps):
    u = u.copy()
    for _ in range(steps):
        u[1:-1] += 0.1 * np.sin(u[2:] - 3.0 * u[1:-1] + u[:-2])
    return np.sum(u * u)


def laplacian(u):
    return np.sum(np.sin(u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4.0 * u[1:-1, 1:-1]))


def wide(u):
    return np.sum(np.sin(u[:-5] * u[1:-4] - u[5:]))


def test_the_adjoint_of_a_stencil_is_added_in_one_pass():
    program = lowered(lantern.grad(laplacian), RANDOM.random((40, 40)))
    additions = find(program, "write", add=True)
    assert len([op for op in additions if min(op.operands[0].shape) > 2]) == 1  # the others are borders


@pytest.mark.parametrize(
    "function, shapes, rest",
    [
        (diffuse, [300, 9, 4, 3, 2, 1], [3]),
        (laplacian, [(19, 20), (5, 6), (3, 7), (7, 3), (4, 4), (2, 5)], []),
        (wide, [270, 12, 10, 7, 6, 5], []),
    ],
)
def test_a_stencil_has_the_right_borders_at_any_size(function, shapes, rest):
    check_gradients(function, *((RANDOM.random(shape), *rest) for shape in shapes))


def test_an_adjoint_that_nothing_has_added_to_is_not_made():
    def with_result(x):
        y = np.tanh(x)
        return np.sum(y * x), y

    gradient, x = lantern.grad(with_result, has_aux=True), np.linspace(-1, 1, 100)
    assert not find(lowered(gradient, x), "alloc", zeroed=True)
    np.testing.assert_allclose(gradient(x), (np.tanh(x) + x / np.cosh(x) ** 2, np.tanh(x)), 1e-12)


@pytest.mark.parametrize("shape", [(600_000, 1), (2, 600_000, 1), (600_000, 1, 1)])
def test_the_terms_of_a_single_column_are_not_shared_as_if_they_were_results(shape):
    axis = int(np.argmax(shape))

    def reduced(x):
        return x.sum(axis), x.max(axis)

    x = np.arange(np.prod(shape), dtype=float).reshape(shape) % 1009
    check_values(reduced, (x,))
