"""Sparse matrices at the boundary, through joins and lists, and under the transformations."""

import copy
import dataclasses

import numpy as np
import pytest
from scipy import sparse

import lantern
from tests.compiler.library.scipy.sparse.checks import (
    assert_alike,
    check_gradients,
    check_values,
    each_class,
    matrix,
    thorough,
)

DENSE = np.random.default_rng(5).uniform(0.5, 1.5, (5, 4))


@each_class
def test_a_new_pattern_does_not_recompile(cls):
    def total(a, b, d):
        return (a.multiply(b) @ d[0]).sum() + a.max()

    compiled = lantern.diff(total)
    for seed, (count, other) in enumerate([(11, 11), (4, 12), (2, 2), (30, 7)]):
        a, b = matrix(cls, seed=seed, count=count, awkward=seed == 1), matrix(cls, seed=9, count=other)
        for _ in range(2):  # SciPy has left its notes on the matrices by the second time
            assert compiled(a, b, DENSE) == pytest.approx(total(a, b, DENSE))
    assert compiled(cls((5, 4)), b, DENSE) == 0
    assert len(compiled.cache_info().reasons) == 0


def test_shapes_may_vary():
    functions = [
        lambda a, d: (a.multiply(d @ d.T[:, : a.shape[1]]) - a).power(2).sum(),
        lambda a, d: a.multiply((a - d @ d.T[:, : a.shape[1]]) ** 2).T @ d,
        lambda a, d: a[1:].sum(axis=0),
    ]
    calls = [
        (matrix(sparse.csr_array, shape), np.cos(np.arange(2.0 * shape[0])).reshape(-1, 2))
        for shape in [(5, 4), (7, 3)]
    ]
    check_gradients(functions, *calls)


def test_nothing_is_copied_and_results_share_only_what_scipys_do():
    a = matrix(sparse.csr_array)
    same, flipped, doubled, again = lantern.diff(lambda a: (a, a.T, 2 * a, a + a))(a)
    assert same is a
    for name in "data", "indices", "indptr":
        assert np.shares_memory(getattr(flipped, name), getattr(a, name))
        arrays = [getattr(each, name) for each in (a, doubled, again, lantern.grad(lambda a: a.sum())(a))]
        assert not any(np.shares_memory(x, y) for n, x in enumerate(arrays) for y in arrays[:n])


def _spoilt(a, name, change):
    a = a.copy()
    setattr(a, name, change(getattr(a, name)))
    return a


def _with(array, position, value):
    array[position] = value
    return array


def malformed(cls):
    a = matrix(cls)
    yield _spoilt(a, "data", lambda x: x[:-1])
    for value in 5, -1, 2**31 - 1, -(2**31):
        yield _spoilt(a, "col" if a.format == "coo" else "indices", lambda x, value=value: _with(x, 3, value))
        yield _spoilt(
            a, "row" if a.format == "coo" else "indptr", lambda x, value=value: _with(x, 1, value if value != 5 else 99)
        )
    if a.format != "coo":
        yield _spoilt(a, "indptr", lambda x: _with(x, -1, 99))
        yield _spoilt(a, "indptr", lambda x: _with(x, 0, 1))
        yield _spoilt(a, "indptr", lambda x: x[:-1].copy())


USES = [
    lambda a: (a @ DENSE[0]).sum(),
    lambda a: (a.T @ DENSE).sum(),
    lambda a: (a @ DENSE.T).sum(),
    lambda a: (DENSE[:, 0] @ a).sum(),
    lambda a: a.toarray().sum(),
    lambda a: a.sum(),
    lambda a: (a + a).sum(),
    lambda a: (a @ a.T).sum(),
    lambda a: a.multiply(DENSE @ DENSE[:4].T).data.sum(),
    lambda a: a.max(axis=1).sum(),
    lambda a: sparse.vstack([a, a]).data.sum(),
]


@each_class
def test_a_malformed_matrix_raises(cls):
    @lantern.diff
    def use(a, chosen):
        for position, function in enumerate(USES):
            if position == chosen:
                return function(a)

    for a in malformed(cls):
        for chosen in range(len(USES)):
            with pytest.raises(ValueError, match="malformed"):
                use(a, chosen)


def test_a_selection_of_rows_checks_both_ends_of_indptr():
    rows = lantern.diff(lambda a, is_run: (a[2:4] if is_run else a[[2, 3]]).sum())
    for position, value in (0, 1), (-1, 99):
        for is_run in True, False:
            with pytest.raises(ValueError, match="malformed"):
                rows(_spoilt(matrix(sparse.csr_array), "indptr", lambda x, at=(position, value): _with(x, *at)), is_run)


