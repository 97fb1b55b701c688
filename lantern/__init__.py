"""Differentiable programming for Python: ordinary NumPy code and its gradients, compiled to C++."""

import importlib as _importlib
import typing as _typing

try:
    _importlib.import_module("lantern._runtime")
except ModuleNotFoundError as _error:
    raise ImportError(
        f"Python found Lantern's source in {__path__[0]}, which lacks the compiled runtime. Start Python in another"
        " folder to use an installed Lantern, or run `pip install -e .` in the checkout"
    ) from _error

from lantern.api.callbacks import pure_callback
from lantern.api.checking import check_grads
from lantern.api.custom import custom_jvp, custom_vjp
from lantern.api.debugging import debug_nans
from lantern.api.decorators import diff, grad, value_and_grad
from lantern.api.devices import to_device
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
    set_gpu_precision,
    set_num_threads,
    stop_gradient,
    vjp,
    vmap,
)
from lantern.api.trees import tree_leaves, tree_map
from lantern.errors import CompileError
from lantern.hints import not_in_package as _not_in_package

if _typing.TYPE_CHECKING:
    from lantern import algorithms as algorithms
    from lantern import data as data
    from lantern import keras as keras
    from lantern import nn as nn
    from lantern import onnx as onnx
    from lantern import optim as optim
    from lantern import spark as spark
    from lantern import zoo as zoo
    from lantern.boosting import xgboost_objective
    from lantern.exporting import export
    from lantern.inspection.explaining import explain
    from lantern.inspection.profiling import profile
    from lantern.nn.randomness import manual_seed
    from lantern.storage import load, save

__all__ = [
    "CompileError",
    "check_grads",
    "checkpoint",
    "checkpointed",
    "custom_jvp",
    "custom_vjp",
    "debug_nans",
    "diff",
    "explain",
    "export",
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "load",
    "manual_seed",
    "prange",
    "profile",
    "pure_callback",
    "save",
    "set_gpu_precision",
    "set_num_threads",
    "source",
    "stop_gradient",
    "to_device",
    "torch_function",
    "tree_leaves",
    "tree_map",
    "value_and_grad",
    "vjp",
    "vmap",
    "xgboost_objective",
]

# These import the compiler or optional packages, which `import lantern` must not.
_PACKAGES = ("algorithms", "data", "keras", "nn", "onnx", "optim", "spark", "zoo")
_HOMES = {
    "explain": "inspection.explaining",
    "export": "exporting",
    "load": "storage",
    "manual_seed": "nn.randomness",
    "profile": "inspection.profiling",
    "save": "storage",
    "xgboost_objective": "boosting",
}


def __dir__() -> list[str]:
    """`help` reads every name that is listed, so a package that would fail to import is left out."""
    from importlib.util import find_spec

    needs = {"algorithms": ["sklearn"], "spark": ["pyspark", "pyarrow", "pandas", "scipy", "cryptography"]}
    return [*__all__, *(name for name in _PACKAGES if all(map(find_spec, needs.get(name, ()))))]


def __getattr__(name: str) -> _typing.Any:
    if name in _PACKAGES:
        return _importlib.import_module(f"lantern.{name}")
    if name in _HOMES:
        return getattr(_importlib.import_module(f"lantern.{_HOMES[name]}"), name)
    raise _not_in_package(__name__, name)
