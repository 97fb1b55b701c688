"""Holds a layer to its twin in PyTorch."""

import copy

import numpy as np
import torch

import lantern
from lantern import nn


def twins(name, *arguments, **options):
    """The layer of this name in both libraries, in float64, with the same random weights."""
    torch.manual_seed(0)
    theirs = getattr(torch.nn, name)(*arguments, **options).double()
    with torch.no_grad():
        for parameter in theirs.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    return with_state_of(theirs, getattr(nn, name)(*arguments, **options)), theirs


def with_state_of(theirs, ours):
    dtype = np.float64 if any(x.dtype == torch.float64 for x in theirs.state_dict().values()) else np.float32
    ours = lantern.tree_map(lambda x: x.astype(dtype) if x.dtype.kind == "f" else x, ours)
    ours.load_state_dict(theirs.state_dict())
    return ours


def assert_close(got, want, what=""):
    want = want.detach().numpy()
    tolerance = 1e-9 if want.dtype == np.float64 else 2e-4
    scale = np.abs(want[np.isfinite(want)]).max(initial=1)
    np.testing.assert_allclose(got, want, tolerance, tolerance * scale, err_msg=what, strict=True)


def assert_same_state(ours, theirs):
    assert ours.state_dict().keys() == theirs.state_dict().keys()
    for name, array in ours.state_dict().items():
        assert_close(array, theirs.state_dict()[name], name)


def _weighted(layer, x, weights):
    y = layer(x)
    return np.sum(y * weights), y


shared_step = lantern.value_and_grad(_weighted, (0, 1), has_aux=True)


def check_layer(ours, theirs, x, step=None):
    """The output, the gradients for the input and the parameters, and what becomes of the buffers.

    By default all layers share one compiled function, so that most sizes and options are known only at run time.
    """
    given = torch.tensor(x, requires_grad=True)
    theirs.zero_grad()
    want = theirs(given)
    weights = np.random.default_rng(1).standard_normal(want.shape).astype(x.dtype)
    want.backward(torch.from_numpy(weights))
    (_, got), (gradients, x_gradient) = (step or shared_step)(ours, x, weights)
    assert_close(got, want, "the output")
    assert_close(x_gradient, given.grad, "the input's gradient")
    expected = {name: each.grad for name, each in theirs.named_parameters() if each.requires_grad}
    assert dict(gradients.named_parameters()).keys() == expected.keys()
    for name, gradient in gradients.named_parameters():
        assert_close(gradient, expected[name], f"the gradient of {name}")
    assert_same_state(ours, theirs)


def new_step():
    """For `check_layer`, to compile with all sizes constant."""
    return copy.copy(shared_step)


def normal(*shape, dtype=np.float64, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)