CANCELLING = [
    lambda a, b: a - b,
    lambda a, b: (a - b).T @ DENSE,
    lambda a, b: 2 * (a - b)[1:] + a[1:],
    lambda a, b: sparse.hstack([a - b, b], format="csc").sum(axis=0),
    lambda a, b: sparse.hstack([a, -b]) @ sparse.vstack([b.T, b.T]),
    lambda a, b: (a - b).multiply(b) + (a - b).multiply(DENSE).sin(),
    lambda a, b: sparse.csr_array(a.toarray() - b.toarray()),
    lambda a, b: sparse.diags_array(a.diagonal() - b.diagonal()).tocsr(),
    lambda a, b: looked_at(a - b),
]


def looked_at(c):
    c *= 3
    c.eliminate_zeros()
    return c.sum() * (1 + 0 * len(c.data) + 0 * c.indices.size)


def test_an_entry_that_cancels_keeps_its_derivative():
    a = matrix(sparse.csr_array)
    b = a.copy()
    b.data[::2] += 1
    check_gradients(CANCELLING, (a, b))


def test_an_entry_that_cancels_is_not_stored_under_a_derivative():
    def results(a, b):
        c = a - b
        wild = np.array([np.inf, 1, np.nan, 2])
        return c, c.nnz, c.data, c.power(-1), c @ wild, c.multiply(wild), c.T, c.max(axis=1, explicit=True), c != 0

    a = matrix(sparse.csr_array)
    b = a.copy()
    b.data[a.indices % 2 == 1] += 1
    with np.errstate(all="ignore"):
        assert_alike(lantern.grad(lambda a: (a.sum(), results(a, b)), has_aux=True)(a)[1], results(a, b), "a result")
    value, tangent = lantern.jvp(lambda a: a - b, (a,), (a,))
    assert_alike(value, a - b, "the value")
    np.testing.assert_array_equal(tangent.toarray(), a.toarray())


def test_squaring_what_is_stored_leaves_no_derivative_at_a_cancelled_entry():
    def squared(a, b):
        c = a - b
        c.data **= 2
        return c

    a = matrix(sparse.csr_array)
    check_gradients([squared], (a, a.copy()))


def test_only_entries_that_may_have_a_derivative_are_kept():
    """Otherwise each square would be fuller than the last, and the last would not fit in memory."""
    side = 200_000
    path = sparse.diags_array([0.01, 1, 0.01], offsets=[-1, 0, 1], shape=(side, side), format="csr")

    def pruned_squares(scale):
        a = path * scale
        for _ in range(14):
            a = a @ a
            a = a.multiply(a > 0.5)
        return a.sum() / side

    assert lantern.value_and_grad(pruned_squares)(1.0) == pytest.approx(
        (pruned_squares(1.0), 2**14 * pruned_squares(1.0))
    )


@dataclasses.dataclass
class Graph:
    links: sparse.csr_array
    scale: float


def powers(a, count):
    kept, power = [], (a.T @ a).astype(np.int64)
    while len(kept) < count:
        power = power @ (a.T @ a) - power * 1.0
        power.data *= 0.5
        kept.append(power)
    chosen = kept[0] if count > 2 else copy.deepcopy(a.T @ a)
    return sparse.vstack(kept), chosen, power


def test_joins_and_run_time_lists():
    check_values([powers], (matrix(sparse.csr_array), 3), (matrix(sparse.csr_array), 1), is_stored_alike=False)


@thorough
def test_gradients_through_joins_and_run_time_lists():
    check_gradients([lambda a: powers(a, 2 + (a.nnz > 0))[0]], (matrix(sparse.csr_array),))


def test_a_list_of_them_comes_back():
    def rows(a, count):
        found = []
        while len(found) < count:
            found.append(a[[len(found)]] * 2)
        return found

    check_values([rows], (matrix(sparse.csr_array), 3))


def test_structures_and_transformations():
    graph = Graph(matrix(sparse.csc_matrix), 2.0)

    def loss(graph):
        return graph.scale * lantern.checkpoint(lambda a: a.power(3))(graph.links).sum()

    def step(graph):
        return lantern.tree_map(lambda x, slope: x - 0.5 * slope, graph, lantern.grad(loss)(graph))

    expected = graph.links - 3 * graph.links.power(2)
    for moved in step(graph), lantern.diff(step)(graph):
        assert_alike(moved.links, expected, "the step")
    curved = lantern.hvp(loss)(graph, Graph(graph.links, 0.0))
    assert_alike(curved.links, 12 * graph.links.power(2), "the Hessian's product")
    np.testing.assert_allclose(lantern.hessian(lambda a: a.power(3).sum())(graph.links), np.diag(6 * graph.links.data))
    np.testing.assert_allclose(lantern.vmap(lambda a, v: a @ v, (None, 0))(graph.links, DENSE), DENSE @ graph.links.T)
    np.testing.assert_allclose(lantern.jacobian(lambda v: graph.links @ v)(DENSE[0]), graph.links.toarray())


