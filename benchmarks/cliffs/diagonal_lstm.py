"""The loss of a small stacked LSTM with diagonal weights, which predicts each character's bits from those before.

Tests a long chain of short vectors, a state that is updated in place or rebuilt in lists, and `exp` and `tanh`.
"""

from __future__ import annotations

import math

import numpy as np

import lantern


def data(length: int = 1024, layers: int = 2, bits: int = 14) -> tuple[np.ndarray, ...]:
    rng = np.random.default_rng(0)
    weights, biases = rng.normal(size=(2, layers, 4 * bits))
    text = rng.integers(0, 2, (length, bits)).astype(float)
    return weights, biases, rng.normal(size=(3, bits)), rng.random((layers, 2, bits)), text


def logistic(x: float) -> float:
    return 1 / (1 + math.exp(-x))


def loops(weights: np.ndarray, biases: np.ndarray, ends: np.ndarray, start: np.ndarray, text: np.ndarray) -> float:
    length, bits = text.shape
    state, x = start.copy(), np.empty(bits)
    total = 0.0
    for t in range(length - 1):
        for i in range(bits):
            x[i] = text[t, i] * ends[0, i]
        for layer in range(len(weights)):
            w, b = weights[layer], biases[layer]
            for i in range(bits):
                hidden = state[layer, 0, i]
                forget = logistic(x[i] * w[i] + b[i])
                admit = logistic(hidden * w[bits + i] + b[bits + i])
                emit = logistic(x[i] * w[2 * bits + i] + b[2 * bits + i])
                change = math.tanh(hidden * w[3 * bits + i] + b[3 * bits + i])
                state[layer, 1, i] = state[layer, 1, i] * forget + admit * change
                state[layer, 0, i] = emit * math.tanh(state[layer, 1, i])
                x[i] = state[layer, 0, i]
        mass = 2.0
        for i in range(bits):
            x[i] = x[i] * ends[1, i] + ends[2, i]
            mass += math.exp(x[i])
        normaliser = math.log(mass)
        for i in range(bits):
            total += text[t + 1, i] * (x[i] - normaliser)
    return -total / ((length - 1) * bits)


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def slices(weights: np.ndarray, biases: np.ndarray, ends: np.ndarray, start: np.ndarray, text: np.ndarray) -> float:
    length, bits = text.shape
    hidden, cell = start[:, 0].copy(), start[:, 1].copy()
    total = 0.0
    for t in range(length - 1):
        x = text[t] * ends[0]
        for layer in range(len(weights)):
            gates = np.concatenate([x, hidden[layer], x, hidden[layer]]) * weights[layer] + biases[layer]
            forget, admit = sigmoid(gates[:bits]), sigmoid(gates[bits : 2 * bits])
            cell[layer] = cell[layer] * forget + admit * np.tanh(gates[3 * bits :])
            hidden[layer] = sigmoid(gates[2 * bits : 3 * bits]) * np.tanh(cell[layer])
            x = hidden[layer]
        y = x * ends[1] + ends[2]
        total += np.sum(text[t + 1] * (y - np.log(np.sum(np.exp(y)) + 2)))
    return -total / ((length - 1) * bits)


def step(
    w: np.ndarray, b: np.ndarray, x: np.ndarray, hidden: np.ndarray, cell: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    w, b = w.reshape(4, -1), b.reshape(4, -1)
    cell = cell * sigmoid(x * w[0] + b[0]) + sigmoid(hidden * w[1] + b[1]) * np.tanh(hidden * w[3] + b[3])
    return sigmoid(x * w[2] + b[2]) * np.tanh(cell), cell


def lists(weights: np.ndarray, biases: np.ndarray, ends: np.ndarray, start: np.ndarray, text: np.ndarray) -> float:
    states = [(hidden, cell) for hidden, cell in start]
    outputs = []
    for character in text[:-1]:
        x = character * ends[0]
        following = []
        for w, b, (hidden, cell) in zip(weights, biases, states, strict=True):
            x, cell = step(w, b, x, hidden, cell)
            following.append((x, cell))
        states = following
        outputs.append(x)
    y = np.array(outputs) * ends[1] + ends[2]
    return -np.mean(text[1:] * (y - np.log(np.exp(y).sum(axis=1, keepdims=True) + 2)))


CASES = {style.__name__: lantern.grad(style, argnums=(0, 1, 2)) for style in (loops, slices, lists)}
