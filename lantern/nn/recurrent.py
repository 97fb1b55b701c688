"""`RNN`, `LSTM` and `GRU`."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library import sequences
from lantern.nn.cells import ElmanStep, GRUStep, LSTMStep, Recurrence, State
from lantern.nn.compiling import require_dtype
from lantern.nn.dropout import Dropout
from lantern.nn.lengths import checked_lengths
from lantern.nn.options import real, whole


class _Stack(Recurrence):
    weight_ih_l0: np.ndarray
    weight_hh_l0: np.ndarray

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        dtype: Any = np.float32,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        self.num_layers = whole("num_layers", num_layers)
        self.batch_first, self.bidirectional = bool(batch_first), bool(bidirectional)
        directions = ("", "_reverse") if bidirectional else ("",)
        self._suffixes = tuple(tuple(f"_l{layer}{way}" for way in directions) for layer in range(num_layers))
        for layer, suffixes in enumerate(self._suffixes):
            for suffix in suffixes:
                self._add_weights(suffix, len(directions) * self.hidden_size if layer else self.input_size, dtype)
        self._dropout = Dropout(dropout) if real("dropout", dropout, most=1.0) else None

    @property
    def dropout(self) -> float:
        """The probability of dropout between one layer and the next, while training."""
        return 0.0 if self._dropout is None else self._dropout.p

    def forward(self, x: np.ndarray, hx: Any = None, lengths: Any = None) -> tuple[np.ndarray, Any]:
        """Return `(output, h_n)`, or for an LSTM `(output, (h_n, c_n))`.

        The output has the last layer's hidden state at each step, with the directions side by side. The first state
        `hx`, which is zeros by default, and the final ones are shaped `(num_layers * directions, batch, hidden_size)`.

        `lengths` takes the place of PyTorch's packed sequences, and may be in any order. Each sequence then runs as if
        it were alone, and its outputs past its end are zeros.
        """
        self._check_input(x, self.weight_ih_l0, 3)
        steps, batch, _ = self._by_step(x).shape
        directions, size = len(self._suffixes[0]), self.weight_hh_l0.shape[1]
        count = len(self._suffixes) * directions
        first = self._first_state(hx, (count, batch, size) if x.ndim == 3 else (count, size), x.dtype)
        if lengths is not None:
            lengths = checked_lengths("lengths", lengths, batch, steps)
            # A NaN in the padding would otherwise reach the gradient of the weights, through their matrix product.
            is_inside = np.empty((*x.shape[:-1], 1), np.bool_)
            self._by_step(is_inside)[:, :, 0] = np.arange(steps)[:, None] < lengths
            x = np.where(is_inside, x, 0)
        last: tuple[State, ...] = ()
        for layer, suffixes in enumerate(self._suffixes):
            given = x if layer == 0 or self._dropout is None else self._dropout(x)
            x = np.zeros((*x.shape[:-1], directions * size), x.dtype)
            if sequences.most_steps() and steps <= sequences.most_steps():
                states = np.stack(first).reshape(len(first), count, batch, size)[:, len(last) : len(last) + directions]
                self._by_step(x)[...], states = self._recur(self._by_step(given), states, lengths, suffixes)
                last = (*last, *[tuple(states[:, direction]) for direction in range(directions)])
                continue
            for direction, suffix in enumerate(suffixes):
                outputs = self._by_step(x)[:, :, direction * size : (direction + 1) * size]
                state = _part_of(first, len(last), (batch, size))
                last = (*last, self._scan(given, state, outputs, lengths, suffix))
        hidden = _stacked(last, 0, first[0].shape)
        return x, (hidden, _stacked(last, 1, hidden.shape)) if self._has_cell_state else hidden

    def _by_step(self, x: np.ndarray) -> np.ndarray:
        """A view shaped (time, batch, features)."""
        if x.ndim == 2:
            return x[:, None]
        return x.swapaxes(0, 1) if self.batch_first else x

    def _scan(self, x: np.ndarray, state: State, outputs: np.ndarray, lengths: np.ndarray | None, suffix: str) -> State:
        """Runs one direction of one layer. A sequence keeps its state through its padding, in either direction."""
        projected = self._by_step(x @ getattr(self, "weight_ih" + suffix).T)
        steps = len(projected) if lengths is None else int(np.max(lengths, initial=0))
        is_reversed = suffix.endswith("_reverse")
        for step in range(steps):
            time = steps - 1 - step if is_reversed else step
            after = self._step(projected[time], state, suffix)
            if lengths is None:
                outputs[time], state = after[0], after
            else:
                is_running = time < lengths[:, None]
                outputs[time] = np.where(is_running, after[0], 0)
                hidden = np.where(is_running, after[0], state[0])
                state = (hidden, np.where(is_running, after[1], state[1])) if self._has_cell_state else (hidden,)
        return state

    def _recur(
        self, x: np.ndarray, states: np.ndarray, lengths: np.ndarray | None, suffixes: tuple[str, ...]
    ) -> tuple[np.ndarray, np.ndarray]:
        """All directions of one layer in one routine. It fails on an empty sequence, so that takes a step in vain."""
        size = states.shape[-1]
        rows = self._gates * size
        matrices = ("weight_ih", (rows, x.shape[-1])), ("weight_hh", (rows, size))
        biases = ("bias_ih", (rows,)), ("bias_hh", (rows,))
        parts = [
            self._flattened(name + suffix, shape, x)
            for kind in (matrices, biases)
            for suffix in suffixes
            for name, shape in kind
        ]
        if lengths is None:
            return _recur_around_nan(self._cell(), x, states, np.concatenate(parts), None)
        outputs, final = _recur_around_nan(self._cell(), x, states, np.concatenate(parts), np.maximum(lengths, 1))
        is_running = np.arange(len(x))[:, None, None] < lengths[:, None]
        return np.where(is_running, outputs, 0), np.where(lengths[:, None] > 0, final, states)

    def _flattened(self, name: str, shape: tuple[int, ...], x: np.ndarray) -> np.ndarray:
        weight = getattr(self, name)
        if weight is None:
            return np.zeros(shape, x.dtype).ravel()
        require_dtype(type(self).__name__, x, weight.dtype)
        if weight.shape != shape:
            raise ValueError(f"{type(self).__name__} needs {name} to have the shape {shape}, not {weight.shape}")
        return weight.ravel()

    def _cell(self) -> str:
        raise NotImplementedError


def _recur_around_nan(
    cell: str, x: np.ndarray, states: np.ndarray, weights: np.ndarray, lengths: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The routine would put a NaN in the weights' gradient even if nothing used it. So it gets zeros in their place,
    and what they reach is multiplied by NaN afterwards.
    """
    (steps, batch, _), (_, directions, _, size) = x.shape, states.shape
    time, is_nan = np.arange(steps)[:, None], np.isnan(x)
    has_nan, starts_as_nan = is_nan.any(2), np.isnan(states[0]).any(2) & (steps > 0)
    first, last = np.where(has_nan, time, steps).min(0, initial=steps), np.where(has_nan, time, -1).max(0, initial=-1)
    outputs, final = sequences.recur(
        cell, np.where(is_nan, 0, x), np.where(starts_as_nan[..., None], 0, states), weights, lengths
    )
    is_reached = np.where(np.arange(directions) == 0, (time >= first)[..., None], (time <= last)[..., None])
    outputs = _spoilt(outputs.reshape(steps, batch, directions, size), is_reached | starts_as_nan.T)
    return outputs.reshape(steps, batch, directions * size), _spoilt(final, (last >= 0) | starts_as_nan)