def test_values_of_unlike_patterns_are_never_paired():
    a = matrix(sparse.csr_array)
    other = _spoilt(a, "indices", lambda x: x[::-1].copy())
    for pair in (
        lambda: lantern.tree_map(np.add, a, other),
        lambda: lantern.diff(lambda a, b: lantern.tree_map(np.add, a, b))(a, other),
        lambda: lantern.jvp(lambda a: a.sum(), (a,), (other,)),
    ):
        with pytest.raises(ValueError, match="differ in their format or pattern"):
            pair()


def test_the_llvm_back_end(monkeypatch):
    monkeypatch.setenv("LANTERN_BACKEND", "llvm")
    functions = [
        lambda a, d: (a.multiply(d @ d[:4].T) - a).T @ d,
        lambda a, d: (a @ a.T)[1:].max(axis=0).toarray() + a.multiply(d).sum(axis=1),
    ]
    check_gradients(functions, (matrix(sparse.csr_array, awkward=True, zero=0.3), DENSE))


STORED = """
import scipy.sparse, scipy.sparse.linalg
a = scipy.sparse.diags_array([1.0, 4.0, 1.0], offsets=[-1, 0, 1], shape=(3, 3), format="csr")
def f(x):
    b = a + scipy.sparse.diags_array(np.resize(x, 3))
    return np.round(scipy.sparse.linalg.spsolve(b, a @ np.resize(x, 3)) + np.sin(b).sum(), 9)
"""


@pytest.mark.warm
def test_plans_are_stored(programs):
    programs.run(STORED)
    programs.run(STORED)
    assert programs.staged == 0


def scaled_by_largest(a):
    a.data /= a.max()
    return a.toarray()


def weighed_by_columns(a):
    columns, total = a.indices, a.sum()
    a.data *= np.arange(5.0)[columns] / total
    return a.toarray()


def rebuilt_after_sorting(a):
    values = a.data
    a.sort_indices()
    return type(a)((values, a.indices, a.indptr), a.shape).toarray()


def read_before_each_sum(a):
    total = 0.0
    for _ in range(a.nnz // 4):
        total += np.sum(a.data**2) + a.power(2).sum()
    return total


def product_scaled_by_largest(a):
    product = a @ a.T
    return type(a)((product.data / product.max(), product.indices, product.indptr), product.shape).toarray()


@pytest.mark.parametrize("cls", [sparse.csr_array, pytest.param(sparse.csc_matrix, marks=pytest.mark.thorough)])
def test_arrays_that_the_program_holds_go_on_fitting_their_matrix(cls):
    unsorted = matrix(cls) @ matrix(cls, (4, 4), seed=1)
    assert not unsorted.has_sorted_indices
    functions = [scaled_by_largest, weighed_by_columns, rebuilt_after_sorting, read_before_each_sum]
    check_values([*functions, product_scaled_by_largest], (unsorted,))
    check_gradients([*functions, product_scaled_by_largest], (unsorted,))
    check_values([scaled_by_largest], (matrix(cls, awkward=True),))
    with pytest.raises(lantern.CompileError, match="would have summed this matrix's duplicates"):
        lantern.diff(read_before_each_sum)(matrix(cls, awkward=True))


def sorted_by_hand(a):
    first = a.data[0]
    a.sort_indices()
    return 10 * first + a.power(2).sum()


def test_a_gradient_has_the_order_in_which_the_matrix_came():
    given = sparse.csr_array(([3.0, 1.0, 2.0], [2, 0, 1], [0, 3]))
    gradient = lantern.grad(lambda a: a.power(2).sum() + np.sum(a.data**2))(given)
    assert gradient.indices.tolist() == given.indices.tolist() == [2, 0, 1]
    assert gradient.data.tolist() == (4 * given.data).tolist()
    assert lantern.grad(sorted_by_hand)(given).toarray().tolist() == [[2, 4, 16]]
    assert given.toarray().tolist() == [[1, 2, 3]] and given.indices.tolist() == [0, 1, 2]


def test_sparse_matrices_in_a_list_that_grows_have_gradients():
    def stacked(a):
        return sparse.vstack([a - fixed * n for n in range(a.nnz // 4)]).toarray()

    fixed = matrix(sparse.csr_array)
    check_gradients([stacked], (matrix(sparse.csr_array),))


def test_a_write_does_not_take_the_derivatives_from_earlier_uses():
    def f(weights, a):
        scaled = sparse.diags_array(weights) @ a
        total = scaled.sum()
        for _ in range(a.nnz // 4):
            total += (scaled @ np.ones(4))[4]
            scaled.data[:] = 1
        return total + scaled.sum()

    a, weights = matrix(sparse.csr_array), np.array([0.0, 0, 0, 0, 1])
    value, gradient = lantern.value_and_grad(f)(weights, a)
    assert value == pytest.approx(f(weights, a))
    np.testing.assert_allclose(gradient, a.sum(axis=1) * [1, 1, 1, 1, 2])
