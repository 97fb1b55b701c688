"""Each entry of `nn` has its true derivatives to order 3 at zero and at ties, unless it has a kink there.

An entry is followed along a line. The oracle is a polynomial through its values on that line, which other tests hold
to PyTorch's.
"""

import functools

import numpy as np
import pytest

import lantern
from lantern import nn
from tests.compiler.library.test_smoothness import by_fitting
from tests.nn.twins import normal

SHAPE = (2, 2, 3)
DIRECTION = 0.5 * normal(*SHAPE)
POINTS = {
    "zero": np.zeros(SHAPE),
    "all_tied": np.ones(SHAPE),
    "tied_pairs": np.resize([1.0, 1.0, 0.0, -2.0, -2.0, 0.0], SHAPE),
}
CLASSES, LABELS = np.array([[0, 1, 1], [1, -100, 0]]), np.array([[1, 2], [2, 0]])
CHANCES, WEIGHTS = np.resize([0.0, 1.0, 0.5, 0.5], SHAPE), np.array([0.0, 2.0])
BARRED = np.array([[False, True], [True, True]])
HAVE_KINKS = {
    *("relu", "relu6", "leaky_relu", "elu", "selu", "hardtanh", "hardsigmoid", "hardswish", "l1_loss"),
    *("ReLU", "ReLU6", "LeakyReLU", "ELU", "SELU", "Hardtanh", "Hardsigmoid", "Hardswish"),
    *("MaxPool1d", "MaxPool2d", "AdaptiveMaxPool1d", "AdaptiveMaxPool2d", "MaxPool3d"),
    *("max_pool1d", "max_pool2d", "max_pool3d", "adaptive_max_pool1d", "adaptive_max_pool2d"),
}
COMPUTE_NOTHING = {"Module", "ModuleDict", "ModuleList", "Sequential", "init", "utils"}


def plainly(entry, x):
    return entry(x)


def layer(cls, *arguments, use=plainly, **options):
    """With weights in float64. Biases are zero, so that a zero reaches every gate."""
    lantern.manual_seed(0)
    made = lantern.tree_map(lambda x: x.astype(float) if x.dtype.kind == "f" else x, cls(*arguments, **options))
    for name, parameter in made.named_parameters():
        parameter *= "bias" not in name
    return made, use


def as_images(layer, x):
    return layer(x[:, :, None])


def as_volumes(layer, x):
    return layer(x[:, :, None, None])


def twice(layer, x):
    return layer(x, x[::-1])


def with_these_weights(layer, x):
    return lantern.tree_map(lambda _: x[0], layer)(CLASSES[0])


