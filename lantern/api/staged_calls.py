"""What Lantern's own functions mean inside compiled code."""

from __future__ import annotations

from dataclasses import dataclass
from types import MethodType
from typing import Any

import numpy as np

import lantern._runtime as _runtime
from lantern import arrays
from lantern.api import callbacks, checking, custom, decorators, torch_bridge, transformations, tree_rules
from lantern.api.versioned import Versioned
from lantern.compiler.library.transforms import batches, checkpoints, gradients, jacobians, pullbacks, threads
from lantern.compiler.library.transforms.callbacks import call_python
from lantern.compiler.library.transforms.custom_rules import Customised
from lantern.compiler.library.transforms.gradients import Gradient
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.functions import Method, Partial
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.iteration import items
from lantern.compiler.stage.objects import get_attribute
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.steps import Fetched
from lantern.compiler.stage.values import python_type


@dataclass(eq=False)
class Decorated(Partial):
    """The staged value for what `diff` returns."""

    argnums: int | tuple[int, ...] = 0
    has_aux: bool = False


@declare(instances=Versioned)
def _compiled(fetched: Fetched) -> Any:
    inputs, function = current_inputs(), fetched.object
    inputs.expect(fetched, _runtime.Layout(_runtime.Kind.CONSTANT, function))
    inner = inputs.bring(inputs.constant(function._function, *fetched.path, "function"))
    if function._derivative:
        return Gradient(inner, *function._derivative)
    if isinstance(function, decorators.Differentiable):
        return Decorated(inner, (), (), function._argnums, function._has_aux)
    return inner


def _argnums(given: Any) -> int | tuple[int, ...]:
    return static(tuple(items(given)) if python_type(given) in (list, tuple) else given, "`argnums`")


@declare(decorators.diff)
def _diff(function: Any, /, *, argnums: Any = 0, has_aux: bool = False) -> Decorated:
    return Decorated(function, (), (), _argnums(argnums), static(has_aux, "`has_aux`"))


@declare(decorators.grad)
def _grad(f: Any, argnums: Any = 0, has_aux: bool = False) -> Gradient:
    return Gradient(f, _argnums(argnums), static(has_aux, "`has_aux`"), False)


@declare(decorators.value_and_grad)
def _value_and_grad(f: Any, argnums: Any = 0, has_aux: bool = False) -> Gradient:
    return Gradient(f, _argnums(argnums), static(has_aux, "`has_aux`"), True)


def _gradient_attribute(with_value: bool) -> Any:
    def get(x: Any) -> Any:
        if isinstance(x, Method):
            return Method(get_attribute(x.function, "value_and_grad" if with_value else "grad"), x.receiver)
        return Gradient(x.function, x.argnums, x.has_aux, with_value)

    return get


for _name, _with_value in ("grad", False), ("value_and_grad", True):
    declare(attribute=((Decorated, MethodType), _name))(_gradient_attribute(_with_value))


declare(instances=decorators.BoundDifferentiable)(lambda fetched: current_inputs().bound_function(fetched))


@declare(instances=custom.Customisable)
def _customised(fetched: Fetched) -> Customised:
    inputs = current_inputs()
    inputs.expect(fetched, _runtime.Layout(_runtime.Kind.CONSTANT, fetched.object))
    function, rule = (inputs.bring(inputs.attribute(fetched, name)) for name in ("_function", "_rule"))
    return Customised(function, fetched.object._nondiff_argnums, rule)


@declare(transformations.jacobian)
def _jacobian(f: Any, argnums: Any = 0) -> Partial:
    return Partial(jacobians.jacobian, (f, _argnums(argnums)), ())


@declare(transformations.hessian)
def _hessian(f: Any, argnums: Any = 0) -> Partial:
    return Partial(jacobians.hessian, (f, _argnums(argnums)), ())


@declare(transformations.vmap)
def _vmap(f: Any, in_axes: Any = 0, out_axes: Any = 0) -> Partial:
    return Partial(batches.vmapped, (f, in_axes, out_axes), ())


declare(arrays.is_array)(lambda x: issubclass(python_type(x), np.ndarray))
declare(arrays.library_of)(lambda x: np)
declare(transformations.hvp)(lambda f: Partial(gradients.hvp, (f,), ()))
declare(transformations.checkpoint)(lambda f: Partial(checkpoints.call_in_checkpoint, (f,), ()))
declare(transformations.checkpointed)(checkpoints.checkpointed)
declare(callbacks.pure_callback)(lambda f, like, /, *args: call_python(callbacks.leaves_from, f, like, *args))
declare(transformations.jvp, split="none")(gradients.jvp)
declare(transformations.vjp, split="none")(pullbacks.vjp)
declare(transformations.prange, split="none")(threads.prange)
declare(transformations.stop_gradient, split="none")(gradients.stop_gradient)
for _function in transformations.apply, checking._pulled_back, torch_bridge.with_read_only, *tree_rules.WALKS:
    declare(compiled=True)(_function)
