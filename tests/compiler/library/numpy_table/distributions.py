"""tests/compiler/library/test_random.py holds these to NumPy's bits, over many more draws."""

import numpy as np
from numpy.random import randn

from tests.compiler.library.numpy_table import raises, refused, value_only

IS_LIGHT = True
INPUTS = {
    "legacy": lambda r, z: np.random.RandomState(z.n),
    "legacy_over_pcg": lambda r, z: np.random.RandomState(np.random.PCG64(0)),
}


def seeded_globally(x, s, n):
    np.random.seed(n)
    np.random.shuffle(x)
    return x * randn(n), np.random.uniform(s, 0), np.random.choice(x, 2, replace=False)


def restored(legacy):
    legacy.seed(7)
    state = legacy.get_state()
    first = legacy.rand(), legacy.randint(9, size=2), legacy.randn()
    legacy.set_state(state)
    return *first, legacy.random_sample(2), state[2]


def seeded_with_lists(n):
    np.random.seed([n])
    return np.random.ranf(), np.random.sample(), np.random.RandomState(np.array([n])).random()


def counted(rng, legacy, p, n):
    first = rng.binomial(n, p), legacy.poisson(), rng.geometric(0.5, 2), legacy.multinomial(n, p / p.sum(), 2)
    return *first, rng.negative_binomial(n, 0.5), rng.hypergeometric(n, 5, 3), rng.zipf(2), rng.logseries(0.5, ())


ROWS = [
    seeded_globally,
    lambda rng, s, p: (rng.exponential(p), rng.laplace(s, s), rng.gumbel(s, s), rng.logistic(s, s), rng.pareto(s)),
    lambda rng, s: (rng.lognormal(s, s), rng.rayleigh(s), rng.weibull(s), rng.standard_exponential()),
    lambda rng, s, p: rng.gamma(3 * p, s),
    lambda rng, x, SPD: rng.multivariate_normal(x, SPD @ SPD.T, 2, method="cholesky"),
    lambda rng, A, p: (rng.choice(A, 2, p=p / p.sum()), rng.choice(A, axis=1), rng.choice(5), rng.choice(p, ())),
    value_only(lambda rng, s: (rng.standard_t(s), rng.chisquare(s), rng.standard_gamma(s), rng.standard_cauchy())),
    value_only(lambda rng, p, s: (rng.dirichlet(p), rng.beta(s, s))),
    restored,
    seeded_with_lists,
    value_only(counted),
    raises(lambda n: np.random.seed(-n)),
    raises(lambda legacy, s: legacy.exponential(-s)),
    raises(lambda legacy, s: legacy.binomial(2, 1 + s)),
    raises(lambda legacy, s: legacy.permutation(s)),
    raises(lambda legacy, A: legacy.choice(A)),
    raises(lambda rng, n: rng.choice(n, n + 1, replace=False)),
    raises(lambda rng, p: rng.choice(p, p=2 * p / p.sum())),
    refused(lambda legacy_over_pcg: legacy_over_pcg.rand()),
    refused(lambda legacy: legacy.randint(5, dtype=np.uint8)),
    refused(lambda legacy: legacy.set_state(legacy.get_state()[:3])),
]
