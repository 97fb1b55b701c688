"""Views and copies are NumPy's for every memory layout, or the write is refused."""

import itertools

import numpy as np
import pytest
import scipy.special
from numpy.lib.stride_tricks import as_strided, sliding_window_view

import lantern
from lantern.compiler.library.numpy.layouts import is_contiguous
from lantern.compiler.ops.views import transpose
from lantern.compiler.stage.branches import dispatch
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import number
from tests.oracle import assert_same, check_gradients, check_values


def strided_views(seed, count):
    """Pairs of a buffer and a view of it with three axes."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        shape = random.choice([1, 2, 3, 4, 6], 3)
        buffer = np.arange(float(shape.prod())).reshape(shape)
        slices = [slice(None), slice(None), slice(None, None, 2), slice(None, None, -1), slice(1, None)]
        view = buffer[tuple(slices[n] for n in random.integers(len(slices), size=3))]
        yield buffer, view.transpose(random.permutation(3)) if random.random() < 0.4 else view


def factorisations(size):
    divisors = [n for n in range(1, size + 1) if size % n == 0]
    return [(a, b, size // (a * b)) for a, b in itertools.product(divisors, repeat=2) if size % (a * b) == 0]


@pytest.mark.parametrize("backend", ["cpp", "llvm"])
def test_a_returned_reshape_shares_memory_when_numpys_does(backend):
    compiled, shared = lantern.diff(lambda x, a, b, c: x.reshape(a, b, c), backend=backend), []
    for buffer, view in strided_views(0, 150):
        for sizes in factorisations(view.size) or [(0, 2, 3)]:
            got, want = compiled(view, *sizes), view.reshape(sizes)
            assert_same(got, want)
            assert np.shares_memory(got, buffer) == np.shares_memory(want, buffer), (view.shape, view.strides, sizes)
            shared += [np.shares_memory(want, buffer)] * (not view.flags.c_contiguous)
    assert 100 < sum(shared) < len(shared) - 100


def write_through(x, a, b, c):
    x.reshape(a, b, c)[-1] *= 3
    return np.sum(x * x)


def write_behind(x, a, b, c):
    regrouped = x.reshape(a, b, c)
    x[-1] *= 3
    return np.sum(regrouped * regrouped)


@pytest.mark.parametrize("function", [write_through, write_behind])
def test_a_write_reaches_the_other_array_when_numpys_does(function):
    compiled = lantern.value_and_grad(function)
    for (ours, view), (numpys, same_view) in zip(strided_views(1, 25), strided_views(1, 25), strict=True):
        for sizes in factorisations(view.size)[1::3]:
            before = view.copy()
            value, gradient = declare()(compiled(view, *sizes))
            assert_same(value, function(same_view, *sizes))
            assert_same(ours, numpys)
            assert_same(np.sum(gradient * before), 2 * value)  # by Euler's theorem


def test_a_strided_reshape_of_a_local_array():
    def function(x):
        y = np.outer(x, x)
        pairs = y[:, ::2].reshape(-1)
        pairs[1:] *= x[0]
        return np.sum(y * y)

    x = np.arange(1.0, 5.0)
    check_values(function, (x,))
    check_gradients(function, (x,))


def test_two_results_share_memory_as_in_numpy():
    def function(x):
        y = x * 2
        return y, y[::2].reshape(2, 2)

    whole, part = lantern.diff(function)(np.ones(8))
    part[...] = 0
    assert whole.tolist() == [0, 2] * 4


def test_a_view_of_a_read_only_array_is_read_only():
    x = np.ones(8)
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        lantern.diff(lambda x: x[::2].reshape(2, 2).fill(0))(x)


@pytest.mark.parametrize("flatten", [lambda y: y.reshape(-1), np.ravel, np.ascontiguousarray])
@pytest.mark.parametrize("turn", [lambda y: y, np.transpose])
def test_a_write_that_depends_on_the_layout_of_a_computed_array_is_refused(flatten, turn):
    def function(x):
        y = x * 2
        flatten(turn(y))[1] = 84
        return y.sum()

    with pytest.raises(lantern.CompileError, match="depends on the memory layout"):
        lantern.source(function, np.ones((3, 3), order="F"), stage="ir")


@pytest.mark.parametrize(
    "overlapping",
    [lambda x: sliding_window_view(x, 3, writeable=True), lambda x: as_strided(x, (2, 6), (0, 8))],
)
def test_an_argument_that_overlaps_itself_is_read_but_not_written(overlapping):
    def scale(x):
        x *= 2

    buffer = np.arange(6.0)
    x = overlapping(buffer)
    assert_same(lantern.grad(lambda x: np.sum(x.reshape(-1) ** 2))(x), 2 * x)
    with pytest.raises(ValueError, match="elements that overlap in memory"):
        lantern.diff(scale)(x)
    assert buffer.tolist() == list(range(6))


@declare(split="none")
def claims(y):
    """Whether Lantern holds that NumPy's array is laid out like its own, and which of its orders is contiguous."""

    def of(y):
        orders = itertools.permutations(range(y.value.rank))
        found = (number(is_contiguous(transpose(y.value, order)), bool) for order in orders)
        return y.has_numpy_layout, tuple(found)

    return dispatch(y, of)


