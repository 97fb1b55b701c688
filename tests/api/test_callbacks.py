"""`pure_callback`."""

import dataclasses

import numpy as np
import pytest
import scipy.special

import lantern
from tests.oracle import check_gradients, check_values, raising

X = np.array([0.3, -1.2, 0.8])


def summary(x, name):
    return {"spectrum": np.abs(np.fft.fft(x)), "facts": (getattr(np, name)(x), len(x), None)}


def test_the_result_is_like_the_example():
    def f(x, size):
        return lantern.pure_callback(summary, {"spectrum": np.zeros(size), "facts": (0.0, 0, None)}, 2 * x, "median")

    check_values(f, (X, 3), (X[:2], 2), raising(ValueError, X, 2), raising(ValueError, X.astype(np.float32), 3))


def test_a_mismatch_is_named():
    with pytest.raises(ValueError, match=r"the result\[1\] is float64 of shape \(\), but `like` has int64"):
        lantern.diff(lambda v: lantern.pure_callback(divmod, (0.0, 0), v, 2.0))(3.0)


def airy(v):
    return scipy.special.airy(v)[:2]


@lantern.custom_jvp
def forward_airy(v):
    return lantern.pure_callback(airy, (v, v), v)


@forward_airy.defjvp
def forward_rule(primals, tangents):
    value, slope = forward_airy(primals[0])
    return (value, slope), (slope * tangents[0], primals[0] * value * tangents[0])


@lantern.custom_vjp
def reverse_airy(v):
    return lantern.pure_callback(airy, (v, v), v)[0]


reverse_airy.defvjp(lambda v: (reverse_airy(v), v), lambda v, g: (g * lantern.pure_callback(airy, (v, v), v)[1],))


def test_a_rule_makes_it_differentiable():
    check_gradients(lambda x: np.sum(forward_airy(x)[0] * reverse_airy(x)), (X,))
    second = lantern.grad(lantern.grad(lambda v: forward_airy(v)[0]))(0.7)
    assert second == pytest.approx(0.7 * airy(0.7)[0])


def test_without_a_rule_only_what_is_constant_may_pass():
    def f(v, w):
        return v * lantern.pure_callback(airy, (w, w), w)[0]

    check_gradients(f, (2.0, 0.5))
    for derivative in lantern.grad(f, 1), lantern.diff(lambda v, w: lantern.jvp(f, (v, w), (0.0, 1.0))):
        with pytest.raises(lantern.CompileError, match="a derivative passes through `pure_callback`"):
            derivative(2.0, 0.5)
    with pytest.raises(lantern.CompileError, match="a derivative passes through `pure_callback`"):
        lantern.grad(lantern.grad(reverse_airy))(0.5)


def test_export_refuses_it(tmp_path):
    with pytest.raises(lantern.CompileError, match="pure_callback"):
        lantern.export(reverse_airy, 0.5, path=tmp_path / "airy")


@dataclasses.dataclass
class Simulator:
    rate: float

    def __call__(self, t):
        return self.rate * t


def test_an_object_that_is_called_back_is_an_argument_too():
    def f(simulator, rate):
        simulator.rate = rate
        return lantern.pure_callback(simulator, 0.0, 3.0)

    check_values(f, (Simulator(2.0), 10.0))
    with pytest.raises(lantern.CompileError, match="a derivative passes through"):
        lantern.grad(f, 1)(Simulator(2.0), 10.0)


def test_a_rule_cannot_call_back_on_a_tangent():
    double = Simulator(2.0)
    f = lantern.custom_jvp(lambda v: lantern.pure_callback(double, v, v))
    f.defjvp(lambda primals, tangents: (f(*primals), lantern.pure_callback(double, primals[0], tangents[0])))
    with pytest.raises(lantern.CompileError, match="a derivative passes through"):
        lantern.grad(f)(1.5)
