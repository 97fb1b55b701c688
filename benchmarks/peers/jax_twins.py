"""The workloads as an expert would write them for JAX: scans, with sizes known in advance."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import scan
from jax.nn import log_softmax, logsumexp, relu, sigmoid

from benchmarks.workloads.calls import Calls, Run, run_each
from benchmarks.workloads.numerics import SOFTENING
from models.trees import Tree

Weights = dict[str, Array]
Pair = tuple[Array, Array]

LEAVES_MULTIPLE = 8


def prepare(name: str, calls: Calls) -> Run:
    """Python's numbers among the arguments are compile-time constants."""
    jax.config.update("jax_enable_x64", True)
    if name == "treelstm":
        shared = jax.device_put(calls[0][:2])
        calls = [(*shared, *flat_tree(tree)) for _, _, tree in calls]
    constants = [x for x in calls[0] if isinstance(x, int | float)]
    twin: Callable[..., Array] = globals()[name]
    compiled = jax.jit(jax.value_and_grad(lambda *arrays: twin(*arrays, *constants)))
    on_device = jax.device_put([call[: len(call) - len(constants)] for call in calls])
    return run_each(lambda *arrays: jax.block_until_ready(compiled(*arrays)), on_device)


def oscillator(p: Array, dt: float, end: float) -> Array:
    def step(state: Pair, _: None) -> tuple[Pair, None]:
        x, v = state
        v = v + dt * (-p[0] * x - p[1] * v - x * x * x)
        x = x + dt * v
        return (jnp.where(x < -0.5, -1.0 - x, x), jnp.where(x < -0.5, -v, v)), None

    (x, v), _ = scan(step, (1.0, 0.0), length=math.ceil(end / dt))
    return x * x + v * v


def soft_dtw(a: Array, b: Array) -> Array:
    """One step for each anti-diagonal, all padded to one length."""
    n = len(a)
    j = np.arange(2 * n - 1)[:, None] - np.arange(n)[None, :]
    far = jnp.full(n + 1, 1e30)

    def step(state: Pair, row: Pair) -> tuple[Pair, None]:
        (older, old), (cost, inside) = state, row
        new = cost - logsumexp(-jnp.stack([old[:-1], old[1:], older[:-1]]), 0)
        return (old, jnp.concatenate([far[:1], jnp.where(inside, new, 1e30)])), None

    rows = (a[None, :] - b[j.clip(0, n - 1)]) ** 2, (j >= 0) & (j < n)
    return scan(step, (far.at[0].set(0.0), far), rows)[0][1][n]


def kalman(p: Weights, readings: Array) -> Array:
    """The 2x2 inverse is written out, which saves a call of LAPACK in each step."""
    move, observe = p["move"], p["observe"]

    def step(carry: Pair, reading: Array) -> tuple[Pair, Pair]:
        state, covariance = move @ carry[0], move @ carry[1] @ move.T + p["process_noise"]
        miss, cross = reading - observe @ state, covariance @ observe.T
        (a, b), (c, d) = observe @ cross + p["reading_noise"]
        determinant = a * d - b * c
        inverse = jnp.array([[d, -b], [-c, a]]) / determinant
        gain = cross @ inverse
        return (state + gain @ miss, covariance - gain @ observe @ covariance), (miss @ inverse @ miss, determinant)

    squares, determinants = scan(step, (jnp.zeros(4), jnp.eye(4)), readings)[1]
    return 0.5 * jnp.sum(squares + jnp.log(determinants))


def particles(launch: Array, start: Array, mass: Array, dt: float, steps: int) -> Array:
    """All pairs at once, with the coordinate as the outer axis so that the inner one is long."""

    def step(state: Pair, _: None) -> tuple[Pair, None]:
        position, velocity = state
        gap = position[:, None, :] - position[:, :, None]
        pull = mass * jax.lax.rsqrt(jnp.sum(gap * gap, 0) + SOFTENING) ** 3
        velocity = velocity + dt * jnp.sum(pull * gap, 2)
        return (position + dt * velocity, velocity), None

    return jnp.sum(scan(step, (start.T, launch.T), length=steps)[0][0] ** 2)


def heat(rate: Array, start: Array, steps: int) -> Array:
    def step(u: Array, _: None) -> tuple[Array, None]:
        mid = u[1:-1, 1:-1]
        new = mid + rate * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4.0 * mid)
        return u.at[1:-1, 1:-1].set(new), None

    return jnp.sum(scan(step, start, length=steps)[0] ** 2)


