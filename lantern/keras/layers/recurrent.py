"""Recurrent layers, and the wrappers of layers over time."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.keras.layers.activations import Function
from lantern.keras.layers.base import Layer, Mask, Weight, floats, one_of
from lantern.nn.dropout import thinned
from lantern.nn.options import real, whole
from lantern.nn.randomness import RandomStream

State = tuple[np.ndarray, ...]


def _apart(sequences: Any, initial_state: Any, mask: Any) -> tuple[Any, Any, Mask]:
    """Keras 2 passes the first state in one list with the sequences."""
    if isinstance(sequences, tuple):
        return sequences[0], sequences[1:], mask[0] if isinstance(mask, tuple) else mask
    return sequences, (initial_state,) if isinstance(initial_state, np.ndarray) else initial_state, mask


class SimpleRNN(Layer):
    _gates, _states = 1, 1
    kernel: np.ndarray
    recurrent_kernel: np.ndarray
    bias: np.ndarray | None = None

    @classmethod
    def completed(cls, config: dict[str, Any], version: tuple[int, ...]) -> dict[str, Any]:
        """From 3.16 on, Keras drops the mask after this layer. A model is run as the version that trained it ran it."""
        return config | {"hands_on_mask": version < (3, 16)}

    def __init__(
        self,
        units: int,
        activation: Function,
        hands_on_mask: bool,
        recurrent_activation: Any = None,
        use_bias: bool = True,
        return_sequences: bool = False,
        return_state: bool = False,
        go_backwards: bool = False,
        zero_output_for_mask: bool = False,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        reset_after: bool = False,
    ) -> None:
        """It has the options of its subclasses too."""
        super().__init__()
        self.units, self.use_bias, self.reset_after = whole("units", units), bool(use_bias), bool(reset_after)
        self.activation, self.recurrent_activation, self.hands_on_mask = activation, recurrent_activation, hands_on_mask
        self.return_sequences, self.return_state = bool(return_sequences), bool(return_state)
        self.go_backwards, self.zero_output_for_mask = bool(go_backwards), bool(zero_output_for_mask)
        self.dropout = real("dropout", dropout, most=1.0)
        self.recurrent_dropout = real("recurrent_dropout", recurrent_dropout, most=1.0)
        self._stream = RandomStream() if dropout or recurrent_dropout else None

    def expected_weights(self) -> list[Weight]:
        width = self._gates * self.units
        shapes = {
            "kernel": (None, width),
            "recurrent_kernel": (self.units, width),
            "bias": (2, width)[not self.reset_after :],
        }
        return [Weight(name, shape, group="cell/") for name, shape in shapes.items() if name != "bias" or self.use_bias]

    def mask_after(self, x: Any, mask: Any) -> Mask:
        return _apart(x, None, mask)[2] if self.return_sequences and self.hands_on_mask else None

    def forward(self, sequences: Any, initial_state: Any = None, mask: Any = None) -> Any:
        given, first, counts = _apart(sequences, initial_state, mask)
        x, units = floats(given, self.kernel), len(self.recurrent_kernel)
        if x.ndim != 3 or x.shape[2] != len(self.kernel) or x.shape[1] == 0:
            raise ValueError(
                f"{type(self).__name__} needs (batch, steps, {len(self.kernel)}), but its input has {x.shape}"
            )
        (batch, steps, features), kept = x.shape, None
        if self.training and self._stream is not None:  # one mask serves all the steps
            x = thinned(x, self.dropout, self._stream, (batch, 1, features))
            kept = thinned(np.ones((batch, units), x.dtype), self.recurrent_dropout, self._stream, (batch, units))
        projected = x @ self.kernel
        if self.bias is not None:
            projected = projected + (self.bias[0] if self.reset_after else self.bias)
        state, output = self._first_state(first, (batch, units)), np.zeros((batch, units), x.dtype)
        outputs = np.empty((batch, steps if self.return_sequences else 0, units), x.dtype)
        for step in range(steps):
            time = steps - 1 - step if self.go_backwards else step
            after = self._step(projected[:, time], state[0] if kept is None else state[0] * kept, state)
            if counts is None:
                state, output = after, after[0]
            else:
                counted = counts[:, time, None] != 0
                state = tuple([np.where(counted, new, old) for new, old in zip(after, state, strict=True)])
                output = np.where(counted, after[0], 0 if self.zero_output_for_mask else output)
            if self.return_sequences:
                outputs[:, step] = output
        result = outputs if self.return_sequences else output.copy()
        return (result, *[part.copy() for part in state]) if self.return_state else result

    def _first_state(self, given: Any, shape: tuple[int, int]) -> State:
        if given is None:
            return tuple([np.zeros(shape, self.kernel.dtype) for _ in range(self._states)])
        if len(given) != self._states or any([part.shape != shape for part in given]):
            raise ValueError(
                f"{type(self).__name__} needs a first state of {self._states} array(s) of the shape {shape}"
            )
        return tuple([part.astype(self.kernel.dtype) for part in given])

    def _step(self, projected: np.ndarray, hidden: np.ndarray, state: State) -> State:
        """`hidden` is the first part of the state, after dropout."""
        return (self.activation(projected + hidden @ self.recurrent_kernel),)


class LSTM(SimpleRNN):
    _gates, _states = 4, 2

    def _step(self, projected: np.ndarray, hidden: np.ndarray, state: State) -> State:
        entering, forgetting, candidate, leaving = np.split(projected + hidden @ self.recurrent_kernel, 4, 1)
        gate = self.recurrent_activation
        cell = gate(forgetting) * state[1] + gate(entering) * self.activation(candidate)
        return gate(leaving) * self.activation(cell), cell


class GRU(SimpleRNN):
    _gates = 3

    def _step(self, projected: np.ndarray, hidden: np.ndarray, state: State) -> State:
        gated = 2 * hidden.shape[1]
        recalled = hidden @ (self.recurrent_kernel if self.reset_after else self.recurrent_kernel[:, :gated])
        if self.reset_after and self.bias is not None:
            recalled = recalled + self.bias[1]
        update, reset = [
            self.recurrent_activation(x) for x in np.split(projected[:, :gated] + recalled[:, :gated], 2, 1)
        ]
        inner = reset * recalled[:, gated:] if self.reset_after else (reset * hidden) @ self.recurrent_kernel[:, gated:]
        return (update * state[0] + (1 - update) * self.activation(projected[:, gated:] + inner),)


class Bidirectional(Layer):
    inner_layers = {"layer": "forward_layer", "backward_layer": "backward_layer"}

    @classmethod
    def completed(cls, config: dict[str, Any], version: tuple[int, ...]) -> dict[str, Any]:
        forward = {key: value for key, value in config["layer"].items() if key != "shared_object_id"}
        mirrored = forward | {"config": forward["config"] | {"go_backwards": not forward["config"].get("go_backwards")}}
        rest = {key: value for key, value in config.items() if key not in cls.inner_layers}
        return rest | {"layer": forward, "backward_layer": config.get("backward_layer") or mirrored}

    def __init__(self, layer: Layer, backward_layer: Layer, merge_mode: str | None = "concat") -> None:
        super().__init__()
        if not (isinstance(layer, SimpleRNN) and isinstance(backward_layer, SimpleRNN)):
            raise ValueError("it holds a layer that is not recurrent")
        self.forward_layer, self.backward_layer = layer, backward_layer
        self.merge_mode = one_of("merge_mode", merge_mode, "concat", "sum", "ave", "mul", None)
        layer.zero_output_for_mask = backward_layer.zero_output_for_mask = layer.return_sequences

    def flow(self, mask: Any, /, *arguments: Any, **options: Any) -> tuple[Any, Any]:
        after = self.forward_layer.mask_after(arguments[0], mask)
        return self.forward(*arguments, **options), (after, after) if self.merge_mode is None else after

    def forward(self, sequences: Any, initial_state: Any = None, mask: Any = None) -> Any:
        x, first, counts = _apart(sequences, initial_state, mask)
        ahead = self.forward_layer(x, None if first is None else first[: len(first) // 2], counts)
        back = self.backward_layer(x, None if first is None else first[len(first) // 2 :], counts)
        states: State = ()
        if self.forward_layer.return_state:
            ahead, back, states = ahead[0], back[0], (*ahead[1:], *back[1:])
        merged = self._merged(ahead, back[:, ::-1].copy() if self.forward_layer.return_sequences else back)
        return (*merged, *states) if len(merged) + len(states) > 1 else merged[0]

    def _merged(self, ahead: np.ndarray, back: np.ndarray) -> State:
        if self.merge_mode is None:
            return ahead, back
        if self.merge_mode == "concat":
            return (np.concatenate([ahead, back], -1),)
        return (
            ahead * back if self.merge_mode == "mul" else (ahead + back) * (0.5 if self.merge_mode == "ave" else 1),
        )


class TimeDistributed(Layer):
    keeps_mask = True
    inner_layers = {"layer": "layer"}

    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        batch, steps, *rest = inputs.shape
        y = self.layer(inputs.copy().reshape((batch * steps, *rest)))
        return y.copy().reshape((batch, steps, *y.shape[1:]))
