"""Differentiable programming for Python: ordinary NumPy code and its gradients, compiled to C++."""

from lantern.api.checking import check_grads
from lantern.api.custom import custom_jvp, custom_vjp
from lantern.api.decorators import diff, grad, value_and_grad
from lantern.api.source import source
from lantern.api.torch_bridge import torch_function
from lantern.api.transformations import (
    checkpoint,
    checkpointed,
    hessian,
    hvp,
    jacobian,
    jvp,
    prange,
    set_num_threads,
    stop_gradient,
    vjp,
    vmap,
)
from lantern.api.trees import tree_leaves, tree_map
from lantern.errors import CompileError

__all__ = [
    "CompileError",
    "check_grads",
    "checkpoint",
    "checkpointed",
    "custom_jvp",
    "custom_vjp",
    "diff",
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "prange",
    "set_num_threads",
    "source",
    "stop_gradient",
    "torch_function",
    "tree_leaves",
    "tree_map",
    "value_and_grad",
    "vjp",
    "vmap",
]
