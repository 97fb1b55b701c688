"""Walks a graph while a program is staged, so that only the operators' own code is left in it."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np

from lantern.compiler.stage.calls import call
from lantern.compiler.stage.iteration import items
from lantern.compiler.stage.operators import keywords
from lantern.compiler.stage.outputs import throw
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray, describe, is_number, python_type
from lantern.errors import CompileError
from lantern.onnx import small
from lantern.onnx.graph import Graph, Input, Node
from lantern.onnx.operators import operator_for
from lantern.onnx.operators.registry import Kind, Operator, Role
from lantern.onnx.small import Small


@declare()
def in_order(graph: Graph, inputs: tuple[Any, ...], named: Any) -> tuple[Any, ...]:
    names, given = [each.name for each in graph.inputs], keywords(named)
    takes = f"the model takes {len(names)} input(s) ({', '.join(map(repr, names))})"
    for name in given:
        if name not in names[len(inputs) :]:
            throw(TypeError, "{}, but was given {!r}{}", takes, name, " twice" * (name in names))
    if len(inputs) + len(given) != len(names):
        throw(TypeError, "{}, but was given {}", takes, len(inputs) + len(given))
    return *inputs, *(given[name] for name in names[len(inputs) :])


@declare()
def interpret(graph: Graph, inputs: tuple[Any, ...], weights: Any, untrained: Any, training: bool, stream: Any) -> Any:
    values: dict[str, Any] = {"": None, **keywords(weights), **keywords(untrained)}
    values |= {each.name: Small.of(each.array()) for each in graph.literals}
    values |= {each.name: _checked(each, x) for each, x in zip(graph.inputs, inputs, strict=True)}
    mode = {"training": training, "stream": stream}
    for node in graph.nodes:
        operator, given = operator_for(node.operator, graph.opset), [values[name] for name in node.inputs]
        try:
            results = small.evaluate(operator, node, given) or _staged(operator, node, given, mode)
        except CompileError as error:
            error.add_note(f"In {node.label}")
            raise
        values |= {name: x for name, x in zip(node.outputs, results, strict=False) if name}
    # Copies, since an output may be a view of an input or of a weight.
    outputs = tuple(call(np.array, _array(values[name]), order="C") for name in graph.outputs)
    return outputs[0] if len(outputs) == 1 else outputs


def _checked(declared: Input, x: Any) -> NDArray:
    what = f"the input {declared.name!r}"
    if not isinstance(x, NDArray) and not (is_number(x) and issubclass(python_type(x), np.generic)):
        throw(TypeError, "{} must be a {} array, not {}", what, declared.dtype, describe(x))
    array = call(np.asarray, x)
    if array.value.dtype != declared.dtype:
        complaint = "{0} must be {1}, not {2}; convert it with `.astype(np.{1})`"
        throw(TypeError, complaint, what, declared.dtype, array.value.dtype)
    if declared.shape is not None:
        call(_require_shape, array, declared.shape, f"{what} must have the shape {declared.shape}")
    return array


def _require_shape(x: np.ndarray, shape: tuple[int | str, ...], complaint: str) -> None:
    if x.ndim != len(shape):
        raise ValueError(f"{complaint}, not {x.shape}")
    for size, wanted in zip(x.shape, shape, strict=True):
        if isinstance(wanted, int) and size != wanted:
            raise ValueError(f"{complaint}, not {x.shape}")


def _staged(operator: Operator, node: Node, given: list[Any], mode: dict[str, Any]) -> list[Any]:
    arguments = [_argument(operator, operator.role(position), x) for position, x in enumerate(given)]
    wanted = {name: x for name, x in mode.items() if name in inspect.signature(operator.function).parameters}
    found = call(operator.function, *arguments, **node.attributes, **wanted)
    if operator.kind is Kind.MEASURES:
        return [Small.of_sizes(found)]
    results = found if isinstance(found, tuple) else (found,)
    return [x if dtype is None else call(np.asarray, x, dtype) for x, dtype in zip(results, node.dtypes, strict=False)]


def _argument(operator: Operator, role: Role, x: Any) -> Any:
    if x is None:
        return None
    if role in (Role.KNOWN, Role.NUMBERS):
        elements = x.elements.flat if isinstance(x, Small) else items(call(np.ravel, x), "an ONNX shape or index")
        kind = float if (x.dtype if isinstance(x, Small) else x.value.dtype).kind == "f" else int
        return tuple(call(kind, each) for each in elements)
    if isinstance(x, Small) and x.elements.ndim == 0 and operator.kind is Kind.ELEMENTWISE:
        return x.elements.item()
    return _array(x)


def _array(x: Any) -> Any:
    return x.staged() if isinstance(x, Small) else x