def _spoilt(x: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return x * np.where(rows, np.nan, 1).astype(x.dtype)[..., None]


def _part_of(state: State, index: int, shape: tuple[int, int]) -> State:
    """Copied, so that the loop carries a dense array that nothing else can write."""
    hidden = state[0][index].reshape(shape).copy()
    return (hidden, state[1][index].reshape(shape).copy()) if len(state) == 2 else (hidden,)


def _stacked(states: tuple[State, ...], part: int, shape: tuple[int, ...]) -> np.ndarray:
    return np.stack([state[part] for state in states]).copy().reshape(shape)


class RNN(ElmanStep, _Stack):
    """Layers of Elman's recurrent network, with the `nonlinearity` `"tanh"` or `"relu"`.

    Inputs are shaped (time, batch, features), or (batch, time, features) with `batch_first`, or (time, features).
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        dtype: Any = np.float32,
    ) -> None:
        super().__init__(input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional, dtype=dtype)
        self._use(nonlinearity)

    def _cell(self) -> str:
        return "relu" if self.nonlinearity == "relu" else "tanh"


class LSTM(LSTMStep, _Stack):
    """Layers of long short-term memory. The state is a pair `(h, c)`, and there is no `proj_size`.

    Inputs are shaped (time, batch, features), or (batch, time, features) with `batch_first`, or (time, features).
    """

    def _cell(self) -> str:
        return "lstm"


class GRU(GRUStep, _Stack):
    """Layers of gated recurrent units.

    Inputs are shaped (time, batch, features), or (batch, time, features) with `batch_first`, or (time, features).
    """

    def _cell(self) -> str:
        return "gru"
