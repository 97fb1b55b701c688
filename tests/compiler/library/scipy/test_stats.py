import numpy as np
import pytest
from scipy import stats

import lantern
from tests.compiler.library.scipy.checks import check, check_errors, check_gradient, in_depth
from tests.oracle import check_values

CLOSED_FORMS = [
    *((each, ()) for each in (stats.norm, stats.expon, stats.uniform, stats.laplace, stats.logistic, stats.cauchy)),
    (stats.lognorm, (0.7,)),
]
SUMMED = [(stats.gamma, (2.5,)), (stats.chi2, (3.0,)), (stats.beta, (2.0, 0.7)), (stats.t, (5.0,))]
POINTS = np.array([-np.inf, -800, -2, 0, 0.25, 0.5, 1, 2.25, 3, 40, np.inf, np.nan])

PRIOR, COUNTS, CDF = stats.gamma(2, scale=1.5), stats.poisson(mu=3.0), stats.norm.cdf
CLOUD = stats.multivariate_normal([1, 2], [[2, 0.5], [0.5, 1]])


def each_of(cases, quick):
    return pytest.mark.parametrize(
        ("distribution", "shapes"),
        [pytest.param(*x, id=x[0].name, marks=[pytest.mark.thorough] * (x[0] not in quick)) for x in cases],
    )


@each_of(CLOSED_FORMS + SUMMED, [stats.chi2, stats.t, *(each for each, _ in CLOSED_FORMS)])
def test_values(distribution, shapes):
    def evaluate(x, shapes, scale):
        frozen = distribution(*shapes, 0.25, scale=scale)
        tails = frozen.cdf(x), frozen.sf(x), frozen.logsf(x), frozen.ppf(x), frozen.isf(x)
        return *tails, distribution.pdf(x, *shapes), distribution.logpdf(x[5], *shapes, scale=scale)

    invalid = tuple(-x for x in shapes)
    check_values(evaluate, *((POINTS, *x) for x in [(shapes, 2.0), (shapes, 0.0), (invalid, 1.0)]))


@each_of(CLOSED_FORMS + SUMMED, [stats.norm, stats.lognorm, stats.gamma])
def test_gradients(distribution, shapes):
    def evaluate(x, q, loc, scale, *shapes):
        given = *shapes, loc, scale
        return distribution.pdf(x, *given), distribution.cdf(x, *given), distribution.isf(q, *given)

    check_gradient(evaluate, (np.array([-1, 0.3, 1.1, 4]), np.array([0.1, 0.5, 0.8]), 0.2, 1.5, *shapes))


def test_discrete_distributions():
    def evaluate(k, n, p):
        poisson, binom = stats.poisson(3 * p, loc=-1), stats.binom
        tails = poisson.cdf(k), poisson.logsf(k), binom.cdf(k, n, p), binom.sf(k, n, p)
        return poisson.pmf(k), binom.logpmf(k, n, p), binom.pmf(k, n=n, p=p), *tails

    check_values(
        evaluate, *((POINTS, n, p) for n, p in [(5, 0.3), (3, 0.0), (3, 1.0), (0, 0.5), (-1, -0.5), (99, 0.4)])
    )


def test_gradients_of_masses():
    k = np.arange(5)
    check_gradient(lambda mu, p: (stats.poisson.logpmf(k, mu), stats.binom.pmf(k, 4, p)), (2.5, 0.3))


def test_distributions_from_outside():
    def evaluate(x):
        return PRIOR.logpdf(x), COUNTS.pmf(2), CDF(x, 1), CLOUD.pdf(x), stats.norm.logcdf(-40 * x)

    check_gradient(evaluate, (np.array([0.5, 1.5]),))


def test_a_frozen_distribution_can_be_returned():
    frozen = lantern.diff(lambda x: stats.norm(x, scale=2))(1.0)
    assert (frozen.mean(), frozen.std(), frozen.a, frozen.kwds) == (1, 2, -np.inf, {"scale": 2})


@in_depth
def test_multivariate_normal(deep):
    def evaluate(x, mean, cov):
        return stats.multivariate_normal.logpdf(x, mean, cov), stats.multivariate_normal(mean, 2.0).pdf(x[0])

    r = np.random.default_rng(0)
    check(evaluate, *((r.normal(size=(n + 1, n)), r.normal(size=n), np.eye(n)) for n in (2, 3)), deep)


def test_forms_of_the_multivariate_normal():
    def evaluate(x, cov):
        d = stats.multivariate_normal
        return (
            d.pdf(x[0]),
            d.pdf(x[0, 0], 1, 2),
            d.pdf(x[None], x[0], cov[0]),
            d.logpdf(x, cov=cov, allow_singular=True),
        )

    x = np.array([[1.0, 1], [2, 0], [-1, -1]])
    check_values(evaluate, (x, np.ones((2, 2))), (x, np.eye(2) + 1))


def test_errors():
    check_errors(
        (
            lambda x: stats.gamma.pdf(x),
            lambda x: stats.norm.cdf(x, spread=1),
            lambda x: stats.norm(0, 1).cdf(x, 1),
            lambda x: stats.norm.pdf(x, [1, 2, 3]),
            lambda x: stats.multivariate_normal.pdf(x, x, np.outer(x, x)),
            lambda x: stats.multivariate_normal.pdf(x, x, -1),
            lambda x: stats.multivariate_normal.pdf(x, x, np.eye(3)),
        ),
        np.ones(2),
    )


class Shifted(type(stats.norm)):
    def _cdf(self, x):
        return super()._cdf(x - 1)


SHIFTED, FROZEN_SHIFTED, HALF = Shifted(), Shifted()(), type(stats.norm)(a=0.0)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: stats.weibull_min.pdf(x, 2), "`scipy.stats.weibull_min.pdf`"),
        (lambda x: stats.bernoulli.pmf(1, x), "`scipy.stats.bernoulli.pmf`"),
        (lambda x: stats.norm(x).rvs(), "`scipy.stats.norm.rvs`"),
        (lambda x: stats.poisson.ppf(x, 2), "`scipy.stats.poisson.ppf`"),
        (lambda x: SHIFTED.cdf(x), "`Shifted.cdf`"),
        (lambda x: FROZEN_SHIFTED.cdf(x), "`Shifted.cdf`"),
        (lambda x: HALF.cdf(x), "a support of its own"),
        (lambda x: stats.multivariate_normal(x), "cannot leave"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(lantern.CompileError, match=message):
        lantern.diff(function)(0.5)
