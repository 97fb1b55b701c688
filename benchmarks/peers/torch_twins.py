"""The workloads as an expert would write them for PyTorch.

torch.compile unrolls Python's loops and recursion, so it is given the body of each: the functions marked `@kernel`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from benchmarks.workloads.calls import Calls, Run, run_each
from benchmarks.workloads.numerics import SOFTENING

Weights = dict[str, Tensor]
Pair = tuple[Tensor, Tensor]

KERNELS: list[str] = []


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    KERNELS.append(function.__name__)
    return function


def prepare(name: str, calls: Calls, compiled: bool) -> Run:
    if compiled:
        # Rebinding the names, once in a process, leaves the eager twins with no wrapper to pay for.
        torch.compiler.config.recompile_limit = 64
        globals().update({each: torch.compile(globals()[each], fullgraph=True) for each in KERNELS})
    twin, tensors = globals()[name], {}

    def convert(x: Any, differentiated: bool = False) -> Any:
        if isinstance(x, dict):
            return {key: convert(part, differentiated) for key, part in x.items()}
        if isinstance(x, np.ndarray) and id(x) not in tensors:
            tensors[id(x)] = torch.tensor(x, requires_grad=differentiated)
        return tensors.get(id(x), x)

    def value_and_grad(first: Any, *rest: Any) -> tuple[Tensor, Any]:
        value = twin(first, *rest)
        if isinstance(first, dict):
            return value.detach(), dict(zip(first, torch.autograd.grad(value, list(first.values())), strict=True))
        return value.detach(), torch.autograd.grad(value, first)[0]

    return run_each(value_and_grad, [(convert(first, True), *map(convert, rest)) for first, *rest in calls])


@kernel
def oscillator_step(x: Tensor, v: Tensor, k: Tensor, c: Tensor, dt: float) -> Pair:
    v = v + dt * (-k * x - c * v - x**3)
    return x + dt * v, v


def oscillator(p: Tensor, dt: float, end: float) -> Tensor:
    k, c = p
    x, v, now = p.new_ones(()), p.new_zeros(()), 0.0
    while now < end:
        x, v = oscillator_step(x, v, k, c, dt)
        if x < -0.5:
            x, v = -1.0 - x, -v
        now += dt
    return x * x + v * v


@kernel
def soft_dtw_step(cost: Tensor, above: Tensor, beside: Tensor, corner: Tensor) -> Tensor:
    return cost - torch.logsumexp(-torch.stack([above, beside, corner]), 0)


def soft_dtw(a: Tensor, b: Tensor) -> Tensor:
    """One vector operation for each anti-diagonal."""
    n = len(a)
    cost = ((a[:, None] - b[None, :]) ** 2).flip(1)
    far = a.new_full((n + 1,), 1e30)
    older, old = torch.cat([far.new_zeros(1), far[1:]]), far
    for d in range(2 * n - 1):
        low, high = max(0, d - n + 1), min(d, n - 1) + 1
        new = soft_dtw_step(cost.diagonal(n - 1 - d), old[low:high], old[low + 1 : high + 1], older[low:high])
        older, old = old, torch.cat([far[: low + 1], new, far[high + 1 :]])
    return old[n]


@kernel
def kalman_step(p: Weights, state: Tensor, covariance: Tensor, reading: Tensor) -> tuple[Tensor, ...]:
    move, observe = p["move"], p["observe"]
    state = move @ state
    covariance = torch.addmm(p["process_noise"], move @ covariance, move.T)
    miss = torch.addmv(reading, observe, state, alpha=-1)
    cross = covariance @ observe.T
    spread = torch.addmm(p["reading_noise"], observe, cross)
    gain = cross @ torch.linalg.inv_ex(spread).inverse
    return torch.addmv(state, gain, miss), torch.addmm(covariance, gain @ observe, covariance, alpha=-1), miss, spread


def kalman(p: Weights, readings: Tensor) -> Tensor:
    """The likelihood is taken out of the loop, and batched."""
    state, covariance, outputs = readings.new_zeros(4), torch.eye(4, dtype=readings.dtype), []
    for reading in readings:
        state, covariance, *output = kalman_step(p, state, covariance, reading)
        outputs.append(output)
    misses, spreads = map(torch.stack, zip(*outputs, strict=True))
    return 0.5 * ((misses * torch.linalg.solve(spreads, misses[..., None])[..., 0]).sum() + spreads.logdet().sum())


@kernel
def particles_step(position: Tensor, velocity: Tensor, mass: Tensor, dt: float) -> Pair:
    gap = position - position[:, None]
    pull = mass * ((gap * gap).sum(2) + SOFTENING).rsqrt() ** 3
    velocity = torch.add(velocity, (pull[..., None] * gap).sum(1), alpha=dt)
    return torch.add(position, velocity, alpha=dt), velocity


def particles(velocity: Tensor, position: Tensor, mass: Tensor, dt: float, steps: int) -> Tensor:
    """All pairs at once."""
    for _ in range(steps):
        position, velocity = particles_step(position, velocity, mass, dt)
    return (position * position).sum()


@kernel
def heat_step(u: Tensor, rate: Tensor) -> Tensor:
    mid = u[1:-1, 1:-1]
    new = mid + rate * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4.0 * mid)
    u = u.clone()
    u[1:-1, 1:-1] = new
    return u


def heat(rate: Tensor, u: Tensor, steps: int) -> Tensor:
    for _ in range(steps):
        u = heat_step(u, rate)
    return (u * u).sum()


@kernel
def wave_step(old: Tensor, u: Tensor, stiffness: Tensor) -> Tensor:
    return torch.addcmul(torch.lerp(old, u, 2.0), stiffness, pad(torch.add(u[2:] + u[:-2], u[1:-1], alpha=-2), (1, 1)))


def wave(stiffness: Tensor, start: Tensor, steps: int) -> Tensor:
    """No stiffness at the ends holds them still, with no write to a slice."""
    old, u, padded = start, start, pad(stiffness, (1, 1))
    for _ in range(steps):
        old, u = u, wave_step(old, u, padded)
    return ((u - start) ** 2).sum()


@kernel
def leaf_cell(p: Weights, word: Tensor) -> Pair:
    enter, leave, update = torch.addmv(p["leaf_bias"], p["leaf"], word).chunk(3)
    c = enter.sigmoid() * update.tanh()
    return leave.sigmoid() * c.tanh(), c


@kernel
def inner_cell(p: Weights, h_l: Tensor, c_l: Tensor, h_r: Tensor, c_r: Tensor) -> Pair:
    enter, left, right, leave, update = torch.addmv(torch.addmv(p["bias"], p["left"], h_l), p["right"], h_r).chunk(5)
    c = enter.sigmoid() * update.tanh() + left.sigmoid() * c_l + right.sigmoid() * c_r
    return leave.sigmoid() * c.tanh(), c


def treelstm(p: Weights, words: Tensor, tree: Any) -> Tensor:
    """One call of the classifier for the whole tree."""
    states, labels = [], []

    def encode(node: Any) -> Pair:
        if node.left is None:
            h, c = leaf_cell(p, words[node.word])
        else:
            h, c = inner_cell(p, *encode(node.left), *encode(node.right))
        states.append(h)
        labels.append(node.label)
        return h, c

    encode(tree)
    logits = torch.addmm(p["out_bias"], torch.stack(states), p["out"].T)
    return cross_entropy(logits, torch.tensor(labels), reduction="sum")


@kernel
def lstm_cell(recur: Tensor, x: Tensor, h: Tensor, c: Tensor) -> Pair:
    forget, enter, leave, update = torch.addmv(x, recur, h).chunk(4)
    c = forget.sigmoid() * c + enter.sigmoid() * update.tanh()
    return leave.sigmoid() * c.tanh(), c


def char_lstm(p: Weights, text: Tensor) -> Tensor:
    h, c, states = torch.zeros(100), torch.zeros(100), []
    for x in p["embed"][text[:-1]] + p["bias"]:
        h, c = lstm_cell(p["recur"], x, h, c)
        states.append(h)
    return cross_entropy(torch.stack(states) @ p["out"].T, text[1:], reduction="sum")


@kernel
def gru(p: Weights, inputs: Tensor, targets: Tensor) -> Tensor:
    """The operator behind `nn.GRU`, whose loop is in C++."""
    weights = [p["input"], p["recur"], p["input_bias"], p["recur_bias"]]
    first = inputs.new_zeros(1, inputs.shape[1], 64)
    states, _ = torch.gru(
        inputs, first, weights, True, num_layers=1, dropout=0.0, train=True, bidirectional=False, batch_first=False
    )
    return ((states @ p["out"].T - targets) ** 2).sum()


@kernel
def mlp(p: Weights, x: Tensor, onehot: Tensor) -> Tensor:
    h = torch.addmm(p["b2"], torch.addmm(p["b1"], x, p["w1"]).relu(), p["w2"]).relu()
    return cross_entropy(h @ p["w3"], onehot)
