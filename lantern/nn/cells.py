"""One step of each kind of recurrent network, and the cells, which take a single step."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from lantern.nn.activations import relu
from lantern.nn.compiling import require_dtype
from lantern.nn.linear import affine
from lantern.nn.module import Module
from lantern.nn.options import whole
from lantern.nn.randomness import uniform

State = tuple[np.ndarray, ...]  # the hidden state, and then an LSTM's cell state


def _gate(x: np.ndarray) -> np.ndarray:
    """The sigmoid, in a form whose backward pass needs one saved array. A gate can do without accurate tails."""
    return 0.5 * np.tanh(0.5 * x) + 0.5


def _with_bias(x: np.ndarray, bias: np.ndarray | None) -> np.ndarray:
    return x if bias is None else x + bias


class Recurrence(Module):
    """Holds sets of weights, whose names differ by a suffix."""

    _gates: int
    _has_cell_state = False

    def __init__(self, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        self.input_size, self.hidden_size = whole("input_size", input_size), whole("hidden_size", hidden_size)
        self.bias = bool(bias)

    def _add_weights(self, suffix: str, inputs: int, dtype: Any) -> None:
        rows, bound = self._gates * self.hidden_size, 1 / math.sqrt(self.hidden_size)
        for name, columns in ("weight_ih", inputs), ("weight_hh", self.hidden_size):
            setattr(self, name + suffix, uniform((rows, columns), bound, dtype))
        for name in "bias_ih", "bias_hh":
            setattr(self, name + suffix, uniform((rows,), bound, dtype) if self.bias else None)

    def _step(self, projected: np.ndarray, state: State, suffix: str) -> State:
        """The next state. `projected` is the input times `weight_ih`, without a bias."""
        raise NotImplementedError

    def _summed(self, projected: np.ndarray, hidden: np.ndarray, suffix: str) -> np.ndarray:
        bias = getattr(self, "bias_ih" + suffix)
        both = None if bias is None else bias + getattr(self, "bias_hh" + suffix)
        return _with_bias(projected + affine(hidden, getattr(self, "weight_hh" + suffix), None), both)

    def _check_input(self, x: np.ndarray, weight: np.ndarray, most_axes: int) -> None:
        layer = type(self).__name__
        require_dtype(layer, x, weight.dtype)
        if x.ndim not in (most_axes - 1, most_axes) or x.shape[-1] != weight.shape[1]:
            raise ValueError(
                f"{layer} needs {most_axes - 1} or {most_axes} axes, with {weight.shape[1]} features last, but its"
                f" input has the shape {x.shape}"
            )

    def _first_state(self, hx: Any, shape: tuple[int, ...], dtype: np.dtype) -> State:
        layer = type(self).__name__
        if hx is None:
            zeros = np.zeros(shape, dtype)
            return (zeros, zeros) if self._has_cell_state else (zeros,)
        if self._has_cell_state and (not isinstance(hx, (tuple, list)) or len(hx) != 2):
            raise TypeError(f"{layer} needs its state as a pair (h, c)")
        state = (hx[0], hx[1]) if self._has_cell_state else (hx,)
        for part in state:
            require_dtype(layer, part, dtype)
            if part.shape != shape:
                raise ValueError(f"{layer} needs a state of the shape {shape} for this input, not {part.shape}")
        return state


class ElmanStep(Recurrence):
    _gates = 1

    def _use(self, nonlinearity: str) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f"nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}")
        self.nonlinearity = nonlinearity

    def _step(self, projected: np.ndarray, state: State, suffix: str) -> State:
        summed = self._summed(projected, state[0], suffix)
        return (relu(summed) if self.nonlinearity == "relu" else np.tanh(summed),)


class LSTMStep(Recurrence):
    _gates, _has_cell_state = 4, True

    def _step(self, projected: np.ndarray, state: State, suffix: str) -> State:
        hidden, cell = state
        admit, retain, candidate, reveal = np.split(self._summed(projected, hidden, suffix), 4, -1)
        cell = _gate(retain) * cell + _gate(admit) * np.tanh(candidate)
        return _gate(reveal) * np.tanh(cell), cell


class GRUStep(Recurrence):
    _gates = 3

    def _step(self, projected: np.ndarray, state: State, suffix: str) -> State:
        hidden = state[0]
        given = np.split(_with_bias(projected, getattr(self, "bias_ih" + suffix)), 3, -1)
        kept = np.split(affine(hidden, getattr(self, "weight_hh" + suffix), getattr(self, "bias_hh" + suffix)), 3, -1)
        reset, update = _gate(given[0] + kept[0]), _gate(given[1] + kept[1])
        candidate = np.tanh(given[2] + reset * kept[2])
        return (candidate + update * (hidden - candidate),)


class _Cell(Recurrence):
    weight_ih: np.ndarray
    weight_hh: np.ndarray

    def __init__(self, input_size: int, hidden_size: int, bias: bool = True, *, dtype: Any = np.float32) -> None:
        super().__init__(input_size, hidden_size, bias)
        self._add_weights("", self.input_size, dtype)

    def forward(self, x: np.ndarray, hx: Any = None) -> Any:
        """Take one step from the state `hx`, which is zeros by default, and return the next state.

        `x` is shaped (batch, input_size) or (input_size,), and a state likewise with `hidden_size`. For an LSTM, both
        `hx` and the result are pairs `(h, c)`.
        """
        self._check_input(x, self.weight_ih, 2)
        state = self._first_state(hx, (*x.shape[:-1], self.weight_hh.shape[1]), x.dtype)
        state = self._step(affine(x, self.weight_ih, None), state, "")
        return state if self._has_cell_state else state[0]


class RNNCell(ElmanStep, _Cell):
    """One step of an `RNN`: `tanh(x @ weight_ih.T + bias_ih + h @ weight_hh.T + bias_hh)`, or that with `"relu"`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        *,
        dtype: Any = np.float32,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, dtype=dtype)
        self._use(nonlinearity)


class LSTMCell(LSTMStep, _Cell):
    """One step of an `LSTM`, whose state is a pair `(h, c)`.

    As in PyTorch, its weights stack the input, forget, cell and output gates.
    """


class GRUCell(GRUStep, _Cell):
    """One step of a `GRU`. As in PyTorch, its weights stack the reset, update and new gates."""
