"""Layers, activations and losses, with PyTorch's names, defaults and layouts."""

from lantern.compiler.stage.rules import declare as _declare
from lantern.nn import utils
from lantern.nn.activations import (
    ELU,
    GELU,
    SELU,
    Hardsigmoid,
    Hardswish,
    Hardtanh,
    LeakyReLU,
    LogSigmoid,
    LogSoftmax,
    Mish,
    ReLU,
    ReLU6,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Tanh,
    elu,
    gelu,
    hardsigmoid,
    hardswish,
    hardtanh,
    leaky_relu,
    log_softmax,
    logsigmoid,
    mish,
    relu,
    relu6,
    selu,
    sigmoid,
    silu,
    softmax,
    softplus,
    tanh,
)
from lantern.nn.attention import MultiheadAttention
from lantern.nn.cells import GRUCell, LSTMCell, RNNCell
from lantern.nn.containers import ModuleList, Sequential
from lantern.nn.convolution import Conv1d, Conv2d
from lantern.nn.ctc import ctc_loss
from lantern.nn.dropout import Dropout
from lantern.nn.linear import Embedding, Flatten, Identity, Linear
from lantern.nn.losses import binary_cross_entropy_with_logits, cross_entropy, l1_loss, mse_loss, nll_loss
from lantern.nn.module import Module
from lantern.nn.normalization import BatchNorm1d, BatchNorm2d, LayerNorm
from lantern.nn.pooling import (
    AdaptiveAvgPool1d,
    AdaptiveAvgPool2d,
    AdaptiveMaxPool1d,
    AdaptiveMaxPool2d,
    AvgPool1d,
    AvgPool2d,
    MaxPool1d,
    MaxPool2d,
)
from lantern.nn.recurrent import GRU, LSTM, RNN

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AvgPool1d",
    "AvgPool2d",
    "BatchNorm1d",
    "BatchNorm2d",
    "Conv1d",
    "Conv2d",
    "Dropout",
    "ELU",
    "Embedding",
    "Flatten",
    "GELU",
    "GRU",
    "GRUCell",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "Identity",
    "LSTM",
    "LSTMCell",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LogSigmoid",
    "LogSoftmax",
    "MaxPool1d",
    "MaxPool2d",
    "Mish",
    "Module",
    "ModuleList",
    "MultiheadAttention",
    "RNN",
    "RNNCell",
    "ReLU",
    "ReLU6",
    "SELU",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Tanh",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "ctc_loss",
    "elu",
    "gelu",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "l1_loss",
    "leaky_relu",
    "log_softmax",
    "logsigmoid",
    "mish",
    "mse_loss",
    "nll_loss",
    "relu",
    "relu6",
    "selu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "tanh",
    "utils",
]

_declare(package=__name__, compiled=True)

_INSTEAD = {
    "Parameter": "any float array that is an attribute of a module is a parameter",
    "ModuleDict": "use a plain dict",
    "ParameterList": "use a plain list",
    "functional": "the functions are in `lantern.nn` itself",
    "init": "assign to the arrays, as in `layer.weight[...] = 0`",
}


def __getattr__(name: str) -> object:
    """Says what stands for some names of PyTorch's."""
    advice = "losses are functions, such as `nn.cross_entropy`" if name.endswith("Loss") else _INSTEAD.get(name)
    raise AttributeError(f"module 'lantern.nn' has no attribute {name!r}" + (f"; {advice}" if advice else ""))
