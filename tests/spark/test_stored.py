"""A saved stage is a pickle, so the places and attributes of the classes in it are part of format 1.

If this fails after a class has moved or changed, teach `_saving.read_objects` the old form. The stored files stay.
"""

import pickle

import numpy as np

import lantern
from lantern import nn, optim
from lantern.spark._saving import read_objects
from tests.test_docs import ROOT

STORED = ROOT / "tests" / "stored" / "spark_format1_classes"
SIZED = {
    "Linear Embedding RNN LSTM GRU RNNCell LSTMCell GRUCell MultiheadAttention": (2, 2),
    "Conv1d Conv2d": (1, 1, 1),
    "BatchNorm1d BatchNorm2d LayerNorm AvgPool1d AvgPool2d MaxPool1d MaxPool2d": (2,),
    "AdaptiveAvgPool1d AdaptiveAvgPool2d AdaptiveMaxPool1d AdaptiveMaxPool2d Softmax LogSoftmax": (1,),
    "ELU GELU SELU Hardsigmoid Hardswish Hardtanh LeakyReLU LogSigmoid Mish ReLU ReLU6 Sigmoid SiLU Softplus Tanh": (),
    "Dropout Flatten Identity ModuleList Sequential": (),
}


def objects():
    layers = [getattr(nn, name)(*sizes) for names, sizes in SIZED.items() for name in names.split()]
    rates = 0.1, optim.cosine_decay(0.1, 9), optim.step_decay(0.1, 3), optim.warmup(0.1, 3)
    kinds = optim.SGD, optim.Adagrad, optim.Adam, optim.AdamW
    optimizers = [kind(layers[0], rate) for kind, rate in zip(kinds, rates, strict=True)]
    return {"model": nn.ModuleList(layers), "optimizers": optimizers, "loss": nn.cross_entropy}


def outline(x):
    """Classes, attributes, shapes and settings, without the numbers that were drawn at random."""
    if isinstance(x, np.ndarray):
        return x.shape, x.dtype
    if isinstance(x, list | tuple):
        return [outline(item) for item in x]
    if isinstance(x, dict):
        return {key: outline(item) for key, item in x.items()}
    if type(x).__module__.startswith("lantern.") and x is not nn.cross_entropy:
        return type(x), outline(x.__reduce_ex__(pickle.HIGHEST_PROTOCOL)[2:3])
    return x


def test_every_stored_layer_optimiser_and_schedule_is_as_one_made_today():
    stored = read_objects(STORED)
    assert outline(stored) == outline(objects())
    weights = lantern.load(STORED / "model.safetensors")
    np.testing.assert_allclose(stored["model"][0](np.float32([1, 0])), weights["0.weight"][:, 0] + weights["0.bias"])


def test_transformed_functions_that_the_first_release_stored():
    stored, x = read_objects(STORED.with_name("spark_format1_transforms"), is_trusted=True), np.array([3.0, 4.0])
    curvature = (np.eye(2) - np.outer(x, x) / 25) / 5  # of `np.linalg.norm`, which each of them transforms
    np.testing.assert_allclose(stored["checkpoint"](x), 5)
    np.testing.assert_allclose(stored["vmap"](np.stack([x, 2 * x])), [5, 10])
    np.testing.assert_allclose(stored["jacobian"](x), x / 5)
    np.testing.assert_allclose(stored["hessian"](x), curvature)
    np.testing.assert_allclose(stored["hvp"](x, np.ones(2)), curvature.sum(1))
    assert stored["export"] is lantern.export


def test_a_gradient_still_finds_the_name_that_the_first_release_pickled():
    stored = pickle.loads(b"clantern.api.compiled\nDerivative\n(I0\nI00\nI01\ntR.")
    assert stored == lantern.value_and_grad(np.sin)._derivative
