"""Jacobians and Hessians: by columns in forward mode, or by rows in reverse, whichever are fewer."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern import trees
from lantern.compiler.library.python.arithmetic import as_int
from lantern.compiler.library.transforms.gradients import Application
from lantern.compiler.library.transforms.parameters import SURFACE, distinct
from lantern.compiler.library.transforms.pullbacks import linearise, push
from lantern.compiler.library.transforms.structures import map_floats, with_sums_as_floats
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.functions import Partial
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.target import current_target
from lantern.compiler.stage.values import is_complex, number


@declare(split="none")
def jacobian(f: Any, argnums: Any, /, *arguments: Any, **keywords: Any) -> Any:
    application = Application.of(f, arguments, keywords)
    keys = application.keys_of(argnums)
    # The function may change its arguments, but the Jacobian is shaped like them as they are now.
    inputs = map_floats(lambda x: x, tuple(application.arguments[key] for key in keys))
    result, pullback = linearise(application, keys)
    outputs = with_sums_as_floats(result)
    map_floats(_require_real, (inputs, outputs))
    # A parameter in several places takes its tangent from only one, but has its gradient in all.
    parts = list(trees.parts_in(inputs, SURFACE))
    has_ties = sum(part.is_parameter for part in parts) > sum(part.is_parameter for part in distinct(parts))
    may_go_forward = not (pullback.has_custom_adjoints or has_ties)
    return call(_assemble, pullback, outputs, inputs, isinstance(argnums, tuple), may_go_forward)


def _require_real(x: Any) -> None:
    if is_complex(x):
        refuse(
            "a Jacobian of or with respect to complex numbers is not supported", "pass and return `.real` and `.imag`"
        )


@declare(split="none")
def hessian(f: Any, argnums: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return jacobian(Partial(jacobian, (f, argnums), ()), argnums, *arguments, **keywords)


@declare(split="none")
def _map_floats(function: Any, x: Any) -> Any:
    return map_floats(lambda leaf: call(function, leaf), x)


@declare(compiled=True)
def _count(x: Any) -> Any:
    size = 0

    def add(leaf: Any) -> None:
        nonlocal size
        size += np.asarray(leaf).size

    _map_floats(add, x)
    return size


@declare(compiled=True)
def _over_spans(function: Any, x: Any) -> Any:
    """Map `function(leaf, span)`, where the span is the leaf's place among all the floats in `x`."""
    start = 0

    def visit(leaf: Any) -> Any:
        nonlocal start
        start += np.asarray(leaf).size
        return function(np.asarray(leaf), slice(start - np.asarray(leaf).size, start))

    return _map_floats(visit, x)


@declare(compiled=True)
def _unit(x: Any, size: Any, position: Any) -> Any:
    flat = np.zeros(size)
    flat[position] = 1.0
    return _over_spans(lambda leaf, span: flat[span].reshape(leaf.shape), x)


@declare(compiled=True)
def _store(line: Any, x: Any) -> None:
    def store(leaf: Any, span: Any) -> None:
        line[span] = leaf.flatten()

    _over_spans(store, x)


@declare()
def _direction(index: Any) -> Any:
    """`lower.directions` runs several side by side."""
    return index if current_target().prefers_whole_arrays else number(ew.direction(as_int(index)), int)


@declare(compiled=True)
def _assemble(pullback: Any, result: Any, inputs: Any, several: bool, may_go_forward: bool) -> Any:
    rows, columns = _count(result), _count(inputs)
    matrix = np.zeros((rows, columns))
    if may_go_forward and columns <= rows:
        for column in map(_direction, range(columns)):
            _store(matrix[:, column], push(pullback, _unit(inputs, columns, column)))
    else:
        for row in map(_direction, range(rows)):
            _store(matrix[row], pullback(_unit(result, rows, row)))

    def blocks(output: Any, down: Any) -> Any:
        def block(leaf: Any, across: Any) -> Any:
            found = matrix[down, across].astype(np.promote_types(output.dtype, leaf.dtype)).flatten()
            return found.reshape((*output.shape, *leaf.shape)) if output.ndim + leaf.ndim else found[0]

        found = _over_spans(block, inputs)
        return found if several else found[0]

    return _over_spans(blocks, result)
