"""`torch_function`. PyTorch is imported only when it is called."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lantern.api.transformations import vjp
from lantern.api.trees import tree_map


def torch_function(f: Callable[..., Any]) -> Callable[..., Any]:
    """A function of CPU tensors that runs `f` compiled, and takes part in PyTorch's autograd to first order.

    Tensors may be nested in tuples, lists and dicts. `f` sees them as read-only NumPy arrays.
    """
    import torch

    def as_array(tensor: Any) -> np.ndarray:
        array = tensor.detach().numpy()
        array.flags.writeable = False  # a write would go unnoticed by autograd
        return array

    def numbers_in(tree: Any, wanted: Any) -> list[Any]:
        found: list[Any] = []
        tree_map(lambda x: found.append(x) if isinstance(x, wanted) else None, tree)
        return found

    def with_numbers(tree: Any, wanted: Any, numbers: Any) -> Any:
        rest = iter(numbers)
        return tree_map(lambda x: next(rest) if isinstance(x, wanted) else x, tree)

    numeric = (np.ndarray, np.generic, float, int)

    class Final(torch.autograd.Function):
        """Marks a gradient as depending on some tensors, so that differentiating it fails and does not give zero."""

        @staticmethod
        def forward(context: Any, gradient: np.ndarray, *sources: Any) -> Any:
            return torch.from_numpy(gradient)

        @staticmethod
        def backward(context: Any, _: Any) -> Any:
            raise RuntimeError("a torch_function has first derivatives only; take higher ones inside the function")

    class Bridge(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, args: Any, results: list[Any], *tensors: Any) -> Any:
            context.args = args
            context.save_for_backward(*tensors)
            context.result, context.pullback = vjp(f, *with_numbers(args, torch.Tensor, map(as_array, tensors)))
            results.append(context.result)
            return tuple(torch.from_numpy(np.array(x)) for x in numbers_in(context.result, numeric))

        @staticmethod
        def backward(context: Any, *cotangents: Any) -> Any:
            gradient = context.pullback(with_numbers(context.result, numeric, map(as_array, cotangents)))
            found: dict[int, Any] = {}
            positions = with_numbers(
                tree_map(lambda x: x if isinstance(x, torch.Tensor) else None, context.args), torch.Tensor, range(2**62)
            )
            tree_map(found.__setitem__, positions, gradient)
            tensors = context.saved_tensors
            tracked = {n: Final.apply(part, *tensors, *cotangents) for n, part in found.items()}
            return None, None, *map(tracked.get, range(len(tensors)))

    @functools.wraps(f, updated=())
    def apply(*args: Any) -> Any:
        results: list[Any] = []
        outputs = Bridge.apply(args, results, *numbers_in(args, torch.Tensor))
        return with_numbers(results[0], numeric, outputs)

    return apply
