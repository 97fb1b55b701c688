"""`torch_function`. PyTorch is imported only when it is called."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lantern import arrays, patterns, trees
from lantern.api.transformations import vjp
from lantern.api.trees import tree_map


def with_read_only(f: Callable[..., Any], marks: tuple[Any, ...], /, *args: Any) -> Any:
    """CuPy cannot mark an array as read-only, but to compiled code a broadcast is."""
    return f(*tree_map(lambda x, _: np.broadcast_to(x, x.shape), args, marks))


def _is_numeric(x: Any) -> bool:
    return arrays.is_array(x) or isinstance(x, np.generic | float | int)


def torch_function(f: Callable[..., Any]) -> Callable[..., Any]:
    """A function of PyTorch's tensors that runs `f` compiled, and takes part in PyTorch's autograd to first order.

    Arguments go by position, and may nest tensors in tuples, lists and dicts. `f` sees them as read-only arrays, on
    their own device. A second derivative raises `RuntimeError`.
    """
    import torch

    def as_array(tensor: Any) -> np.ndarray:
        if tensor.is_cuda:
            return arrays.from_dlpack(tensor.detach())
        array = tensor.detach().numpy()
        array.flags.writeable = False  # a write would go unnoticed by autograd
        return array

    def is_tensor(x: Any) -> bool:
        return isinstance(x, torch.Tensor)

    def as_tensor(x: Any, device: Any) -> Any:
        return torch.from_dlpack(x.copy()) if arrays.is_on_gpu(x) else torch.from_numpy(np.array(x)).to(device)

    def numbers_in(tree: Any, wanted: Callable[[Any], bool]) -> list[Any]:
        found: list[Any] = []
        tree_map(lambda x: found.append(x) if wanted(x) else None, tree)
        return found

    def with_numbers(tree: Any, wanted: Callable[[Any], bool], numbers: Any) -> Any:
        rest = iter(numbers)
        return tree_map(lambda x: next(rest) if wanted(x) else x, tree)

    class Final(torch.autograd.Function):
        """Marks a gradient as depending on some tensors, so that differentiating it fails and does not give zero."""

        @staticmethod
        def forward(context: Any, gradient: np.ndarray, *sources: Any) -> Any:
            return torch.from_dlpack(gradient.copy()) if arrays.is_on_gpu(gradient) else torch.from_numpy(gradient)

        @staticmethod
        def backward(context: Any, _: Any) -> Any:
            raise RuntimeError("a torch_function has first derivatives only; take higher ones inside the function")

    class Bridge(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, args: Any, results: list[Any], *tensors: Any) -> Any:
            context.args = args
            context.save_for_backward(*tensors)
            device = next((tensor.device for tensor in tensors if tensor.is_cuda), None)
            call = functools.partial(with_read_only, f, tree_map(lambda x: is_tensor(x) or None, args)) if device else f
            context.result, context.pullback = vjp(call, *with_numbers(args, is_tensor, map(as_array, tensors)))
            if any(patterns.is_sparse(part.value) for part in trees.parts_in(context.result)):
                raise TypeError("a torch_function cannot return a sparse matrix; return its `.data` or `.toarray()`")
            results.append(context.result)
            return tuple(as_tensor(x, device or "cpu") for x in numbers_in(context.result, _is_numeric))

        @staticmethod
        def backward(context: Any, *cotangents: Any) -> Any:
            gradient = context.pullback(with_numbers(context.result, _is_numeric, map(as_array, cotangents)))
            found: dict[int, Any] = {}
            positions = with_numbers(
                tree_map(lambda x: x if is_tensor(x) else None, context.args), is_tensor, range(2**62)
            )
            tree_map(found.__setitem__, positions, gradient)
            tensors = context.saved_tensors
            tracked = {n: Final.apply(part, *tensors, *cotangents) for n, part in found.items()}
            return None, None, *map(tracked.get, range(len(tensors)))

    @functools.wraps(f, updated=())
    def apply(*args: Any) -> Any:
        results: list[Any] = []
        outputs = Bridge.apply(args, results, *numbers_in(args, is_tensor))
        return with_numbers(results[0], _is_numeric, outputs)

    return apply