# A layer norm's `eps` is large for the reason given below.
BLOCK = {"dim_feedforward": 2, "dropout": 0.0, "activation": "gelu", "layer_norm_eps": 0.5}
FILTERS = normal(2, 2, 2, seed=1)
GROUPS = {
    "activations": [
        *((each, plainly) for each in (nn.gelu, nn.silu, nn.mish, nn.sigmoid, nn.logsigmoid, nn.tanh, nn.softplus)),
        *((each, lambda f, x: f(x) + f(x, 0)) for each in (nn.softmax, nn.log_softmax)),
        *map(layer, (nn.GELU, nn.SiLU, nn.Mish, nn.Sigmoid, nn.LogSigmoid, nn.Tanh, nn.Softmax, nn.LogSoftmax)),
        layer(nn.GELU, "tanh"),
        layer(nn.Softplus, -2.0),
        (nn.sigmoid, lambda f, x: f(float(x[0, 0, 0]))),
        (nn.softmax, lambda f, x: f(x + np.array([0, -np.inf, 0]))),
    ],
    "losses": [
        (nn.mse_loss, lambda f, x: f(x, x[::-1]) + f(x, np.zeros(SHAPE))),
        (nn.binary_cross_entropy_with_logits, lambda f, x: f(x, CHANCES)),
        (nn.binary_cross_entropy_with_logits, lambda f, x: f(x, x[::-1], x, pos_weight=x[0], reduction="none")),
        (nn.nll_loss, lambda f, x: f(nn.log_softmax(x, 1), CLASSES, WEIGHTS + x[0, 0, 0] ** 2)),
        (nn.cross_entropy, lambda f, x: f(x, CLASSES) + f(x, CLASSES, WEIGHTS, label_smoothing=0.2)),
        (nn.cross_entropy, lambda f, x: f(x, CHANCES) + f(x, x[::-1], WEIGHTS)),
        (nn.cross_entropy, lambda f, x: f(x[0, 0] + np.array([0, -np.inf, 0]), 2)),
        (nn.cross_entropy, lambda f, x: f(x[0, 0] + np.array([0, -np.inf, 0]), np.array([0.5, 0, 0.5]))),
    ],
    "divergences": [
        (nn.kl_div, lambda f, x: f(x, CHANCES) + f(x, x[::-1], log_target=True)),
        (nn.one_hot, lambda f, x: x[0] * f(LABELS[0], 3)),
        (nn.normalize, lambda f, x: f(x + 0.5)),
    ],
    "alignments": [
        (nn.ctc_loss, lambda f, x: f(nn.log_softmax(x), LABELS, [2, 2], [2, 1])),
        (nn.ctc_loss, lambda f, x: f(x, LABELS * 0 + 1, [2, 2], [2, 0], zero_infinity=True)),
    ],
    # With the default `eps`, no polynomial would fit where the variance is zero.
    "normalisations": [
        layer(nn.LayerNorm, 3, eps=0.5),
        layer(nn.BatchNorm1d, 2, eps=0.5),
        layer(nn.BatchNorm2d, 2, eps=0.5, use=as_images),
        (layer(nn.BatchNorm1d, 2)[0].eval(), plainly),
    ],
    "more normalisations": [
        layer(nn.RMSNorm, 3, eps=0.5),
        layer(nn.GroupNorm, 1, 2, eps=0.5),
        layer(nn.InstanceNorm1d, 2, eps=0.5),
        layer(nn.InstanceNorm2d, 2, eps=0.5, use=as_images),
        *(layer(cls, 2, eps=0.5, use=as_volumes) for cls in (nn.InstanceNorm3d, nn.BatchNorm3d)),
        *((each, lambda f, x: f(x, (3,), x[0, 0], eps=0.5)) for each in (nn.layer_norm, nn.rms_norm)),
        (nn.group_norm, lambda f, x: f(x, 2, eps=0.5)),
        (nn.instance_norm, lambda f, x: f(x, eps=0.5)),
        (nn.batch_norm, lambda f, x: f(x, None, None, training=True, eps=0.5)),
    ],
    "more linear": [
        layer(nn.Conv3d, 2, 2, (1, 1, 2), use=as_volumes),
        layer(nn.ConvTranspose1d, 2, 2, 2),
        layer(nn.ConvTranspose2d, 2, 1, 2, use=as_images),
        layer(nn.AvgPool3d, (1, 1, 2), use=as_volumes),
        layer(nn.Upsample, 4, mode="linear"),
        layer(nn.EmbeddingBag, 2, 3, use=lambda f, x: lantern.tree_map(lambda _: x[0], f)(CLASSES[:1])),
        (nn.Dropout1d().eval(), plainly),
        (nn.Dropout2d().eval(), as_images),
    ],
    "linear functions": [
        (nn.linear, lambda f, x: f(x, x[0])),
        (nn.embedding, lambda f, x: f(CLASSES[0], x[0])),
        (nn.embedding_bag, lambda f, x: f(CLASSES[:1], x[0])),
        *((each, lambda f, x: f(x, FILTERS)) for each in (nn.conv1d, nn.conv_transpose1d)),
        *((each, lambda f, x: f(x[:, :, None], FILTERS[:, :, None])) for each in (nn.conv2d, nn.conv_transpose2d)),
        (nn.conv3d, lambda f, x: f(x[:, :, None, None], FILTERS[:, :, None, None])),
        *((each, lambda f, x: f(x, 2)) for each in (nn.avg_pool1d, nn.adaptive_avg_pool1d, nn.interpolate)),
        *((each, lambda f, x: f(x, (1, 2))) for each in (nn.avg_pool2d, nn.adaptive_avg_pool2d)),
        (nn.avg_pool3d, lambda f, x: f(x[None], (1, 1, 2))),
        *((each, lambda f, x: f(x, training=False)) for each in (nn.dropout, nn.dropout1d)),
        (nn.dropout2d, lambda f, x: f(x[None], training=False)),
    ],
    "linear": [
        *map(layer, (nn.Identity, nn.Flatten)),
        layer(nn.Linear, 3, 2),
        layer(nn.Embedding, 2, 3, use=with_these_weights),
        (nn.Dropout().eval(), plainly),
        layer(nn.Conv1d, 2, 2, 2),
        layer(nn.Conv2d, 2, 2, (1, 2), use=as_images),
        *(layer(cls, 2) for cls in (nn.AvgPool1d, nn.AdaptiveAvgPool1d)),
        *(layer(cls, (1, 2), use=as_images) for cls in (nn.AvgPool2d, nn.AdaptiveAvgPool2d)),
    ],
    "cells": [
        *(layer(cls, 3, 3, use=lambda f, x: f(x[0], x[1])) for cls in (nn.RNNCell, nn.GRUCell)),
        layer(nn.LSTMCell, 3, 3, use=lambda f, x: f(x[0], (x[1], x[1]))[0]),
    ],
    **{cls.__name__: [layer(cls, 3, 2, use=lambda f, x: f(x, lengths=[2, 1])[0])] for cls in (nn.RNN, nn.GRU, nn.LSTM)},
    "attention": [
        layer(nn.MultiheadAttention, 3, 1, use=lambda f, x: f(x, x, x, key_padding_mask=BARRED.T)[0]),
        (nn.scaled_dot_product_attention, lambda f, x: f(x, x, x, ~BARRED) + f(x, x, x, is_causal=True)),
    ],
    "encoders": [layer(nn.TransformerEncoder, nn.TransformerEncoderLayer(3, 1, **BLOCK), 1)],
    "decoders": [layer(nn.TransformerDecoder, nn.TransformerDecoderLayer(3, 1, **BLOCK), 1, use=twice)],
    "Transformer": [layer(nn.Transformer, 3, 1, 1, 1, **BLOCK, use=twice)],
}


