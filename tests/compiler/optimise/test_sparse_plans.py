"""What the compiler finds in linear algebra: sampled products, the order of chains, and single passes."""

import numpy as np
import pytest
from scipy import sparse, special

import lantern
from tests.compiler.library.scipy.sparse.checks import check_gradients, matrix
from tests.compiler.structure import find, lowered, optimised

R = np.random.default_rng(0)


def poisson(u, v, x):
    rates = u @ v.T
    return rates.sum() - x.multiply(np.log(rates)).sum()


def smoothed_poisson(u, v, x):
    rates = 2 * (v @ u.T).T / 3 + u[:, :1] + v[:, 1] + 1e-9
    return rates.sum() + (-rates).sum(axis=0)[1] + rates.mean(axis=1)[2] - x.multiply(np.log(rates)).sum()


def biased(u, v, x):
    predicted = u @ v.T
    predicted += u[:, :1]
    predicted -= v[:, 0]
    return x.multiply(np.where(predicted > 0, np.exp(-predicted), 1.0))


SAMPLED = [
    lambda u, v, x: ((x != 0).multiply(u @ v.T) - x).power(2).sum(),
    lambda u, v, x: abs(x).multiply((x - u @ v.T) ** 2).sum(),
    lambda u, v, x: (x.T * special.expit(np.dot(u, v.T)).T).sum(),
    lambda u, v, x: u * ((x / (u @ v.T)) @ v) / v.sum(0),
    lambda u, v, x: x * np.einsum("ik,jk->ij", u, v) * np.outer(u[:, 0], v[:, 1]),
    poisson,
    smoothed_poisson,
    biased,
    lambda u, v, x: u * (x @ v) / ((u @ v.T) @ v),
]


def factors(height, width, entries):
    places = R.integers(0, height, entries), R.integers(0, width, entries)
    x = sparse.csr_array((R.uniform(1, 2, entries), places), (height, width))
    return R.uniform(0.5, 1, (height, 2)), R.uniform(0.5, 1, (width, 2)), x


def test_sampled_products_have_the_gradients_of_dense_ones():
    u, v, _ = factors(5, 4, 1)
    check_gradients(SAMPLED, (u, v, matrix(sparse.csr_array, awkward=True, zero=0.3)))


def test_no_dense_matrix_is_made():
    """It would take terabytes. The second call has run-time sizes."""

    def total(arguments):
        return sum([function(*arguments).sum() for function in SAMPLED])

    compiled = lantern.value_and_grad(total)
    for height in 500_000, 600_000:
        value, (_, _, slopes) = compiled(given := factors(height, height + 7, 1000))
        assert np.isfinite(value) and slopes.nnz == given[2].nnz


CHAINS = [
    lambda a, u, v: a.T @ a @ v[:, 0],
    lambda a, u, v: a @ a.T @ a @ v,
    lambda a, u, v: u.T @ (a @ a.T),
    lambda a, u, v: u @ v.T @ a.T @ u,
    lambda a, u, v: a.T @ (u @ v.T) @ v,
]


@pytest.mark.parametrize("chain", CHAINS)
def test_chains_make_no_large_product(chain):
    u, v, a = factors(3000, 2000, 9000)
    program = optimised(chain, a, u, v)
    (branch,) = find(program, "if")
    outside = [op for op in program.body.ops if op.primitive.name in ("matmul", "product_pointers", "order_by_rows")]
    assert not outside and all(
        max(x.shape, default=0) * min(x.shape, default=0) <= 6000
        for op in branch.blocks[0].ops
        for x in op.results
        if None not in x.shape and x.rank == 2
    )
    np.testing.assert_allclose(lantern.diff(chain)(a, u, v), chain(a, u, v), 1e-10)


def test_a_chain_keeps_its_order_for_numbers_out_of_range():
    u, v, a = factors(300, 200, 900)
    v[3, 0] = np.inf
    np.testing.assert_allclose(lantern.diff(CHAINS[0])(a, u, v), CHAINS[0](a, u, v), 1e-10)
    v[3, 0] = 1.0
    gradient = lantern.grad(lambda a, u, v: CHAINS[0](a, u, v).sum())(a, u, v)
    rows, columns = a.tocoo().coords
    np.testing.assert_allclose(gradient.data, (a @ v[:, 0])[rows] + a.sum(1)[rows] * v[columns, 0])