def wave(stiffness: Array, start: Array, steps: int) -> Array:
    def step(state: Pair, _: None) -> tuple[Pair, None]:
        old, u = state
        return (u, 2.0 * u - old + jnp.pad(stiffness * (u[2:] - 2.0 * u[1:-1] + u[:-2]), 1)), None

    return jnp.sum((scan(step, (start, start), length=steps)[0][1] - start) ** 2)


def flat_tree(tree: Tree) -> tuple[np.ndarray, np.ndarray]:
    """Rows of (word, label, 1) for leaves and (left, right, label, 1) for the rest, padded so that few sizes occur."""
    leaves, inner = [], []

    def visit(node: Any) -> tuple[bool, int]:
        if node.left is None:
            leaves.append((node.word, node.label, 1))
            return False, len(leaves) - 1
        inner.append((visit(node.left), visit(node.right), node.label))
        return True, len(inner) - 1

    def padded(rows: list[Any]) -> np.ndarray:
        return np.pad(rows, [(0, size - len(rows)), (0, 0)])

    visit(tree)
    size = math.ceil(len(leaves) / LEAVES_MULTIPLE) * LEAVES_MULTIPLE
    rows = [(*(position + size * is_inner for is_inner, position in children), label, 1) for *children, label in inner]
    return padded(leaves), padded(rows)


def treelstm(p: Weights, words: Array, leaves: Array, inner: Array) -> Array:
    """The leaves in one batch, and then a scan over the other nodes."""
    size = len(leaves)
    enter, leave, update = jnp.split(words[leaves[:, 0]] @ p["leaf"].T + p["leaf_bias"], 3, 1)
    c = sigmoid(enter) * jnp.tanh(update)
    states = jnp.concatenate([jnp.stack([sigmoid(leave) * jnp.tanh(c), c], 1), jnp.zeros((size, 2, 150), c.dtype)])

    def step(states: Array, row: Pair) -> tuple[Array, None]:
        position, (left_child, right_child, _, _) = row
        (h_l, c_l), (h_r, c_r) = states[left_child], states[right_child]
        enter, left, right, leave, update = jnp.split(p["left"] @ h_l + p["right"] @ h_r + p["bias"], 5)
        c = sigmoid(enter) * jnp.tanh(update) + sigmoid(left) * c_l + sigmoid(right) * c_r
        return states.at[position].set(jnp.stack([sigmoid(leave) * jnp.tanh(c), c])), None

    states, _ = scan(step, states, (size + jnp.arange(size), inner))
    scores = log_softmax(states[:, 0] @ p["out"].T + p["out_bias"])
    labels, is_real = jnp.concatenate([leaves[:, 1:], inner[:, 2:]]).T
    return -jnp.sum(scores[jnp.arange(2 * size), labels] * is_real.astype(c.dtype))


def char_lstm(p: Weights, text: Array) -> Array:
    def step(state: Pair, x: Array) -> tuple[Pair, Array]:
        forget, enter, leave, update = jnp.split(x + p["recur"] @ state[0], 4)
        c = sigmoid(forget) * state[1] + sigmoid(enter) * jnp.tanh(update)
        h = sigmoid(leave) * jnp.tanh(c)
        return (h, c), h

    zero = jnp.zeros(100, jnp.float32)
    states = scan(step, (zero, zero), p["embed"][text[:-1]] + p["bias"])[1]
    return -jnp.sum(log_softmax(states @ p["out"].T)[jnp.arange(len(states)), text[1:]])


def gru(p: Weights, inputs: Array, targets: Array) -> Array:
    """The products with the inputs and the outputs are taken out of the loop."""
    recur = p["recur"].T

    def step(h: Array, given: Array) -> Pair:
        held = h @ recur + p["recur_bias"]
        reset, keep = jnp.split(sigmoid(given[:, :128] + held[:, :128]), 2, 1)
        h = (1.0 - keep) * jnp.tanh(given[:, 128:] + reset * held[:, 128:]) + keep * h
        return h, h

    states = scan(step, jnp.zeros((inputs.shape[1], 64), jnp.float32), inputs @ p["input"].T + p["input_bias"])[1]
    return jnp.sum((states @ p["out"].T - targets) ** 2)


def mlp(p: Weights, x: Array, onehot: Array) -> Array:
    h = relu(relu(x @ p["w1"] + p["b1"]) @ p["w2"] + p["b2"])
    return -jnp.mean(jnp.sum(log_softmax(h @ p["w3"]) * onehot, 1))