def test_every_entry_has_a_case_or_a_kink():
    entries = [entry for cases in GROUPS.values() for entry, _ in cases]
    covered = {type(entry).__name__ if isinstance(entry, nn.Module) else entry.__name__ for entry in entries}
    layers = [part for entry in entries if isinstance(entry, nn.Module) for part in entry.modules()]
    covered |= {type(part).__name__ for part in layers} & {"TransformerEncoderLayer", "TransformerDecoderLayer"}
    assert covered == set(nn.__all__) - HAVE_KINKS - COMPUTE_NOTHING


def picked(t, point, weights, cases):
    """The sine gives linear layers higher derivatives too."""
    total = 0.0
    for n, (entry, use) in enumerate(cases):
        values = np.ravel(use(entry, point + t * DIRECTION))
        total += weights[n] * np.sum(np.sin(values + np.arange(values.size)))
    return total


def derivatives(t, point, weights, cases):
    first = lantern.grad(lambda t: picked(t, point, weights, cases))
    second, third = lantern.jvp(lantern.grad(first), (t,), (1.0,))
    return first(t), second, third


@pytest.mark.parametrize(
    "group",
    [pytest.param(name, marks=[pytest.mark.thorough] * (name in ("decoders", "Transformer"))) for name in GROUPS],
)
def test_three_orders(group):
    """A group is compiled as one function, in which a weight picks each case."""
    cases, value, compiled = tuple(GROUPS[group]), lantern.diff(picked), lantern.diff(derivatives)
    for name, point in POINTS.items():
        for position, weights in enumerate(np.eye(len(cases))):
            with np.errstate(divide="ignore"):  # `ctc_loss` takes logarithms of zero
                want = by_fitting(functools.partial(value, point=point, weights=weights, cases=cases))
            got = compiled(0.0, point, weights, cases)
            np.testing.assert_allclose(got, want, 1e-6, 1e-6, equal_nan=False, err_msg=f"case {position} at {name}")
