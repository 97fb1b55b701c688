"""Functions whose derivatives the user gives."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from lantern.compiler.ir.builder import append
from lantern.compiler.ir.nodes import Op, Value, fresh_like
from lantern.compiler.library.numpy.operands import tensor
from lantern.compiler.library.transforms.gradients import as_tuple
from lantern.compiler.library.transforms.structures import (
    derivative_for,
    is_float,
    like,
    map_floats,
    map_without_branching,
    matching_parts,
    parts_of,
)
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops import regions
from lantern.compiler.ops.sizes import declare_size, shape_of
from lantern.compiler.ops.views import zeros_like
from lantern.compiler.stage.assumptions import forbid_writes
from lantern.compiler.stage.branches import staged_region
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.captures import Imported
from lantern.compiler.stage.containers import current_journal
from lantern.compiler.stage.functions import Closure
from lantern.compiler.stage.nesting import Unreachable, derivative_counts, nested, nesting
from lantern.compiler.stage.outputs import throw
from lantern.compiler.stage.positions import refusal, refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import Choice, Composite, NDArray, describe


@dataclass(eq=False)
class Customised(Composite):
    function: Any
    nondiff_argnums: tuple[int, ...]
    rule: tuple[Any, ...]  # (jvp,) or (fwd, bwd); None stands for one that has not been defined


@declare(method=(Customised, "__call__"), split="none")
def _call(custom: Customised, /, *arguments: Any, **keywords: Any) -> Any:
    derivative_counts().custom_adjoints += len(custom.rule) == 2
    if nesting().levels <= nesting().custom_rules:
        return call(custom.function, *arguments, **keywords)
    if custom.rule[0] is None:
        throw(AttributeError, "no rule has been defined for this function: call its `defjvp` or `defvjp`")
    arguments = _by_position(custom.function, arguments, keywords)
    fixed = [arguments[n] for n in custom.nondiff_argnums]
    varying = tuple(x for n, x in enumerate(arguments) if n not in custom.nondiff_argnums)

    def complete(given: tuple[Any, ...]) -> list[Any]:
        rest = iter(given)
        return [x if n in custom.nondiff_argnums else next(rest) for n, x in enumerate(arguments)]

    if len(custom.rule) == 1:
        result = call(custom.function, *complete(_copies(varying, ew.stop_gradient)))
        return _with_tangent_rule(result, lambda *pair: call(custom.rule[0], *fixed, *pair), varying)
    forward, backward = custom.rule
    return _with_adjoint_rule(
        lambda given: call(forward, *complete(given)), lambda *pair: call(backward, *fixed, *pair), varying
    )


def _by_position(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
    """A rule gets every parameter by position, those with defaults too."""
    if not isinstance(function, Imported | Closure):
        return arguments
    closure = function.closure if isinstance(function, Imported) else function
    rest, given = closure.definition.positional_names[len(arguments) :], dict(closure.defaults) | keywords
    if not keywords.keys() <= set(rest) <= given.keys():
        throw(
            TypeError,
            "{}() has a custom derivative, and needs exactly its positional parameters",
            closure.definition.name,
        )
    return (*arguments, *(given[name] for name in rest))


def _copies(x: Any, change: Any) -> Any:
    def copy(leaf: Any) -> Any:
        made = like(leaf, change(tensor(leaf)))
        if isinstance(made, NDArray):
            error = refusal("a function with a custom derivative writes to its argument", "make it return a new array")
            forbid_writes(made.value, error)
        return made

    return map_without_branching(copy, x, otherwise=lambda leaf: leaf)


def _pair(x: Any, what: str) -> tuple[Any, Any]:
    if not isinstance(x, tuple) or len(x) != 2:
        throw(TypeError, "a custom rule must return {}, not {}", what, describe(x))
    return x


def _with_tangent_rule(result: Any, rule: Any, primals: tuple[Any, ...]) -> Any:
    """With d = x - stop_gradient(x), f(x) is f(x - d) plus the integral of the rule's tangent along d.

    d is zero, so only the derivatives of that integral count, and m points of Gauss's rule give the first 2m exactly.
    """
    order = nesting().levels - nesting().custom_rules
    nodes, weights = np.polynomial.legendre.leggauss((order + 1) // 2)
    step = map_without_branching(lambda x: like(x, ew.straight_through(zeros_like(tensor(x)), tensor(x))), primals)
    for node, weight in zip((nodes + 1) / 2, weights / 2, strict=True):
        # In a first derivative, what comes through the point is multiplied by d.
        point = _copies(primals, partial(_moving_by, node) if order > 1 else ew.stop_gradient)
        with nested(custom_rules=1, boundaries=1):
            _, tangent = _pair(rule(point, step), "(value, tangent)")

        def add(x: Any, term: Any, weight: float = weight) -> Any:
            value = tensor(x)
            carrier = ew.add(value, ew.multiply(derivative_for(value, term, "tangent"), weight))
            return like(x, ew.straight_through(value, carrier))

        result = map_floats(add, result, tangent, otherwise=lambda x: x)
    return result


def _moving_by(share: float, x: Value) -> Value:
    return ew.straight_through(x, ew.multiply(x, share))


def _with_adjoint_rule(forward: Any, backward: Any, primals: tuple[Any, ...]) -> Any:
    inputs: list[Value] = []

    def enter(x: Value) -> Value:
        inputs.append(ew.straight_through(x, x))
        return inputs[-1]

    # `fwd` usually calls the function itself, and that call needs no rule.
    with nested(custom_rules=nesting().levels - nesting().custom_rules, boundaries=1):
        result, saved = _pair(forward(_copies(primals, enter)), "(value, residuals)")
    values: list[Value] = []
    map_without_branching(lambda x: values.append(tensor(x)), result)
    saved = map_without_branching(lambda x: like(x, tensor(x)), saved, otherwise=_copy_array)
    journal = current_journal()
    mark = journal.mark()
    with staged_region(fresh_like(values)) as rule, nested(boundaries=1):
        params = iter(rule.block.params)
        for param, value in zip(rule.block.params, values, strict=True):
            for axis, size in enumerate(shape_of(value)):
                declare_size(param, axis, size)
        cotangent = map_without_branching(lambda x: like(x, next(params)), result)
        try:
            adjoints = as_tuple(backward(saved, cotangent), "result of the backward rule")
            rule.block.outputs = _flatten_adjoints(primals, adjoints)
        except Unreachable:
            rule.block.outputs = list(map(zeros_like, inputs))
    if journal.roll_back(mark):
        refuse("the backward rule of a `custom_vjp` changes a variable outside it", "make it only compute its result")
    attrs = regions.CustomAdjointAttrs(
        refusal=refusal(
            "a `custom_vjp` function uses a differentiated value that is not one of its arguments",
            "pass that value as an argument",
        ),
        forward_refusal=refusal("forward mode cannot go through a `custom_vjp`", "use `custom_jvp`, or reverse mode"),
    )
    op = append(Op(regions.custom_adjoint, inputs + values, attrs, [rule.block]))
    results = iter([op.add_result(value.type) for value in values])
    return map_without_branching(lambda x: like(x, next(results)), result, otherwise=lambda x: x)


def _copy_array(x: Any) -> Any:
    return call(np.copy, x) if isinstance(x, NDArray) else x


def _flatten_adjoints(x: Any, adjoint: Any) -> list[Value]:
    """In the order in which `map_without_branching` visits the floats of `x`."""
    if isinstance(x, Choice):
        return [value for case in x.alternatives.values() for value in _flatten_adjoints(case, adjoint)]
    if (parts := parts_of(x)) is None:
        return [derivative_for(tensor(x), adjoint, "cotangent")] if is_float(x) else []
    theirs = matching_parts(x, adjoint)
    return [value for key, part in parts.items() for value in _flatten_adjoints(part, theirs[key])]
