"""Custom rules, `stop_gradient`, `check_grads` and the tree functions."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

import lantern
from lantern import nn
from tests.api.programs import V, X, assert_close, open_loop
from tests.oracle import assert_same


@lantern.custom_jvp
def softplus(x):
    return np.log(1 + np.exp(x))


@softplus.defjvp
def softplus_jvp(primals, tangents):
    return softplus(primals[0]), tangents[0] / (1 + np.exp(-primals[0]))


@lantern.custom_vjp
def clip_gradient(x, limit):
    return x


clip_gradient.defvjp(lambda x, limit: (x, limit), lambda limit, g: (np.clip(g, -limit, limit), None))


@lantern.custom_vjp
def root(a):
    x = a
    while abs(x * x - a) > 1e-14:
        x = (x + a / x) / 2
    return x


def root_forward(a):
    x = root(a)
    return x, x


root.defvjp(root_forward, lambda x, g: (g / (2 * x),))


def test_custom_jvp_gives_every_mode_and_order():
    assert lantern.grad(softplus)(1000.0) == 1.0
    assert lantern.jvp(softplus, (1000.0,), (2.0,))[1] == 2.0
    s = 1 / (1 + np.exp(-0.3))
    assert_close(lantern.grad(lantern.grad(softplus))(0.3), s * (1 - s))
    assert_close(lantern.grad(lantern.grad(lantern.grad(softplus)))(0.3), s * (1 - s) * (1 - 2 * s))


def test_the_rule_is_used_even_where_it_is_not_the_true_derivative():
    @lantern.custom_jvp
    def rounded(x):
        return np.round(x)

    rounded.defjvp(lambda primals, tangents: (rounded(primals[0]), tangents[0]))
    assert_same(lantern.grad(lambda x: rounded(x) @ V)(X), V)
    rounded.defjvp(lambda primals, tangents: (rounded(primals[0]), 2 * tangents[0]))
    assert_same(lantern.grad(lambda x: rounded(x) @ V)(X), 2 * V)


def test_nondiff_argnums():
    scaled = lantern.custom_jvp(lambda f, x: f(x), nondiff_argnums=(0,))
    scaled.defjvp(lambda f, primals, tangents: (f(primals[0]), 3 * tangents[0]))
    assert lantern.value_and_grad(lambda x: scaled(np.exp, x))(0.0) == (1.0, 3.0)


def test_custom_vjp():
    assert_same(lantern.grad(lambda x: clip_gradient(x, 0.4) @ V)(X), np.clip(V, -0.4, 0.4))
    assert_close(lantern.grad(root)(4.0), 0.25)
    assert_close(lantern.grad(lantern.grad(root))(4.0), -1 / 32)
    assert_close(lantern.jacobian(lambda x: np.array([root(x[0]), x[0]]))(np.array([4.0])), [[0.25], [1.0]])


def test_custom_vjp_in_loops_and_recursion():
    def f(x, depth):
        for _ in range(2):
            x = clip_gradient(x * 3.0, 1.0)
        return x if depth == 0 else f(x, depth - 1)

    assert lantern.value_and_grad(f)(1.0, 2) == (729.0, 3.0)


def test_forward_mode_over_custom_vjp_is_refused():
    with pytest.raises(lantern.CompileError, match="forward mode cannot go through"):
        lantern.jvp(root, (4.0,), (1.0,))


def test_a_custom_vjp_that_captures_a_differentiated_value_is_refused():
    def f(x):
        held.value = x
        return scaled(2.0) + scaled(x)

    held = Box(0.0)
    scaled = lantern.custom_vjp(lambda y: y * held.value)
    scaled.defvjp(lambda y: (scaled(y), None), lambda _, g: (g,))
    with pytest.raises(lantern.CompileError, match="not one of its arguments"):
        lantern.grad(f)(1.0)


def test_stop_gradient():
    assert_same(lantern.grad(lambda x: x @ lantern.stop_gradient({"x": x})["x"])(X), X)
    assert lantern.jvp(lambda x: x * lantern.stop_gradient(x), (3.0,), (1.0,)) == (9.0, 3.0)


def halved_slope(x):
    return x * lantern.stop_gradient(x)


def sum_of_squares(x):
    return np.sum(x * x)


def sum_with_halved_slope(x):
    return np.sum(halved_slope(x))


def sum_with_no_slope(x):
    return sum_of_squares(lantern.stop_gradient(x))


def figures_of(f, args, message, **options):
    with pytest.raises(AssertionError, match=f"^a derivative of order {message}$") as raised:
        lantern.check_grads(f, args, **options)
    return tuple(map(float, re.search(r" is (\S+), but finite differences give ([^;]+)", str(raised.value)).groups()))


def test_check_grads_names_the_element_at_fault_and_gives_its_slopes():
    def loss(scale, count, params):
        return scale * count + np.sum(np.sin(params["w"])) + halved_slope(params["w"][1, 2])

    def layered(*layers):
        return np.sum(layers[0].weight ** 2) + halved_slope(layers[0].bias[1])

    plain, layer = r" is \S+, but finite differences give [^;]+", nn.Linear(2, 3, dtype=np.float64)
    assert figures_of(halved_slope, (3.0,), f"1 with respect to `x`{plain}") == pytest.approx((3, 6))
    found = figures_of(loss, (0.5, 2, {"w": np.full((2, 3), 2.0)}), rf"1 with respect to `params.w\[1, 2\]`{plain}")
    assert found == pytest.approx((np.cos(2) + 2, np.cos(2) + 4))
    found = figures_of(layered, (layer,), rf"1 with respect to `args\[0\].bias\[1\]`{plain}")
    assert found == pytest.approx((layer.bias[1], 2 * layer.bias[1]))


def test_check_grads_says_what_is_random_in_its_figures():
    figures_of(
        halved_slope, (X,), r"1 with respect to `x\[\d\]` .*; both are of a sum of the results with random weights"
    )
    figures_of(lambda z: abs(halved_slope(z)), (1 + 2j,), "1 with respect to `z` .*; both are along a random direction")
    # The slope along each axis is right, so no one element is at fault.
    figures_of(
        lambda x: np.cbrt(x[0] * x[1] * x[2]) if x[0] != 0 else 0.0,
        (np.zeros(3),),
        "1 is .*; both are along a random direction",
    )


@pytest.mark.parametrize("size", range(1, 9))
def test_check_grads_finds_a_fault_however_its_random_factors_fall(size):
    x = np.linspace(0.2, 0.3, size, dtype=np.float32)
    lantern.check_grads(sum_of_squares, (x,))
    for wrong in (sum_with_halved_slope, sum_with_no_slope):
        with pytest.raises(AssertionError, match="order 1"):
            lantern.check_grads(wrong, (x,))


def test_check_grads_avoids_a_direction_at_right_angles_to_the_gradient():
    _, along, across = np.random.default_rng(0).standard_normal(3)  # the weight, and the first direction drawn
    with pytest.raises(AssertionError, match="order 1"):
        lantern.check_grads(sum_with_halved_slope, (np.array([across, -along]),))


def test_check_grads_allows_for_the_rounding_of_a_large_result():
    lantern.check_grads(lambda x: 1e4 + x * x, (np.float32(0.1),))


def test_check_grads():
    lantern.check_grads(open_loop, (X,), order=2)
    lantern.check_grads(lambda p, n: (np.tanh(p["w"]) * n, n), ({"w": X.astype(np.float32)}, 2))
    with pytest.raises(AssertionError, match="order 1"):
        lantern.check_grads(lambda x: clip_gradient(x, 1e-3), (X,))
    with pytest.raises(AssertionError, match="order 2"):
        lantern.check_grads(lambda x: 2 * x * lantern.stop_gradient(x) - lantern.stop_gradient(x * x), (0.5,), order=2)


@dataclass
class Box:
    value: object


class Pair(NamedTuple):
    first: object
    second: object


@pytest.mark.parametrize("wrap", [lambda f: f, lantern.diff], ids=["plain", "compiled"])
def test_tree_functions(wrap):
    tree = {"b": Box(X), "a": [Pair(1.0, 2), None]}
    gradient = {"b": Box(V), "a": [Pair(0.5, None), None]}
    step = wrap(lambda tree, gradient: lantern.tree_map(lambda x, g: x - g, tree, gradient))
    assert_same(step(tree, gradient), {"b": Box(X - V), "a": [Pair(0.5, 2), None]})
    assert_same(wrap(lambda tree: lantern.tree_leaves(tree))(tree), [1.0, 2, X])
    with pytest.raises(ValueError, match="different structures"):
        step(tree, {"b": Box(V)})