def test_a_product_that_a_loop_reuses_is_made_once():
    def iterate(a, v):
        gram = a.T @ a
        while v.sum() < 1e9:
            v = gram @ v
        return v

    program = optimised(iterate, factors(300, 200, 900)[2], np.ones(200))
    assert len(find(find(program, "loop")[0], "sparse_product")) == 1


def softmax_loss(w, x, y):
    scores = x @ w
    return np.sum(np.log(np.exp(scores).sum(1)) - y * scores[:, 0])


def softmax_gradient(w, x, y):
    chances = special.softmax(x @ w, 1)
    chances[:, 0] -= y
    return x.T @ chances


def tall(kind, rows=40_000):
    if kind == "sparse":
        return sparse.random_array((rows, 300), density=0.04, format="csr", rng=0)
    return np.asarray(R.normal(size=(rows, 24)), order=kind)


@pytest.mark.parametrize("kind", ["C", "sparse", pytest.param("F", marks=pytest.mark.thorough)])
def test_a_matrix_is_read_once_for_two_products(kind):
    def both(w, x, y):
        residual = x @ w[:, 0] - y
        return (y * residual) @ x, residual, lantern.value_and_grad(softmax_loss)(w, x, y)

    compiled = lantern.diff(both)
    for rows in 40_000, 41_003, 50:
        x, y = tall(kind, rows), R.random(rows)
        w = R.normal(0, 0.1, (x.shape[1], 3))
        assert rows != 40_000 or len(find(lowered(both, w, x, y), "parallel")) == 2
        weighted, residual, (value, gradient) = compiled(w, x, y)
        np.testing.assert_allclose(residual, x @ w[:, 0] - y, 1e-10, 1e-12)
        np.testing.assert_allclose(weighted, (y * residual) @ x, 1e-10, 1e-12)
        np.testing.assert_allclose(gradient, softmax_gradient(w, x, y), 1e-10, 1e-12)
        assert value == pytest.approx(softmax_loss(w, x, y), 1e-12)


def with_intercept(c, x):
    return np.sum(np.tanh(x @ c[:-1] + c[-1]))


def test_one_pass_through_inner_derivatives_and_intercepts():
    def curved(v, x):
        return x.T @ lantern.grad(lambda z: np.sum(z**3))(x @ v[1:])

    c, x = R.normal(0, 0.1, 25), tall("C")
    slopes = 1 - np.tanh(x @ c[:-1] + c[-1]) ** 2
    expected = 3 * x.T @ (x @ c[1:]) ** 2, np.append(slopes @ x, slopes.sum())
    for function, want in zip([lantern.diff(curved), lantern.grad(with_intercept)], expected, strict=True):
        assert len(find(lowered(function, c, x), "parallel")) == 1
        np.testing.assert_allclose(function(c, x), want, 1e-10)


def overwritten(w, x):
    scores = x @ w
    x[0] = 1.0
    return x.T @ scores


@pytest.mark.parametrize(
    "function",
    [
        lambda w, x: x.T @ (x @ w - (x @ w).mean()),
        lambda w, x: x.T @ (x @ w)[::-1],
        lambda w, x: x.T @ np.cumsum(x @ w),
        overwritten,
    ],
)
def test_rows_that_depend_on_others_take_two_passes(function):
    assert not find(lowered(function, np.ones(24), tall("C")), "parallel")


def test_explain_shows_the_choices():
    def step(u, v, x, dense):
        seen = x != 0
        error = seen.multiply(u @ v.T) - x
        smoothed = x.T @ x @ v
        return error.power(2).sum(), smoothed, dense.T @ dense, dense.T @ np.tanh(dense @ dense[0])

    text = " ".join(lantern.explain(step, *factors(10**6, 10**5, 50_000), tall("C")).split())
    assert (
        "`error` is a csr_array of float64 of shape (1000000, 100000), with about 50,000 entries (5e-07 of all)" in text
    )
    for choice in "a product is sampled", "multiplied as A @ (B @ C)", "read once", "computes one half and mirrors it":
        assert choice in text
    assert "GB" not in text and "as much as the data" not in text
