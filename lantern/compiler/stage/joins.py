"""Finds the form of a join, or of a field on the heap: the least one that covers every value that arrives.

Loops and recursion widen their forms until nothing new arrives.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from typing import Any

from lantern.compiler.ir.types import Array, common
from lantern.compiler.stage.decisions import Site, current_decisions
from lantern.compiler.stage.forms import (
    ArrayForm,
    ChoiceForm,
    CopyForm,
    Form,
    LostForm,
    NumberForm,
    ReferenceForm,
    Same,
    TupleForm,
    carried,
    family,
)
from lantern.compiler.stage.holders import Holder, List, Object
from lantern.compiler.stage.values import (
    NUMBER_KINDS,
    Choice,
    Lost,
    NDArray,
    Reference,
    born,
    describe,
    is_number,
    python_type,
)

MOST_ALTERNATIVES = 32


def form_of(x: Any, since: int, enclosing: tuple[Holder, ...] = ()) -> Form:
    """The narrowest form of a value, for a join whose region began at `since`."""
    return Same(x, since) if born(x) < since else _opened(x, since, enclosing)


def _opened(x: Any, since: int, enclosing: tuple[Holder, ...] = ()) -> Form:
    """A form that also covers other values like this one."""
    if is_number(x):
        return NumberForm(python_type(x))
    if isinstance(x, NDArray):
        return ArrayForm(x.value.layout, x.writeable, x.has_numpy_layout)
    if isinstance(x, Reference):
        return ReferenceForm(x.heap_class.site)
    if isinstance(x, tuple):
        return TupleForm(type(x), tuple(form_of(item, since, enclosing) for item in x))
    if isinstance(x, Choice):
        return reduce(join, (form_of(case, since, enclosing) for case in x.alternatives.values()))
    if isinstance(x, Lost):
        return LostForm(x.problem, x.remedy, x.sites)
    if isinstance(x, Holder) and type(x).contents is not Holder.contents:
        if any(x is outer or (isinstance(x, Object) and outer.python_type is x.cls) for outer in enclosing):
            return LostForm("refers to itself", "build it from dataclasses and lists", x.sites)
        contents = x.contents()
        items = TupleForm(tuple, tuple(form_of(item, since, (*enclosing, x)) for item in contents.values()))
        return CopyForm(x.python_type, tuple(contents), items, x.sites, x, since)
    if born(x) < max(since, 1):
        return Same(x, since)
    return LostForm(f"is {describe(x)} that was made inside a branch, loop or recursive call", "make it outside")


def generalised(form: Form) -> Form:
    return _opened(form.value, form.since) if isinstance(form, Same) else form


def join(a: Form, b: Form) -> Form:
    if a == b:
        return a
    merged: list[Form] = []
    for form in _alternatives(a) + _alternatives(b):
        for position, earlier in enumerate(merged):
            if (both := _merge(earlier, form)) is not None:
                merged[position] = both
                break
        else:
            merged.append(form)
    if lost := [form for form in merged if isinstance(form, LostForm)]:
        return replace(lost[0], sites=frozenset().union(*map(_sites, merged)))
    if sum(family(form) in NUMBER_KINDS for form in merged) > 1:
        # Kinds of one dtype then share a place, so arithmetic on them is computed once.
        merged = [generalised(form) if family(form) in NUMBER_KINDS else form for form in merged]
    if len(merged) > MOST_ALTERNATIVES:
        problem = f"may be any of more than {MOST_ALTERNATIVES} unlike values"
        return LostForm(problem, "number them, and use the number", frozenset().union(*map(_sites, merged)))
    return merged[0] if len(merged) == 1 else ChoiceForm(tuple(merged))


def _alternatives(form: Form) -> tuple[Form, ...]:
    if isinstance(form, Same) and isinstance(form.value, Choice):
        form = generalised(form)
    return form.alternatives if isinstance(form, ChoiceForm) else (form,)


def _merge(a: Form, b: Form) -> Form | None:
    """One form for both, or None if they stay apart as alternatives."""
    if a == b:
        return a
    if family(a) != family(b) or all(isinstance(x, Same) and isinstance(x.value, Holder) for x in (a, b)):
        return None
    a, b = generalised(a), generalised(b)
    if isinstance(a, ArrayForm) and isinstance(b, ArrayForm):
        contiguous, shape = a.type.contiguous and b.type.contiguous, common(a.type.shape, b.type.shape)
        strided = replace(a.type, shape=shape, strides=common(a.type.strides, b.type.strides), contiguous=False)
        type = Array.dense(a.type.dtype, shape) if contiguous else strided
        return ArrayForm(type, a.writeable, a.has_numpy_layout and b.has_numpy_layout)
    if isinstance(a, TupleForm) and isinstance(b, TupleForm):
        return TupleForm(a.cls, tuple(map(join, a.items, b.items)))
    if isinstance(a, CopyForm) and isinstance(b, CopyForm) and a.keys == b.keys:
        return replace(
            a, contents=TupleForm(tuple, tuple(map(join, a.contents.items, b.contents.items))), sites=a.sites | b.sites
        )
    if isinstance(a, ReferenceForm) and isinstance(b, ReferenceForm):
        unite_lists(a.site, b.site)
    if a == b:
        return a
    if isinstance(a, Same) or isinstance(b, Same):
        return None
    return LostForm(
        "has different items on different paths", "give it the same items on every path", _sites(a) | _sites(b)
    )


def _sites(form: Form) -> frozenset[Site]:
    if isinstance(form, Same) and isinstance(form.value, List | Object):
        return form.value.sites
    return form.sites if isinstance(form, CopyForm | LostForm) else frozenset()


def merged(x: Choice) -> Any:
    """The same value, with alternatives merged where they can be."""
    form = _opened(x, x.born + 1)
    return form.rebuild(iter(carried(form, x)))


def widen_field(site: Site, name: str, form: Form) -> bool:
    """Returns whether the field did not cover the form before."""
    decisions = current_decisions()
    fields = decisions.heap_fields.setdefault(decisions.list_classes.find(site), {})
    before = fields.get(name)
    fields[name] = form if before is None else join(before, form)
    decisions.have_changed |= fields[name] != before
    return fields[name] != before


def unite_lists(first: Site, second: Site) -> None:
    decisions = current_decisions()
    first, second = decisions.list_classes.find(first), decisions.list_classes.find(second)
    if decisions.list_classes.unite(first, second):
        for name, form in decisions.heap_fields.pop(second, {}).items():
            widen_field(first, name, form)
        decisions.have_changed = True
