"""Dense layers and embeddings."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from lantern import nn
from lantern.keras.layers.activations import Function
from lantern.keras.layers.base import Layer, Mask, Weight, floats
from lantern.nn.options import whole


class _Affine(Layer):
    kernel: np.ndarray
    bias: np.ndarray | None = None


class Dense(_Affine):
    keeps_mask = True

    def __init__(self, units: int, activation: Function, use_bias: bool = True) -> None:
        super().__init__()
        self.units, self.use_bias, self.activation = whole("units", units), bool(use_bias), activation

    def expected_weights(self) -> list[Weight]:
        return [Weight("kernel", (None, self.units)), *[Weight("bias", (self.units,))] * self.use_bias]

    def forward(self, inputs: Any) -> np.ndarray:
        return self.activation(nn.linear(floats(inputs, self.kernel), self.kernel.T, self.bias))


class EinsumDense(_Affine):
    def __init__(
        self, equation: str, activation: Function, output_shape: Any = None, bias_axes: str | None = None
    ) -> None:
        """The kernel's shape gives that of the output."""
        super().__init__()
        if not (found := re.fullmatch(r"[a-zA-Z.]+,[a-zA-Z]+->((?:\.\.\.)?[a-zA-Z]+)", equation)):
            raise ValueError(f"its equation {equation!r} is not supported")
        self.equation, self.activation = equation, activation
        self.bias_rank = len(found[1]) - min(map(found[1].index, bias_axes)) if bias_axes else 0

    def expected_weights(self) -> list[Weight]:
        return [Weight("kernel", None), *[Weight("bias", (None,) * self.bias_rank)] * bool(self.bias_rank)]

    def forward(self, inputs: Any) -> np.ndarray:
        y = np.einsum(self.equation, floats(inputs, self.kernel), self.kernel)
        return self.activation(y if self.bias is None else y + self.bias)


class Embedding(Layer):
    embeddings: np.ndarray

    def __init__(self, input_dim: int, output_dim: int, mask_zero: bool = False) -> None:
        super().__init__()
        self.input_dim, self.output_dim = whole("input_dim", input_dim), whole("output_dim", output_dim)
        self.mask_zero = bool(mask_zero)

    def expected_weights(self) -> list[Weight]:
        return [Weight("embeddings", (self.input_dim, self.output_dim))]

    def mask_after(self, x: Any, mask: Any) -> Mask:
        return x != 0 if self.mask_zero else None

    def forward(self, inputs: Any) -> np.ndarray:
        return nn.embedding(np.asarray(inputs).astype(np.int64), self.embeddings)


class Masking(Layer):
    def __init__(self, mask_value: float = 0.0) -> None:
        super().__init__()
        self.mask_value = float(mask_value)

    def mask_after(self, x: Any, mask: Any) -> np.ndarray:
        return np.any(x != self.mask_value, -1)

    def forward(self, inputs: Any) -> np.ndarray:
        return np.where(self.mask_after(inputs, None)[..., None], floats(inputs), 0)


class Identity(Layer):
    keeps_mask = True

    def forward(self, inputs: Any) -> Any:
        return inputs


class ActivityRegularization(Identity):
    def __init__(self, l1: float = 0.0, l2: float = 0.0) -> None:
        """No penalty is part of the model."""
        super().__init__()
