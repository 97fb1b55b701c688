"""Holds a layer with several inputs and outputs to its twin in PyTorch."""

import numpy as np
import torch
from torch.utils import _pytree as pytree

import lantern
from tests.nn.twins import assert_close, normal


def _weighted(layer, inputs, options, weights):
    outputs = lantern.tree_leaves(layer(*inputs, **options))
    return sum([np.sum(output * weight) for output, weight in zip(outputs, weights, strict=True)]), outputs


_step = lantern.grad(_weighted, (0, 1), has_aux=True)


def check_several(ours, theirs, inputs, options=None, call=None):
    """Every output, and the gradients of the parameters and inputs. `call` stands for `theirs` with the options."""
    options = options or {}
    given = pytree.tree_map(lambda x: torch.tensor(x, requires_grad=True), inputs)
    theirs.zero_grad()
    found = call(*given) if call else theirs(*given, **pytree.tree_map_only(np.ndarray, torch.tensor, options))
    want = [x for x in pytree.tree_leaves(found) if x is not None]
    weights = tuple(normal(*x.shape, dtype=inputs[0].dtype, seed=n + 9) for n, x in enumerate(want))
    torch.autograd.backward(want, [torch.tensor(x) for x in weights])
    (gradients, input_gradients), got = _step(ours, inputs, options, weights)
    for n, (output, expected) in enumerate(zip(got, want, strict=True)):
        assert_close(output, expected, f"output {n}")
    for n, (gradient, x) in enumerate(zip(*map(pytree.tree_leaves, (input_gradients, given)), strict=True)):
        assert_close(gradient, x.grad, f"the gradient of input {n}")
    for (name, gradient), (their_name, x) in zip(gradients.named_parameters(), theirs.named_parameters(), strict=True):
        assert name == their_name
        assert_close(gradient, x.grad, f"the gradient of {name}")


def check_function(name, arrays, *arguments, **options):
    """The function of this name in `nn` and in `torch.nn.functional`: its value, and its gradient for the `arrays`.

    They are its first arguments, or keywords if they are a dict. Those that are not floats have no gradient.
    """
    named = arrays if isinstance(arrays, dict) else dict(enumerate(arrays))
    floats = {key: x for key, x in named.items() if x is not None and x.dtype.kind == "f"}

    def apply(function, given, keywords):
        positional = [x for key, x in given.items() if isinstance(key, int)]
        return function(*positional, *arguments, **{k: x for k, x in given.items() if isinstance(k, str)}, **keywords)

    tensors = {key: x if x is None else torch.tensor(x, requires_grad=key in floats) for key, x in named.items()}
    their_options = pytree.tree_map_only(np.ndarray, torch.tensor, options)
    want = apply(getattr(torch.nn.functional, name), tensors, their_options)
    weights, ours = normal(*want.shape, dtype=want.detach().numpy().dtype, seed=9), getattr(lantern.nn, name)
    want.backward(torch.tensor(weights))

    def weighted(floats):
        y = apply(ours, {**named, **floats}, options)
        return np.sum(y * weights), y

    gradients, got = lantern.grad(weighted, has_aux=True)(floats)
    assert_close(np.asarray(got), want, "the output")
    for key, gradient in gradients.items():
        assert_close(gradient, tensors[key].grad, f"the gradient of argument {key}")
