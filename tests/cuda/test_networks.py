"""Transformers and the layers of image generators on the other back ends, against C++."""

import numpy as np
import pytest

import lantern
from lantern import nn, optim
from tests.cuda.twins import assert_twins, to_gpu
from tests.nn.twins import normal


def transformer():
    return nn.TransformerEncoderLayer(4, 2, 6, 0.25, "gelu", batch_first=True), (normal(2, 3, 4, dtype=np.float32),)


def generator():
    layers = nn.ConvTranspose2d(2, 4, 3, 2), nn.GroupNorm(2, 4), nn.SiLU(), nn.Upsample((3, 4), mode="bilinear")
    return nn.Sequential(*layers, nn.Dropout2d(0.25), nn.RMSNorm(4)), (normal(2, 2, 2, 2, dtype=np.float32),)


def volume():
    layers = nn.Conv3d(1, 2, 2), nn.InstanceNorm3d(2, affine=True), nn.MaxPool3d(2)
    return nn.Sequential(*layers), (normal(2, 1, 3, 3, 3, dtype=np.float32),)


def bags():
    return nn.EmbeddingBag(5, 3), (np.array([1, 4, 4, 0]), np.array([0, 3]))


def step(model, optimizer, inputs):
    loss, grads = lantern.value_and_grad(lambda model: np.sum(np.sin(model(*inputs))))(model)
    optimizer.update(model, grads)
    return loss


def arguments(make):
    lantern.manual_seed(0)
    model, inputs = make()
    first, *rest = model.parameters()
    return model, optim.SGD([{"params": [first], "lr": 0.1}, {"params": rest}], 0.01), inputs


@pytest.mark.parametrize("make", [transformer, generator, volume, bags])
def test_a_step_on_the_gpu(make):
    assert_twins(step, *arguments(make))


@pytest.mark.parametrize("make", [transformer, generator, volume, bags])
def test_a_step_through_llvm(make):
    first, second = arguments(make), arguments(make)
    assert lantern.diff(step, backend="llvm")(*first) == pytest.approx(lantern.diff(step)(*second), 1e-5)
    for got, want in zip(first[0].parameters(), second[0].parameters(), strict=True):
        np.testing.assert_allclose(got, want, 1e-4, 1e-6)


def roots(x):
    return np.sum(np.sqrt(x))


def test_the_tools_on_the_gpu():
    x = to_gpu(np.array([1.0, -1.0]))
    with pytest.raises(ValueError, match="explain describes code for the CPU"):
        lantern.explain(roots, x)
    with lantern.debug_nans(), pytest.raises(FloatingPointError, match="sqrt"):
        lantern.diff(roots)(x)
    with pytest.raises(ValueError, match="Nsight"):
        lantern.profile(roots, x)