PRODUCERS = (
    """
x + 1; x + x[0]; x.copy() + x; np.where(x > 0, x, 0); x.clip(0, 1); x.round(); x.astype(np.float32); np.copy(x)
x.copy(); np.array(x); np.array([x, x]); np.array([x[0], x[1]]); np.zeros_like(x); np.full_like(x, 2); np.nan_to_num(x)
x.sum(0); x.sum(1, keepdims=True); x.mean(2); x.max(0); x.std(1); x.argmax(0); x.any(1); np.ptp(x, 0); x.prod(1)
x.cumsum(1); np.maximum.accumulate(x); np.add.reduce(x); np.add.outer(x[0], x[0, 0]); np.nansum(x, 0); np.nanmax(x, 1)
np.median(x, 0); np.quantile(x, [0.2, 0.5], axis=1); np.average(x, 1); np.count_nonzero(x, axis=0); np.trapezoid(x)
np.sort(x); np.sort(x, 0); np.argsort(x); np.argsort(x, 0); np.diff(x); np.diff(x, axis=0); np.gradient(x, axis=1)
np.concatenate([x, x]); np.concatenate([x, x], 2); np.stack([x[0], x[1]]); np.stack([x[0], x[1]], 2); np.vstack([x, x])
np.hstack([x, x]); np.dstack([x[0], x[1]]); np.column_stack([x[0], x[1]]); np.block([x, x]); np.append(x, x, 1)
np.insert(x, 1, 0.0, 1); np.delete(x, 1, 1); np.delete(x, [0], 2); np.roll(x, 1); np.roll(x, 1, 1); np.tile(x, 2)
np.tile(x, 1); np.repeat(x, 2, 1); np.pad(x, 1); np.pad(x, 1, "edge"); np.tril(x); np.triu(x[0]); np.kron(x[0], x[1])
x[[0, 1]]; x[:, [0, 1]]; x[:, :, [0, 1]]; x[[0, 1], :, [0, 1]]; x[x[:, 0, 0] > -9]; x[:, x[0, :, 0] > -9]
x[0, 0][x.argsort()[0]]; x[0, 0][(x > 0).astype(int)]; x.take([0, 1], 1); np.take_along_axis(x, x.argsort(), 2)
x @ x[0]; x[0] @ x[1]; x @ x[0, 0]; x[0, 0] @ x; np.dot(x, x[0]); np.dot(x, 2.0); np.inner(x, x[0]); np.outer(x, x)
np.tensordot(x, x[0], 1); np.vecdot(x, x); np.einsum("ijk,kl->ijl", x, x[0]); np.einsum("ijk->kji", x); np.trace(x)
np.cross(x, x); np.cov(x[0]); np.corrcoef(x[0]); np.linalg.inv(x); np.linalg.solve(x, x); np.linalg.norm(x, axis=0)
np.linalg.pinv(x[0]); np.linalg.qr(x[0])[0]; np.linalg.svd(x[0])[0]; np.linalg.svd(x[0])[2]; np.linalg.eigh(x[0])[1]
np.linalg.cholesky(x[0] @ x[0].T); np.linalg.matrix_power(x[0], 1); np.linalg.matrix_power(x[0], 2)
np.linalg.lstsq(x[0], x[1])[0]; np.linalg.eigvalsh(x); np.linalg.svdvals(x); np.linalg.det(np.stack([x, x]))
np.meshgrid(x[0, 0], x[0, 1])[0]; np.linspace(x[0], x[1], 3); np.linspace(x[0, 0], x[0, 1], 3, axis=1)
np.interp(x, [0, 1], [0, 1]); np.polyval([1, 2], x); np.isin(x, [1]); np.isclose(x, 1); np.digitize(x, [0, 1])
np.searchsorted([0, 1], x); np.select([x > 0], [x]); np.sinc(x); np.argwhere(x > 0); np.indices((2, 3)); np.fix(x)
np.diag(x[0, 0]); np.divmod(x, 2)[0]; np.broadcast_to(x[0], (3, 3, 3)) + 1; np.full((3, 3, 3), x)
scipy.special.expit(x); scipy.special.softmax(x, 0); scipy.special.logsumexp(x, 0); scipy.special.xlogy(x, 2)
np.random.default_rng(0).normal(x); np.random.default_rng(0).permutation(x); np.random.default_rng(0).uniform(x, 9)
np.random.default_rng(0).permutation(x, 1); x[0, 0].take((x > 0).astype(int)); np.delete(x, [0], 1)
""".strip()
    .replace("\n", "; ")
    .split("; ")
)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2), (0, 2, 1)])
def test_lantern_knows_where_numpy_may_lay_a_result_out_otherwise(order, tmp_path):
    path, namespace = tmp_path / "producers.py", {"np": np, "scipy": scipy, "claims": claims, "order": order}
    lines = "".join(f"        claims({each}),\n" for each in PRODUCERS)
    path.write_text(f"def every_claim(x):\n    x = x.transpose(order)\n    return (\n{lines}    )\n")
    exec(compile(path.read_text(), str(path), "exec"), namespace)
    x = np.random.default_rng(0).normal(size=(3, 3, 3))
    wrong, sure = [], 0
    for producer, (is_sure, ours) in zip(PRODUCERS, lantern.diff(namespace["every_claim"])(x), strict=True):
        y = eval(producer, namespace | {"x": x.transpose(order)})
        numpys = tuple(y.transpose(each).flags.c_contiguous for each in itertools.permutations(range(y.ndim)))
        wrong += [producer] * (is_sure and ours != numpys)
        sure += is_sure
    assert not wrong
    assert sure >= (110 if order == (0, 1, 2) else 20)
