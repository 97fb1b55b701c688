"""Nested tuples, lists, dicts and objects whose shape is known at compile time, and the floats in them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from lantern import trees
from lantern.compiler.ir.nodes import TRUE, Value
from lantern.compiler.library.numpy.operands import dtype_of, numbers, tensor
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.memory import new
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.views import zeros_like
from lantern.compiler.stage import rules
from lantern.compiler.stage.branches import dispatch
from lantern.compiler.stage.calls import call, is_numeric
from lantern.compiler.stage.constants import try_to_make_static
from lantern.compiler.stage.containers import Dict, LibraryObject, List, Object
from lantern.compiler.stage.outputs import require_that, throw
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.values import (
    UNBOUND,
    Choice,
    Collection,
    NDArray,
    Number,
    Reference,
    describe,
    is_number,
    python_type,
    usable,
)
from lantern.model import Sealed


def is_float(x: Any) -> bool:
    """Whether it has a derivative: it is made of floats, which may be the parts of complex numbers."""
    return (isinstance(x, NDArray) or is_number(x)) and dtype_of(x).kind in "fc"


def like(x: Any, value: Value) -> Any:
    """A new number or array of the same kind as `x`."""
    return NDArray(new(value)) if isinstance(x, NDArray) else Number(value, python_type(x))


def parts_of(x: Any) -> dict[Any, Any] | None:
    """What `lantern.trees.parts_of` gives for the object that this stands for."""
    if isinstance(x, Reference | Collection):
        try_to_make_static(x)
        problem = f"here a transformation cannot look into {describe(x)} that lives at run time"
        refuse(problem, "use `grad` or `vjp` from Python, or keep the values in arrays, tuples or dicts")
    if isinstance(x, tuple):
        return dict(enumerate(x))
    if is_sparse(x):
        return {"data": x.peek("data")}
    if isinstance(x, LibraryObject):
        return x.parts()
    return (
        x.contents() if isinstance(usable(x), List | Dict | Object) and not issubclass(x.python_type, Sealed) else None
    )


def rebuilt(x: Any, parts: dict[Any, Any], shares_pattern: bool = False) -> Any:
    if is_sparse(x):
        return call(rules.method_of(x.cls, "__with_data__"), x, parts["data"], shares_pattern)
    return tuple.__new__(type(x), parts.values()) if isinstance(x, tuple) else x.like(parts)


def is_sparse(x: Any) -> bool:
    return isinstance(x, LibraryObject) and bool(trees.pattern_names(x.cls))


def require_same_pattern(x: Any, other: Any) -> None:
    if is_sparse(x) and other is not None:
        call(rules.method_of(x.cls, "__pair_with__"), x, other)


def matching_parts(x: Any, other: Any) -> dict[Any, Any]:
    """The parts of something that must be shaped like `x`. `None` stands for any shape."""
    ours = parts_of(x) or {}
    theirs = dict.fromkeys(ours) if other is None else parts_of(other)
    if theirs is None or theirs.keys() != ours.keys():
        throw(
            ValueError,
            "the structures do not match: {} with the parts {} against {}",
            describe(x),
            str(list(ours)),
            describe(other),
        )
    require_same_pattern(x, other)
    return theirs


def map_floats(
    function: Callable[..., Any], x: Any, *others: Any, otherwise: Callable[[Any], Any] = lambda x: None
) -> Any:
    """Apply a function to each float in `x`, and to what the others have there. A choice is branched on."""
    if isinstance(x, Choice):
        return dispatch(x, lambda case: map_floats(function, case, *others, otherwise=otherwise))
    if (parts := parts_of(x)) is None:
        return function(x, *others) if is_float(x) else x if x is UNBOUND else otherwise(x)
    theirs = [matching_parts(x, other) for other in others]
    return rebuilt(
        x,
        {
            key: map_floats(function, part, *(each[key] for each in theirs), otherwise=otherwise)
            for key, part in parts.items()
        },
    )


def map_without_branching(
    function: Callable[[Any], Any], x: Any, otherwise: Callable[[Any], Any] = lambda x: None
) -> Any:
    """Like `map_floats`, but every alternative of a choice is mapped here, and none in a branch."""
    if isinstance(x, Choice):
        return Choice(
            x.tag, {tag: map_without_branching(function, case, otherwise) for tag, case in x.alternatives.items()}
        )
    if (parts := parts_of(x)) is None:
        return function(x) if is_float(x) else x if x is UNBOUND else otherwise(x)
    return rebuilt(x, {key: map_without_branching(function, part, otherwise) for key, part in parts.items()})


def with_sums_as_floats(x: Any) -> Any:
    """A number that is a float on only some paths, like a sum that starts at `0`, becomes one on all of them."""
    if isinstance(x, Choice) and is_numeric(x):
        kinds = [python_type(case) for case in x.alternatives.values() if is_float(case)]
        kind = max(kinds, key=_precedence, default=None)
        is_mixed = len(kinds) < len(x.alternatives) or len({np.dtype(each).kind for each in kinds}) > 1
        return Number(tensor(x, np.dtype(kind)), kind) if kind and is_mixed else x
    if isinstance(x, Choice) or (parts := parts_of(x)) is None:
        return x
    return rebuilt(x, {key: with_sums_as_floats(part) for key, part in parts.items()})


def with_dropped_entries(x: Any) -> Any:
    """Its sparse matrices store the zeros that SciPy has dropped from them, which may have derivatives."""
    if isinstance(x, Choice):
        return Choice(x.tag, {tag: with_dropped_entries(case) for tag, case in x.alternatives.items()})
    if is_sparse(x):
        return call(rules.method_of(x.cls, "__with_dropped__"), x)
    if (parts := parts_of(x)) is None:
        return x
    return rebuilt(x, {key: with_dropped_entries(part) for key, part in parts.items()})


def _precedence(kind: type) -> tuple[bool, bool, int]:
    return np.dtype(kind).kind == "c", kind not in (float, complex), np.dtype(kind).itemsize


def derivative_for(value: Value, given: Any, what: str) -> Value:
    """A tangent or cotangent that the user gave, in the dtype of its value. `None` means zero."""
    if given is None:
        return zeros_like(value)
    if isinstance(given, Choice) and value.rank:
        return tensor(dispatch(given, lambda case: NDArray(new(derivative_for(value, case, what)))))
    found = tensor(given, value.dtype)
    sizes: Sequence[Value] = shape_of(found)
    complaint = (
        f"a {what} has the shape {{}}, but its value has the shape {{}}",
        numbers(sizes),
        numbers(shape_of(value)),
    )
    if found.rank != value.rank:
        throw(ValueError, *complaint)
    require_that(reduce(ew.bitwise_and, map(ew.equal, sizes, shape_of(value)), TRUE), ValueError, *complaint)
    return found
