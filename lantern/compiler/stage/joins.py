"""Finds the representation of a join, or of a field on the heap: the least one that covers every value that arrives.

Loops and recursion widen their representations until nothing new arrives.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from lantern.compiler.ir.types import Array, common
from lantern.compiler.stage.containers import Container, Object
from lantern.compiler.stage.decisions import DecisionKey, current_decisions
from lantern.compiler.stage.representations import (
    ArrayRep,
    BundleRep,
    ChoiceRep,
    CopyRep,
    Fixed,
    NumberRep,
    PoisonRep,
    RecipeRep,
    ReferenceRep,
    Representation,
    TupleRep,
    carried,
    family,
)
from lantern.compiler.stage.values import (
    NUMBER_KINDS,
    Bundle,
    Choice,
    NDArray,
    Poison,
    Reference,
    born,
    describe,
    is_number,
    python_type,
    real_type,
)

MOST_ALTERNATIVES = 32


def rep_of(x: Any, since: int, enclosing: tuple[Container, ...] = ()) -> Representation:
    """The narrowest representation of a value, for a join whose region began at `since`."""
    return Fixed(x, since) if born(x) < since else _opened(x, since, enclosing)


def _opened(x: Any, since: int, enclosing: tuple[Container, ...] = ()) -> Representation:
    """A representation that also covers other values like this one."""
    if is_number(x):
        return NumberRep(python_type(x))
    if isinstance(x, NDArray):
        return ArrayRep(x.value.layout, x.writeable, x.has_numpy_layout)
    if isinstance(x, Reference):
        return ReferenceRep(x.heap_class.site)
    if isinstance(x, tuple):
        return TupleRep(type(x), tuple(rep_of(item, since, enclosing) for item in x))
    if isinstance(x, Bundle):
        return BundleRep(type(x), x.cls, TupleRep(tuple, tuple(rep_of(field, since) for field in x.fields)))
    if isinstance(x, Choice):
        return reduce(join, (rep_of(case, since, enclosing) for case in x.alternatives.values()))
    if isinstance(x, Poison):
        return PoisonRep(x.problem, x.remedy, x.sites)
    if isinstance(x, Container) and x.born >= since > 0 and (recipe := x.recipe()):
        arguments = tuple(rep_of(each, since) for each in recipe.arguments)
        if lost := [each for each in arguments if isinstance(each, PoisonRep)]:
            return lost[0]
        return RecipeRep(recipe.make, recipe.function, TupleRep(tuple, arguments))
    if isinstance(x, Container) and type(x).contents is not Container.contents:
        if any(x is outer or (isinstance(x, Object) and outer.python_type is x.cls) for outer in enclosing):
            return PoisonRep("refers to itself", "build it from dataclasses and lists", x.sites)
        contents = x.contents()
        items = TupleRep(tuple, tuple(rep_of(item, since, (*enclosing, x)) for item in contents.values()))
        return CopyRep(x.python_type, tuple(contents), items, x.sites, x, since)
    if not since and real_type(x) is np.ndarray:
        return PoisonRep("is an array of objects in a list or record that lives at run time", "fill it with `np.nan`")
    if born(x) < max(since, 1):
        return Fixed(x, since)
    problem = f"is {describe(x)} that was made inside a branch, loop or recursive call"
    return PoisonRep(problem, "make it outside", frozenset([str] if python_type(x) is str else []))


def generalised(rep: Representation) -> Representation:
    return _opened(rep.value, rep.since) if isinstance(rep, Fixed) else rep


def join(a: Representation, b: Representation) -> Representation:
    if a == b:
        return a
    merged: list[Representation] = []
    for rep in _alternatives(a) + _alternatives(b):
        for position, earlier in enumerate(merged):
            if (both := _merge(earlier, rep)) is not None:
                merged[position] = both
                break
        else:
            merged.append(rep)
    if lost := [rep for rep in merged if isinstance(rep, PoisonRep)]:
        return replace(lost[0], sites=frozenset().union(*map(_sites, merged)))
    if sum(family(rep) in NUMBER_KINDS for rep in merged) > 1:
        # Kinds of one dtype then share a place, so arithmetic on them is computed once.
        merged = [generalised(rep) if family(rep) in NUMBER_KINDS else rep for rep in merged]
    if len(merged) > MOST_ALTERNATIVES:
        problem = f"may be any of more than {MOST_ALTERNATIVES} unlike values"
        texts = [str] if any(family(rep) is str for rep in merged) else []
        return PoisonRep(problem, "number them, and use the number", frozenset(texts).union(*map(_sites, merged)))
    return merged[0] if len(merged) == 1 else ChoiceRep(tuple(merged))


def _alternatives(rep: Representation) -> tuple[Representation, ...]:
    if isinstance(rep, Fixed) and isinstance(rep.value, Choice):
        rep = generalised(rep)
    return rep.alternatives if isinstance(rep, ChoiceRep) else (rep,)


def _merge(a: Representation, b: Representation) -> Representation | None:
    """One representation for both, or None if they stay apart as alternatives."""
    if a == b:
        return a
    if family(a) != family(b) or all(isinstance(x, Fixed) and isinstance(x.value, Container) for x in (a, b)):
        return None
    a, b = generalised(a), generalised(b)
    if isinstance(a, ArrayRep) and isinstance(b, ArrayRep):
        contiguous, shape = a.type.contiguous and b.type.contiguous, common(a.type.shape, b.type.shape)
        strided = replace(a.type, shape=shape, strides=common(a.type.strides, b.type.strides), contiguous=False)
        type = Array.dense(a.type.dtype, shape) if contiguous else strided
        return ArrayRep(type, a.writeable, a.has_numpy_layout and b.has_numpy_layout)
    if isinstance(a, TupleRep) and isinstance(b, TupleRep):
        return TupleRep(a.cls, tuple(map(join, a.items, b.items)))
    if isinstance(a, BundleRep) and isinstance(b, BundleRep):
        return replace(a, fields=TupleRep(tuple, tuple(map(join, a.fields.items, b.fields.items))))
    if isinstance(a, RecipeRep) and isinstance(b, RecipeRep):
        return replace(a, arguments=TupleRep(tuple, tuple(map(join, a.arguments.items, b.arguments.items))))
    if isinstance(a, CopyRep) and isinstance(b, CopyRep) and a.keys == b.keys:
        return replace(
            a, contents=TupleRep(tuple, tuple(map(join, a.contents.items, b.contents.items))), sites=a.sites | b.sites
        )
    if isinstance(a, ReferenceRep) and isinstance(b, ReferenceRep):
        unite_lists(a.site, b.site)
    if a == b:
        return a
    if isinstance(a, Fixed) or isinstance(b, Fixed):
        return None
    return PoisonRep(
        "has different items on different paths", "give it the same items on every path", _sites(a) | _sites(b)
    )


def _sites(rep: Representation) -> frozenset[DecisionKey]:
    if isinstance(rep, Fixed) and isinstance(rep.value, Container):
        return rep.value.sites
    return rep.sites if isinstance(rep, CopyRep | PoisonRep) else frozenset()


def merged(x: Choice) -> Any:
    """The same value, with alternatives merged where they can be."""
    rep = _opened(x, x.born + 1)
    return rep.rebuild(iter(carried(rep, x)))


def widen_field(site: DecisionKey, name: str, rep: Representation) -> bool:
    """Returns whether the field did not cover the representation before."""
    decisions = current_decisions()
    fields = decisions.heap_fields.setdefault(decisions.list_classes.find(site), {})
    before = fields.get(name)
    fields[name] = rep if before is None else join(before, rep)
    decisions.have_changed |= fields[name] != before
    return fields[name] != before


def unite_lists(first: DecisionKey, second: DecisionKey) -> None:
    decisions = current_decisions()
    first, second = decisions.list_classes.find(first), decisions.list_classes.find(second)
    if decisions.list_classes.unite(first, second):
        for name, rep in decisions.heap_fields.pop(second, {}).items():
            widen_field(first, name, rep)
        decisions.have_changed = True
