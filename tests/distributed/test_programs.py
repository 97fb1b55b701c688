"""Values and derivatives on split rows are those on whole ones."""

import numpy as np
import pytest
import scipy.sparse

import lantern
from tests.distributed.programs import GATHERING, LOCAL, SPARSE
from tests.distributed.workers import PLENTY, Dealt, check

PROGRAMS = LOCAL | GATHERING | SPARSE
FEW_ROWS = 512  # bytes


def data(name):
    rng = np.random.default_rng(0)
    x, y, w = rng.normal(size=(257, 4)), rng.normal(size=257), rng.normal(size=4)
    return w, Dealt(scipy.sparse.csr_array(x * (x > 0.2)) if name in SPARSE else x), Dealt(y)


def limit(name):
    return PLENTY if name in GATHERING else FEW_ROWS


@pytest.mark.parametrize("name", PROGRAMS)
def test_values_and_gradients(name):
    def both(w, x, y):
        return PROGRAMS[name](w, x, y), lantern.grad(lambda w, y: PROGRAMS[name](w, x, y)[0], (0, 1))(w, y)

    compiled = lantern.diff(both)
    check(compiled, compiled, *data(name), most_gathered=limit(name))


def variations(*always):
    return [pytest.param(name, marks=() if name in always else pytest.mark.thorough) for name in PROGRAMS]


@pytest.mark.parametrize(
    "name", variations("reductions", "masks", "grouped_sums", "running_sums", "pairs", "sparse_sums")
)
def test_hessian_products(name):
    product = lantern.diff(lambda w, x, y: lantern.hvp(lambda w: PROGRAMS[name](w, x, y)[0])(w, np.cos(w)))
    check(product, product, *data(name), most_gathered=limit(name), shares=(1, 2), rtol=1e-8)


@pytest.mark.parametrize("name", variations("masks", "running_sums", "sorting", "sparse_rows"))
def test_one_worker_makes_no_exchange(name):
    assert check(lantern.diff(PROGRAMS[name]), lantern.diff(PROGRAMS[name]), *data(name), shares=[1]) == 0
