"""Generators give NumPy's numbers to the bit, and are left in the state that NumPy would leave them in."""

import copy
import dataclasses

import numpy as np
import pytest

import lantern
from tests.oracle import check_gradients


def state_of(rng):
    return rng.get_state() if isinstance(rng, np.random.RandomState) else rng.bit_generator.state


def check(compiled, function, *arguments, seed=0, make=np.random.default_rng):
    ours, theirs = make(seed), make(seed)
    got, want = compiled(ours, *copy.deepcopy(arguments)), function(theirs, *copy.deepcopy(arguments))
    np.testing.assert_equal(got, want)
    np.testing.assert_equal(state_of(ours), state_of(theirs))
    return got


def test_normal_numbers_into_the_tails():
    def draw(rng):
        return rng.standard_normal(2_000_000), rng.standard_normal(2_000_001, np.float32), rng.random(1000)

    double, single, _ = check(lantern.diff(draw), draw)
    assert min(np.sum(double < -3.7), np.sum(double > 3.7), np.sum(single < -3.7), np.sum(single > 3.7)) > 100


def test_integers_of_every_width():
    def draw(rng, low, high):
        return rng.integers(low, high, 101, endpoint=True)

    compiled = lantern.diff(draw)
    for high in 0, 1, 6, 2**31, 3 * 2**30, 2**32 - 2, 2**32 - 1, 2**32, 3 * 2**61, 2**63 - 1:
        for low in 0, -(2**62), -(2**63):
            check(compiled, draw, low, high)


def test_shuffles():
    def draw(rng, items):
        rng.shuffle(items)
        return items, rng.permutation(len(items)), rng.permutation(items)

    compiled = lantern.diff(draw)
    for count in 3, 1, 2, 70_000:
        check(compiled, draw, list(range(count)))


def branching(rng, rate, depth):
    total = 0.0
    while depth and rng.random() < 0.6:
        total += rate * branching(rng, rate, depth - 1) + rng.normal(rate)
    return total


def test_in_loops_branches_and_recursion():
    compiled = lantern.diff(branching)
    for seed in range(20):
        check(compiled, branching, 0.5, 6, seed=seed)


def test_a_gradient_advances_it_once():
    compiled = lantern.value_and_grad(branching, 1)
    for seed in range(5):
        check(lambda *given: compiled(*given)[0], branching, 0.5, 5, seed=seed)
        high, low = (branching(np.random.default_rng(seed), 0.5 + step, 5) for step in (1e-6, -1e-6))
        assert compiled(np.random.default_rng(seed), 0.5, 5)[1] == pytest.approx((high - low) / 2e-6, abs=1e-6)


@pytest.mark.parametrize("transform", [lantern.diff, lantern.grad])
def test_it_advances_up_to_an_exception(transform):
    def fail(x, rng):
        while rng.random() < 0.9:
            x *= rng.random(dtype=np.float32)
        raise KeyError

    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)
    for function, rng in (transform(fail), ours), (fail, theirs):
        with pytest.raises(KeyError):
            function(1.0, rng)
    assert ours.bit_generator.state == theirs.bit_generator.state


@dataclasses.dataclass
class Noise:
    scale: float
    rng: np.random.Generator


def test_as_an_attribute_and_a_capture_that_may_be_one():
    captured = None

    def draw(noise):
        return noise.scale * noise.rng.random() + 10 * captured.random() + 100 * noise.rng.random()

    def outcomes(function):
        nonlocal captured
        captured = np.random.default_rng(1)
        for rng in np.random.default_rng(2), captured, np.random.Generator(captured.bit_generator):
            yield function(Noise(2.0, rng)), rng.bit_generator.state, captured.bit_generator.state

    compiled = lantern.value_and_grad(draw)
    assert list(outcomes(lambda noise: compiled(noise)[0])) == list(outcomes(draw))


def test_made_inside():
    def draw(rng, seed):
        first = np.random.default_rng(3)
        return [np.random.default_rng(seed + step).random() + first.random() for step in range(20)]

    compiled = lantern.diff(draw)
    for seed in 0, 2**40:
        check(compiled, draw, seed)
    unseeded = lantern.diff(lambda: np.random.default_rng().random())
    assert unseeded() != unseeded()


def test_another_bit_generator_is_refused_after_a_call_that_worked():
    compiled, rng = lantern.diff(lambda rng: (rng.random(), rng)), np.random.default_rng(0)
    assert compiled(rng)[1] is rng
    with pytest.raises(lantern.CompileError, match="PCG64DXSM"):
        compiled(np.random.Generator(np.random.PCG64DXSM(0)))


either_kind = pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])


def test_exponential_numbers_into_the_tail():
    def draw(rng):
        return rng.standard_exponential(1_000_000), rng.weibull(0.5, 50_000)  # whose power is not a product

    assert np.sum(check(lantern.diff(draw), draw)[0] > 7.7) > 100


