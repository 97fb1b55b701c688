import numpy as np
import pytest
import torch

import lantern
from lantern import nn
from tests.nn.twins import assert_close, normal

PLAIN = ["ReLU", "ReLU6", "LeakyReLU", "ELU", "SELU", "GELU", "SiLU", "Mish", "Sigmoid", "LogSigmoid", "Tanh"]
CASES = [
    *((name,) for name in [*PLAIN, "Softplus", "Hardtanh", "Hardsigmoid", "Hardswish"]),
    ("LeakyReLU", -0.3),
    ("ELU", 0.5),
    ("GELU", "tanh"),
    ("Softplus", 2.0, 1.0),
    ("Hardtanh", -3.0, 0.5),
]
LAYERS = tuple(getattr(nn, name)(*options) for name, *options in CASES)
KINKS = [-3.0, -1.0, 0.0, 0.5, 1.0, 3.0, 6.0]
each_case = pytest.mark.parametrize("case", range(len(CASES)), ids=lambda n: "-".join(map(str, CASES[n])))


def row_by_row(rows, layers):
    results = [layer(row) for layer, row in zip(layers, rows)]  # noqa: B905
    return np.sum(np.stack(results)), results


def summed(rows, layers):
    return row_by_row(rows, layers)[0]


slopes = lantern.grad(row_by_row, has_aux=True)


def twin(case):
    return getattr(torch.nn, CASES[case][0])(*CASES[case][1:])


@pytest.fixture(scope="module", params=[np.float32, np.float64])
def sampled(request):
    x = np.concatenate([KINKS, 3 * normal(30), [-1e15, -1e3, -80, -25, 25, 80, 1e3, 1e15]]).astype(request.param)
    return x, *slopes(np.tile(x, (len(CASES), 1)), LAYERS)


@each_case
def test_values_and_slopes_are_pytorchs_at_kinks_and_extremes(case, sampled):
    x, gradients, results = sampled
    given = torch.tensor(x, dtype=torch.float64, requires_grad=True)
    want = twin(case)(given)
    want.sum().backward()
    tolerance = 1e-6 if x.dtype == np.float32 else 1e-12
    assert results[case].dtype == x.dtype
    np.testing.assert_allclose(results[case], want.detach(), tolerance, tolerance)
    # PyTorch's hardsigmoid has a slope of one sixth in float32, whatever its dtype.
    np.testing.assert_allclose(gradients[case], given.grad, 1e-7, 4 * tolerance)


@pytest.mark.parametrize("name", ["Sigmoid", "LogSigmoid", "Softplus", "SiLU", "Mish"])
def test_tails_keep_their_relative_accuracy(name, sampled):
    x, _, results = sampled
    case, is_tail = CASES.index((name,)), np.isin(np.abs(x), [25, 80])
    np.testing.assert_allclose(results[case][is_tail], twin(case)(torch.tensor(x[is_tail]).double()), 1e-6)


def test_nan_is_kept(sampled):
    _, results = slopes(np.full((len(CASES), len(sampled[0])), np.nan, sampled[0].dtype), LAYERS)
    assert np.isnan(results).all()


def test_second_derivatives_are_those_of_the_slopes():
    x, step = np.concatenate([[0.0, -800, 800], 3 * normal(20)]), 1e-5
    rows = np.tile(x, (len(CASES), 1))
    got = lantern.hvp(summed)(rows, np.ones_like(rows), LAYERS)
    for case, (name, *_) in enumerate(CASES):
        around = torch.tensor(np.stack([x - step, x + step]), requires_grad=True)
        twin(case)(around).sum().backward()
        start = int(name in ("ReLU", "ReLU6", "LeakyReLU", "ELU", "SELU"))  # these have a kink at zero
        want = (around.grad[1] - around.grad[0]) / (2 * step)
        np.testing.assert_allclose(got[case, start:], want[start:], atol=1e-7, err_msg=name)


def test_softmax_of_a_list_has_a_derivative():
    first = 1 / (1 + np.e)
    assert lantern.grad(lambda x: nn.softmax([x, 2 * x])[0])(1.0) == pytest.approx(-first * (1 - first))


def test_softmax_along_any_axis():
    def results(x, library, layers):
        return [library.softmax(x, 0), library.log_softmax(x, 1), layers[0](x), layers[1](x)]

    def objective(x, weights, layers):
        found = np.stack(results(x, nn, layers))
        return np.sum(np.where(np.isfinite(found), found, 0) * weights), found

    x, weights = normal(3, 4, 5, dtype=np.float32) + 1000, normal(4, 3, 4, 5, dtype=np.float32, seed=1)
    x[1, 2, 3] = -np.inf
    gradient, got = lantern.grad(objective, has_aux=True)(x, weights, (nn.Softmax(), nn.LogSoftmax(-3)))
    given = torch.tensor(x, requires_grad=True)
    want = torch.stack(results(given, torch, (torch.nn.Softmax(-1), torch.nn.LogSoftmax(-3))))
    want.backward(torch.tensor(weights) * want.isfinite())
    assert_close(got, want)
    assert_close(gradient, given.grad)


def test_functions_work_outside_compiled_code_and_do_not_promote():
    x = np.float32([-2, 3])
    np.testing.assert_array_equal(nn.leaky_relu(x, np.float64(0.5)), np.float32([-1, 3]), strict=True)
    assert lantern.grad(nn.sigmoid)(0.0) == 0.25


def test_bad_input_is_named():
    with pytest.raises(lantern.CompileError, match="softmax needs floats"):
        nn.softmax(np.arange(3))
    with pytest.raises(ValueError, match="approximate must be"):
        nn.GELU("erf")
    with pytest.raises(ValueError, match="max_val"):
        nn.Hardtanh(1, -1)
    with pytest.raises(ValueError, match="min_val 1.0 must not be above"):
        nn.hardtanh(np.zeros(2), 1.0, -1.0)
