"""Derivatives with respect to a structure that a function reads from its globals or its closure."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from lantern import trees
from lantern._runtime import Kind, Layout
from lantern.compiler.library.transforms.gradients import Application
from lantern.compiler.library.transforms.parameters import SURFACE
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.steps import Fetched
from lantern.compiler.stage.values import NDArray, Number


@dataclass
class Reached:
    """An argument that holds a structure. Each array in it has one staged value, however the program reaches it.

    It must come before the arguments that can reach it.
    """

    structure: Any


@declare(instances=Reached)
def _import_reached(fetched: Fetched) -> Any:
    inputs = current_inputs()
    inputs.expect(fetched, Layout(Kind.INSTANCE, Reached))
    inputs.unites_arrays = True
    structure = inputs.bring(inputs.attribute(fetched, "structure"))
    list(trees.parts_in(structure, SURFACE))  # so that its numbers come in as an argument's, and not as constants
    return structure


@declare(split="none")
def gradients_in_place(f: Any, reached: Any, argument: Any) -> tuple[Any, Any]:
    """Those of `f(argument)`, with respect to the structure of a `Reached` and to the argument."""

    @declare(split="none")
    def with_leaves(twin: Any, inner: Any) -> Any:
        pairs = zip(trees.parts_in(reached, SURFACE), trees.parts_in(twin, SURFACE), strict=True)
        leaves = {a.value: b.value.value for a, b in pairs if isinstance(a.value, NDArray | Number)}
        own = {x: x.value for x in leaves}
        try:
            for x, leaf in leaves.items():
                x.value = leaf
            return call(f, inner)
        finally:
            for x, value in own.items():
                x.value = value

    return Application.of(with_leaves, (reached, argument)).reverse((0, 1), lambda total: total)[1]
