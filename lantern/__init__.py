"""Differentiable programming for Python: ordinary NumPy code and its gradients, compiled to C++."""

from lantern.api.decorators import diff, grad, value_and_grad
from lantern.api.source import source
from lantern.errors import CompileError

__all__ = ["CompileError", "diff", "grad", "source", "value_and_grad"]
