"""Holds an imported model to Keras."""

import keras
import numpy as np
import torch

import lantern
from tests.nn.twins import normal


def with_random_weights(model):
    rng = np.random.default_rng(0)
    for weight in model.weights:
        if "float" in weight.dtype:
            drawn = rng.normal(0, 0.5, weight.shape)
            weight.assign(0.5 + np.abs(drawn) if "variance" in weight.name else drawn)
    return model


def imported(model, folder, suffix=".keras"):
    model.save(path := folder / f"model{suffix}")
    return lantern.keras.load(path)


def assert_like_keras(got, want):
    got, want = keras.tree.flatten(got), keras.tree.flatten(want)
    for number, (ours, theirs) in enumerate(zip(got, want, strict=True)):
        theirs = theirs.detach().numpy() if isinstance(theirs, torch.Tensor) else theirs
        tolerance = 2e-5 * max(np.abs(theirs).max(), 1)
        np.testing.assert_allclose(ours, theirs, 2e-4, tolerance, err_msg=f"output {number}", strict=True)


def check(model, inputs, folder):
    """Both formats must give the same module, so only one is compiled."""
    ours, legacy = imported(with_random_weights(model), folder), imported(model, folder, ".h5")
    assert repr(ours) == repr(legacy) and ours._wiring == legacy._wiring
    np.testing.assert_equal(ours.state_dict(), legacy.state_dict())
    assert_like_keras(ours(inputs), model(inputs))
    return ours


def check_each(layers, shape, folder):
    """Side by side in one model, on one input."""
    given = keras.Input(shape)
    return check(keras.Model(given, [layer(given) for layer in layers]), normal(3, *shape, dtype=np.float32), folder)
