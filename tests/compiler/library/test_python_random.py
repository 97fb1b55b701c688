"""Python's `random`: its numbers to the bit, and its state."""

import copy
import random

import numpy as np
import pytest

import lantern
from tests.oracle import check_gradients, check_values, raising


def check_bits(function, *calls):
    """The function's first argument is a generator."""
    compiled, want = lantern.diff(function), random.Random(3)
    got = copy.deepcopy(want)
    for call in calls or [(), ()]:
        assert compiled(got, *copy.deepcopy(call)) == function(want, *copy.deepcopy(call))
        assert got.getstate() == want.getstate()


@pytest.mark.optimised
def test_floats():
    def f(rng, a, b):
        return [
            (
                (rng.random(), rng.uniform(a, b), rng.gauss(a, b), rng.normalvariate(a, b), rng.lognormvariate(a, b)),
                (rng.expovariate(a), rng.triangular(), rng.triangular(a, 4 * b, b), rng.triangular(a, a, a)),
                (rng.paretovariate(a), rng.weibullvariate(a, b), rng.vonmisesvariate(a, b), rng.gammavariate(a, b)),
            )
            for _ in range(301)
        ], rng.betavariate(a, b)

    check_bits(f, (0.3, 1.7), (1.0, 1.1), (2.5, 3.3), (2.0, 0.1))
    check_bits(lambda rng, kappa: rng.vonmisesvariate(1.0, kappa), (1e-7,))


def test_integers():
    def f(rng, n):
        bits = [rng.getrandbits(k) for k in range(64)]
        return bits, [(rng.randrange(n), rng.randint(-3, n), rng.randrange(n, -7, -3)) for _ in range(50)]

    check_bits(f, (1,), (8,), (1000,), (2**32,), (2**62,))


def test_choices_from_sequences():
    def f(rng, items, weights):
        rng.shuffle(items)
        chosen = rng.choice(items), rng.choice(("up", "down")), rng.choice("abc"), rng.choice(weights)
        many = rng.choices(items, k=9), rng.choices(items, weights, k=9), rng.choices(range(2), cum_weights=(1, 4))
        return items, chosen, many

    check_bits(f, ([1, 2, 3], np.array([0.5, 0.0, 2.0])), (list(range(40)), np.arange(40.0)))


def test_samples_by_both_of_cpythons_methods():
    check_bits(lambda rng, n, k: rng.sample(range(n), k), (0, 0), (21, 5), (22, 5), (85, 6), (86, 21), (277, 22))
    check_bits(lambda rng: rng.sample(["a", "b", "c"], counts=[4, 0, 2], k=5))


def test_seeds():
    def f(seed):
        rng = random.Random(seed)
        first = rng.random(), rng.gauss()
        rng.seed(seed)
        return first, rng.random(), rng.gauss()

    compiled = lantern.diff(f)
    for seed in 0, 42, -42, 2**32 - 1, 2**32, 2**63 - 1, -(2**63), 1.5, "text", True:
        assert compiled(seed) == f(seed)
    check_values(lambda: random.Random(2**80).random(), ())
    check_values(f, raising(TypeError, (1, 2)))
    unseeded = lantern.diff(lambda: random.Random().random())
    assert unseeded() != unseeded()


def test_the_global_functions_share_pythons_state():
    draw = random.random

    def f(reseed):
        if reseed:
            random.seed(5)
        return draw(), random.gauss(0, 1), random.randint(1, 6)

    def run(function):
        random.seed(1)
        return [(function(n == 3), random.random(), random.gauss() if n % 3 else 0) for n in range(7)]

    assert run(lantern.diff(f)) == run(f)


def test_two_names_for_one_generator():
    def f(a, b):
        return a.gauss(), b.gauss()

    one = random.Random(1)
    check_values(f, (one, random.Random(2)), (one, one))


def test_a_bound_method_from_outside():
    check_values(lambda draw: draw(0, 1) + draw(0, 1), (random.Random(1).gauss,))


def test_errors():
    def f(rng, case, n):
        if case == 0:
            return rng.randrange(n)
        if case == 1:
            return rng.randrange(0, 5, n)
        if case == 2:
            return rng.choice(range(n))
        if case == 3:
            return rng.getrandbits(n)
        return rng.choices((1, 2), (n, n))[0]

    rng = random.Random(0)
    cases = (ValueError, 0, 0), (ValueError, 1, 0), (IndexError, 2, 0), (ValueError, 3, -1), (ValueError, 4, 0)
    check_values(f, *(raising(kind, rng, case, n) for kind, case, n in cases))
    check_values(lambda rng, x: rng.sample(x, 3), raising(TypeError, rng, np.ones(4)), raising(ValueError, rng, (1, 2)))
    with pytest.raises(OverflowError, match="63 random bits"):
        lantern.diff(f)(rng, 3, 64)


@pytest.mark.parametrize("wrap", [lambda f: f, lantern.checkpoint], ids=["plain", "checkpoint"])
def test_derivatives_pass_through_the_parameters(wrap):
    @wrap
    def step(x, rng):
        return rng.gauss(x[0], x[1]) * rng.uniform(x[0], 3) * rng.choice(x) + rng.expovariate(x[1])

    check_gradients(lambda x, rng: sum(step(x, rng) for _ in range(3)), (np.array([0.4, 1.3]), random.Random(7)))


def test_what_may_draw_in_another_way_is_refused():
    class Loaded(random.Random):
        def random(self):
            return 0.5

    patched = random.Random(0)
    patched.random = lambda: 0.5
    for rng in Loaded(), random.SystemRandom(), patched:
        with pytest.raises(lantern.CompileError):
            lantern.diff(lambda rng: rng.uniform(0, 1))(rng)
