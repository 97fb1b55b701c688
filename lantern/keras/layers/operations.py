"""The operators and functions of `keras.ops` that a Functional model applies between its layers."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern import nn
from lantern.keras.layers.base import Layer, dtype_of, floats

_ARITHMETIC = "Add Subtract Multiply Divide TrueDivide Power Negative Absolute Maximum Minimum Square Matmul".split()
_TESTS = "Equal NotEqual Greater GreaterEqual Less LessEqual LogicalAnd LogicalOr LogicalNot".split()
_OF_FLOATS = "Exp Log Sqrt Tanh Sin Cos".split()
_REDUCTIONS = "Sum Mean Max Min Any All".split()
_OF_NN: dict[str, tuple[str, tuple[str, ...]]] = {
    **{name: (name.lower(), ()) for name in "Relu Relu6 Selu Sigmoid Silu Softplus".split()},
    "Elu": ("elu", ("alpha",)),
    "Gelu": ("gelu", ("approximate",)),
    "LeakyRelu": ("leaky_relu", ("negative_slope",)),
    "LogSoftmax": ("log_softmax", ("axis",)),
    "Softmax": ("softmax", ("axis",)),
}

# The name of each in NumPy or `nn`, and the options that it takes after its operands.
FUNCTIONS: dict[str, tuple[str, tuple[str, ...]]] = {
    **{
        name: ("".join(f"_{c}" if c.isupper() else c for c in name)[1:].lower(), ())
        for name in _ARITHMETIC + _TESTS + _OF_FLOATS
    },
    **{name: (name.lower(), ("axis", "keepdims")) for name in _REDUCTIONS},
    **{name: (name.lower(), ("axis",)) for name in ("Concatenate", "Stack", "Squeeze")},
    "ExpandDims": ("expand_dims", ("axis",)),
    "Transpose": ("transpose", ("axes",)),
    "Reshape": ("reshape", ("newshape",)),
    "BroadcastTo": ("broadcast_to", ("shape",)),
    "ZerosLike": ("zeros_like", ("dtype",)),
    "OnesLike": ("ones_like", ("dtype",)),
    "Cast": ("asarray", ("dtype",)),
    "ConvertToTensor": ("asarray", ("dtype",)),
    "GetItem": ("", ()),
    **_OF_NN,
}


class Operation(Layer):
    def __init__(self, kind: str, config: dict[str, Any]) -> None:
        super().__init__()
        self.function, known = FUNCTIONS[kind]
        if unknown := [
            name
            for name, value in config.items()
            if name not in (*known, "dtype") and value is not None and value is not False
        ]:
            raise ValueError(f"its option {unknown[0]}={config[unknown[0]]!r} is not supported")
        self.options = tuple(_option(name, config.get(name)) for name in known)
        self.is_of_nn = kind in _OF_NN
        self.needs_floats = kind in (*_OF_FLOATS, "Divide", "TrueDivide", "Mean")

    def forward(self, *operands: Any, dtype: str | None = None) -> Any:
        if not self.function:
            return np.array(operands[0][operands[1]])
        if self.is_of_nn:
            return getattr(nn, self.function)(floats(operands[0]), *self.options)
        function = getattr(np, self.function)
        if self.function in ("concatenate", "stack"):
            return function(operands[0], *self.options)
        given = [self._operand(x, operands) for x in operands]
        if len(self.options) == 2:
            return function(*given, self.options[0], keepdims=bool(self.options[1]))
        return np.array(function(*given, *(self.options if dtype is None else [dtype])))

    def _operand(self, x: Any, all_operands: tuple[Any, ...]) -> Any:
        """Keras has no float64 unless it is asked for, so integers and lists give way to any float."""
        arrays = [each for each in all_operands if isinstance(each, np.ndarray) and each.dtype.kind == "f"]
        is_float = self.needs_floats or len(arrays) > 0 or any([isinstance(each, float) for each in all_operands])
        if not is_float or not isinstance(x, np.ndarray | tuple):
            return x
        return floats(x, arrays[0]) if arrays else np.asarray(x).astype(np.float32)


def _option(name: str, value: Any) -> Any:
    if name == "approximate":
        return "tanh" if value else "none"
    if name in ("alpha", "negative_slope"):
        return float(value)
    if name == "dtype":
        return None if value is None else dtype_of(value).name
    return tuple(map(int, value)) if isinstance(value, list) else None if value is None else int(value)
