"""Lists what a module holds. Each function works on the module itself, and as a rule on its staged value."""

from __future__ import annotations

from collections import deque
from collections.abc import Set
from typing import Any

from lantern import trees
from lantern._runtime import Kind, Layout
from lantern.compiler.library.transforms.parameters import STAGED, distinct, is_model, require_trainable
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.steps import Fetched
from lantern.trees import Part

Named = tuple[tuple[str, Any], ...]


def parts_of(x: Any) -> trees.Parts:
    return STAGED.parts_of(x) or {}


def everything_in(tree: Any) -> list[Part]:
    parts = list(trees.parts_in(tree, STAGED))
    for x in (part.value for part in parts):
        if isinstance(x, dict | list | deque | Set) and not trees.compiles(type(x)):
            if any(map(is_model, x.values() if isinstance(x, dict) else x)):
                raise TypeError(f"modules cannot be held in a {type(x).__name__}; use a plain dict or list")
    return parts


@declare()
def named_parameters(tree: Any) -> Named:
    parts = everything_in(tree)
    require_trainable(parts)
    return tuple((part.name, part.value) for part in distinct(parts) if part.is_parameter)


@declare()
def named_buffers(tree: Any) -> Named:
    return tuple((part.name, part.value) for part in distinct(everything_in(tree)) if part.is_array and part.is_buffer)


@declare()
def named_modules(tree: Any) -> Named:
    return tuple((part.name, part.value) for part in everything_in(tree) if is_model(part.value))


@declare()
def named_children(module: Any) -> Named:
    """The modules in it that are in no other."""
    return tuple(
        (part.name, part.value) for part in everything_in(module) if is_model(part.value) and part.owner is module
    )


@declare()
def named_layers(module: Any) -> Named:
    """The attributes that are modules or have a number for a name."""
    return tuple((name, x) for name, x in parts_of(module).items() if name.isdecimal() or is_model(x))


class Parameters(tuple[Any, ...]):
    """What `Module.parameters` gives: in PyTorch they lead to their gradients, and here they must not pass for them."""


@declare(instances=Parameters)
def _import_parameters(fetched: Fetched) -> Parameters:
    current_inputs().expect(fetched, Layout(Kind.SEQUENCE, Parameters, index=len(fetched.object)))
    return Parameters(current_inputs().items(fetched))


@declare()
def parameters(module: Any) -> tuple[Any, ...]:
    arrays = [array for _, array in named_parameters(module)]
    return tuple(arrays) if is_gradient(module) else Parameters(arrays)


def is_gradient(module: Any) -> bool:
    """A gradient has `None` for each setting."""
    return parts_of(module).get("training", True) is None
