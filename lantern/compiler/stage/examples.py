"""Looks at the objects that a function was called with, to decide how compiled code should hold them."""

from __future__ import annotations

import dataclasses
import enum
import re
from types import BuiltinFunctionType, EllipsisType, ModuleType, NoneType
from typing import Any

import numpy as np

from lantern import arrays, trees
from lantern.compiler.ir.types import STAGED_DTYPES, Array
from lantern.compiler.stage.decisions import DecisionKey, Restage, current_decisions
from lantern.compiler.stage.joins import widen_field
from lantern.compiler.stage.relocation import ITEM, note_argument_list
from lantern.compiler.stage.representations import (
    ArrayRep,
    Fixed,
    NumberRep,
    PoisonRep,
    ReferenceRep,
    Representation,
    TupleRep,
)
from lantern.compiler.stage.target import current_device
from lantern.compiler.stage.values import NUMBER_KINDS, UNBOUND
from lantern.model import Model
from lantern.trees import declared_fields, is_named_tuple_class, is_record_class

IMMUTABLE = (NoneType, EllipsisType, type, ModuleType, np.ufunc, enum.Enum, np.finfo, np.iinfo, re.Pattern)
COMPARABLE = (str, bytes, range, frozenset)


def is_constant(x: Any) -> bool:
    """Whether it is right to compile for this very object."""
    is_free_function = isinstance(x, BuiltinFunctionType) and isinstance(
        x.__self__, ModuleType | NoneType | type | np.ufunc
    )
    return isinstance(x, IMMUTABLE) or is_free_function


def is_supported_number(x: Any) -> bool:
    return type(x) in NUMBER_KINDS and (type(x) is not int or -(2**63) <= x < 2**63)


def is_supported_array(x: Any) -> bool:
    return arrays.is_plain(x) and x.dtype in STAGED_DTYPES and arrays.is_aligned(x)


def array_type(x: np.ndarray, shape: tuple[int | None, ...]) -> Array:
    dtype = STAGED_DTYPES[STAGED_DTYPES.index(x.dtype)]
    is_dense = x.flags.c_contiguous or current_decisions().free_inputs is not None  # as all are that come from files
    return Array.dense(dtype, shape) if is_dense else Array(dtype, shape, (None,) * x.ndim, False)


def fields_of(x: Any) -> dict[str, Any]:
    """Of a record or named tuple, with `UNBOUND` for those that it could have and does not."""
    names = [*declared_fields(type(x)), *trees.slots_of(type(x)), *trees.attributes_of(x)]
    return {name: getattr(x, name, UNBOUND) for name in names}


def refers_to_itself(x: Any) -> bool:
    """Whether a record's class says that it may hold one of its own kind, or it does hold one."""
    if isinstance(x, Model):
        return False
    cls = type(x)
    declared = (
        [each.type for each in dataclasses.fields(cls)]
        if dataclasses.is_dataclass(cls)
        else getattr(cls, "__annotations__", {}).values()
    )
    if any(re.search(rf"\b({re.escape(cls.__name__)}|Self)\b", str(annotation)) for annotation in declared):
        return True
    if not declared_fields(cls) and callable(x):
        return False  # models nest their containers, but are not data to recurse over
    pending, seen = [x], {id(x)}
    for each in pending:
        for part in _children(each):
            if type(part) is cls:
                return True
            if id(part) not in seen:
                seen.add(id(part))
                pending.append(part)
    return False


def _children(x: Any) -> list[Any]:
    if isinstance(x, list | tuple):
        return [item for item in x if type(item) not in NUMBER_KINDS]
    return list(trees.attributes_of(x).values()) if is_record_class(type(x)) else []


def closes_over_a_model(function: Any) -> bool:
    """Whether a function reaches a model through what it is bound to or has captured. Its globals do not count."""
    return any(isinstance(each, Model) for each in trees.behind(function))


def _may_be_on_heap(x: Any) -> bool:
    return is_record_class(type(x)) and not trees.pattern_names(type(x))


def are_alike(items: list[Any]) -> bool:
    """Whether one loop body can serve for all of them."""

    def kind(x: Any) -> object:
        if isinstance(x, tuple | list):
            return type(x), frozenset(map(kind, x)) if type(x) is list else None if is_named_tuple_class(
                type(x)
            ) else tuple(map(kind, x))
        if is_supported_array(x):
            return x.dtype, x.ndim
        return "number" if is_supported_number(x) else "record" if _may_be_on_heap(x) and not callable(x) else None

    return None not in (kinds := set(map(kind, items))) and len(kinds) <= 1


def survey(root: Any, site: DecisionKey, has_free_sizes: bool) -> None:
    """Widen the heap's classes to cover all that can be reached from a list or record."""
    decisions = current_decisions()
    known, variants = len(decisions.on_heap), dict(decisions.free_inputs.variants if decisions.free_inputs else {})
    pending, seen, covered, changed = [(root, site)], {id(root)}, set(), False

    def rep(x: Any, list_site: DecisionKey) -> Representation:
        if is_supported_number(x):
            return NumberRep(type(x))
        if is_supported_array(x):
            current_device().admit(x, "an array in a list or record", may_be_mirrored=False)
            return ArrayRep(array_type(x, (None,) * x.ndim if has_free_sizes else x.shape), arrays.is_writeable(x))
        if x is UNBOUND or type(x) is str or is_constant(x):
            return Fixed(x)
        if type(x) is tuple or (is_named_tuple_class(type(x)) and type(x) not in decisions.on_heap):
            return TupleRep(type(x), tuple(rep(item, (list_site, n)) for n, item in enumerate(x)))
        if type(x) is list or (_may_be_on_heap(x) and not isinstance(x, Model)) or is_named_tuple_class(type(x)):
            own = list_site if type(x) is list else type(x)
            decisions.on_heap.add(own)
            if type(x) is list:
                note_argument_list(x, own)
            if id(x) not in seen:
                seen.add(id(x))
                pending.append((x, own))
            return ReferenceRep(own)
        problem = f"may be a {type(x).__name__}, which cannot be part of a list or record that lives at run time"
        return PoisonRep(problem, "use numbers, arrays, tuples, lists and dataclasses there")

    if type(root) is list:
        note_argument_list(root, site)
    for x, own in pending:
        pending += [(variant, own) for variant in variants.pop(own, ())]
        if type(x) is list:
            fields = [(ITEM, item) for item in x]
        else:
            earlier = decisions.heap_fields.get(own, {})
            attributes = {name: getattr(x, name, UNBOUND) for name in earlier} | fields_of(x)
            if any(name not in earlier for name in attributes) and earlier:
                fields = [(name, UNBOUND) for name in attributes if name not in earlier]
            else:
                fields = []
            fields += attributes.items()
        for name, item in fields:
            found = rep(item, (own, name))
            key = (own, name, getattr(found, "site", None) or getattr(found, "kind", None) or (item is None))
            if key[2] is False or key not in covered:
                covered.add(key)
                changed |= widen_field(own, name, found)
    if changed or len(decisions.on_heap) != known:
        raise Restage
