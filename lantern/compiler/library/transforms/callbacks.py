"""Calls of plain Python from compiled code."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lantern.compiler.boundary.libraries import is_foreign
from lantern.compiler.ir.nodes import Value
from lantern.compiler.library.numpy.operands import tensor
from lantern.compiler.library.transforms.structures import like, map_without_branching, parts_of, rebuilt
from lantern.compiler.ops.memory import alloc, read
from lantern.compiler.ops.regions import no_derivative
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.stage.nesting import nesting
from lantern.compiler.stage.outputs import fill_from_python
from lantern.compiler.stage.positions import refusal, refuse
from lantern.compiler.stage.values import NDArray, describe, is_number, python_type


def call_python(leaves_from: Callable[..., Any], f: Any, example: Any, *arguments: Any) -> Any:
    """`leaves_from` takes the other arguments at run time, and gives the numbers and arrays of the result."""
    inputs: list[Value] = []

    def note(x: Any) -> Any:
        inputs.append(tensor(x))
        return like(x, inputs[-1])

    given = map_without_branching(note, arguments, otherwise=lambda x: x)
    f = f if is_foreign(python_type(f)) else map_without_branching(note, f, otherwise=lambda x: x)
    outputs: list[NDArray] = []
    _map_leaves(lambda x: outputs.append(NDArray(alloc(*shape_of(x), dtype=x.dtype, zeroed=False))), example)
    fill_from_python("pure_callback", leaves_from, [f, example, *given], outputs)
    error = refusal("a derivative passes through `pure_callback`", "give it a rule with `custom_jvp` or `custom_vjp`")
    filled = iter(outputs)

    def result(_: Value) -> Value:
        found = read(next(filled).value)
        return no_derivative(found, *inputs, refusal=error) if nesting().levels and found.dtype.kind in "fc" else found

    return _map_leaves(result, example)


def _map_leaves(function: Callable[[Value], Value | None], x: Any) -> Any:
    if (parts := parts_of(x)) is not None:
        return rebuilt(x, {key: _map_leaves(function, part) for key, part in parts.items()})
    if x is not None and not (isinstance(x, NDArray) or is_number(x)):
        refuse(f"the result of a `pure_callback` cannot be {describe(x)}", "give `like` only numbers and arrays")
    made = None if x is None else function(tensor(x))
    return made and like(x, made)