def test_legacy_numbers_and_integers_of_every_width():
    def draw(rng, low, high):
        return rng.randn(1001), rng.randint(low, high, 101), rng.rand(700), rng.permutation(300)

    compiled = lantern.diff(draw)
    for high in 1, 7, 2**31, 3 * 2**30, 2**32 - 1, 2**32, 2**32 + 1, 3 * 2**61, 2**63 - 1:
        for low in 0, -(2**62), -(2**63):
            check(compiled, draw, low, high, make=np.random.RandomState)


@either_kind
def test_choice_by_every_method(make):
    def draw(rng, count, size, p):
        return [rng.choice(count, size, replace, weights) for replace in (True, False) for weights in (None, p)]

    compiled = lantern.diff(draw)
    for count, size in (60, 40), (1, 1), (9, 0), (20_000, 400), (20_000, 401):
        weights = np.random.default_rng(count).random(count) ** 4
        weights[1::4] = 0
        check(compiled, draw, count, size, weights / weights.sum(), make=make)


@pytest.mark.thorough
@either_kind
def test_continuous_distributions(make):
    def draw(rng, a):
        size = 2000, len(a)
        placed = [method(-1.5, a, size) for method in (rng.laplace, rng.gumbel, rng.logistic, rng.normal)]
        shaped = [method(a, size) for method in (rng.exponential, rng.rayleigh, rng.pareto, rng.weibull)]
        gammas = (
            rng.gamma(a, 0.3, size),
            rng.chisquare(a, size),
            rng.standard_t(a, size),
            rng.beta(a, a[:, None], (99, 7, 7)),
        )
        shares = [rng.dirichlet(alpha, 300) for alpha in (a[2:], a[2:] / 1000)]
        return placed, shaped, gammas, shares, rng.lognormal(1, a, size), rng.standard_cauchy(size)

    check(lantern.diff(draw), draw, np.array([1e-110, 1e-3, 0.3, 0.5, 1.0, 2.0, 30.0]), make=make)


@pytest.mark.thorough
@either_kind
def test_multivariate_normal(make):
    def draw(cov, seed):
        return np.sum(make(seed).multivariate_normal([1, 2], cov + cov.T, 3) ** 3)

    check_gradients(draw, (np.array([[2.0, 0.3], [0.1, 1.0]]), 1))
    with pytest.warns(RuntimeWarning, match="positive-semidefinite"):
        lantern.diff(draw)(np.array([[1.0, 2.0], [2.0, 1.0]]), 1)


@pytest.mark.thorough
@either_kind
def test_derivatives_with_respect_to_shapes(make):
    def draw(a, seed):
        rng = make(seed)
        return np.sum(rng.beta(a, a[0]) + rng.standard_t(a + 1) + rng.dirichlet(a) ** 2)

    check_gradients(draw, (np.array([0.4, 0.8, 2.5]), 1), (np.array([0.05, 0.08, 0.09]), 2))


@pytest.fixture
def global_state():
    bits, state = np.random.get_bit_generator(), np.random.get_state()
    yield
    np.random.set_bit_generator(bits)
    np.random.set_state(state)


GLOBAL_DRAWS = """
from numpy.random import randn
def f(x):
    return np.r_[x * randn(), np.random.poisson(x)] / np.sqrt(2.0)
"""


@pytest.mark.warm
def test_the_global_generator_takes_turns_with_python(programs, global_state):
    """Also from a stored plan, and where NumPy repeats calls to find floating-point errors."""

    def outcomes(function):
        np.random.seed(3)
        with np.errstate(all="raise"):
            return [(function(np.ones(2)), np.random.randn(count)) for count in (1, 2, 0)], np.random.get_state()

    for staged in 1, 0:
        program = programs.load(GLOBAL_DRAWS)
        np.testing.assert_equal(outcomes(compiled := lantern.diff(program.f)), outcomes(program.f))
        assert programs.staged == staged
    np.random.set_bit_generator(np.random.MT19937(0))
    np.testing.assert_equal(outcomes(compiled), outcomes(program.f))
    np.random.set_bit_generator(np.random.PCG64(0))
    with pytest.raises(lantern.CompileError, match="`np.random.randn` is a `RandomState` over PCG64"):
        compiled(np.ones(2))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x + np.random.rand(), "whose state an exported program cannot hold"),
        (lambda x: np.random.default_rng(0).poisson(x), "`poisson` is computed by NumPy at run time"),
    ],
)
def test_what_an_export_refuses(function, message, tmp_path):
    with pytest.raises(lantern.CompileError, match=message):
        lantern.export(function, 1.0, path=tmp_path / "out", build=False)
