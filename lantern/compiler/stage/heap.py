"""Lists and records that live at run time.

All records of one Python class share a table type, and so do all lists that may meet. The form of each field covers
every value that the arguments hold there or that the program stores there.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import reduce
from itertools import accumulate
from typing import Any

import lantern._runtime as _runtime
from lantern._runtime import MISSING, Kind, Layout
from lantern.compiler.analysis.aliases import Aliases, Cells, Held
from lantern.compiler.ir.builder import named
from lantern.compiler.ir.nodes import ONE, ZERO, Value
from lantern.compiler.ir.types import INT, Table, Tensor, is_reference, words
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import repeat
from lantern.compiler.ops.tables import get, new_table, put
from lantern.compiler.stage import forms
from lantern.compiler.stage.branches import branch
from lantern.compiler.stage.forms import ChoiceForm, Form, LostForm, Same, TupleForm, carried, generalised, join
from lantern.compiler.stage.holders import Holder, List
from lantern.compiler.stage.outputs import array_layout, number_layout
from lantern.compiler.stage.state import Site, current_site, decide, refuse, staging
from lantern.compiler.stage.values import UNBOUND, Choice, Reference, Staged, describe, usable

ITEM = "item"
LENGTH, CAPACITY, ROWS = range(3)


class HeapClass:
    def __init__(self, site: Site, index: int) -> None:
        self.site, self.index = site, index
        self.python_type: type = site if isinstance(site, type) else list
        self.rows = Table(self.python_type.__name__ if self.python_type is not list else "Item")
        head = Table("List", [("length", Tensor(INT)), ("capacity", Tensor(INT)), ("items", self.rows)])
        self.table = head if self.python_type is list else self.rows
        self.decisions = staging().decisions
        self.columns: dict[str, range] = {}  # out of date once the attempt has learnt something

    @property
    def forms(self) -> dict[str, Form]:
        return self.decisions.heap_fields.get(self.decisions.list_classes.find(self.site), {})

    def lay_out(self) -> None:
        for name, form in self.forms.items():
            types = form.types()
            self.columns[name] = range(len(self.rows.fields), len(self.rows.fields) + len(types))
            self.rows.fields += [
                (name + "_tag" * (n == 0 and isinstance(form, ChoiceForm)), type) for n, type in enumerate(types)
            ]

    def load(self, rows: Value, row: Value, name: str) -> Any:
        if staging().has_learnt:
            values = list(map(Value, self.forms[name].types()))
        else:
            values = [get(rows, row, field=column) for column in self.columns[name]]
        return usable(self.forms[name].rebuild(iter(values)), f"the {name} of {describe(Reference(rows, self))}")

    def store(self, rows: Value, row: Value, name: str, x: Any) -> None:
        widen_field(self.site, name, _stored_form(x))
        if staging().has_learnt:
            return
        usable(self.forms[name].rebuild(iter(values := carried(self.forms[name], x))))
        for column, value in zip(self.columns[name], values, strict=True):
            put(rows, row, value, field=column)

    def for_runtime(self, aliases: Aliases) -> _runtime.HeapClass:
        fields = self.rows.fields
        offsets = [0, *accumulate(words(type) for _, type in fields)]
        references = [offset for offset, (_, type) in zip(offsets, fields, strict=False) if is_reference(type)]
        names = getattr(self.python_type, "_fields", None) or list(self.forms) or [ITEM] * (self.python_type is list)
        layouts = []
        for name in names:
            columns = self.columns.get(name, range(0))
            # With no form yet, only an empty list matches.
            layout = _layout(self.forms.get(name, Same(UNBOUND)), iter(offsets[columns.start :]))
            memory = [each for n in columns for each in (Cells(self.rows, n), aliases.of(Held(self.rows, n)))]
            if not aliases.written.isdisjoint([*memory, *[Cells(self.table, LENGTH)] * (self.python_type is list)]):
                usable(self.forms[name].rebuild(iter(())) if isinstance(self.forms.get(name), LostForm) else None)
                _mark_written(layout)
            layouts.append(layout)
        return _runtime.HeapClass(self.python_type, names, layouts, [max(offsets[-1], 1), len(references), *references])


class Heap:
    def __init__(self) -> None:
        self.classes: dict[Site, HeapClass] = {}
        self.argument_lists: dict[int, Site] = {}  # by identity

    def class_at(self, site: Site) -> HeapClass:
        site = staging().decisions.list_classes.find(site)
        if site not in self.classes:
            self.classes[site] = HeapClass(site, len(self.classes))
            self.classes[site].lay_out()
        return self.classes[site]

    def note_argument_list(self, x: list[Any], site: Site) -> None:
        """A list that can be reached along two paths must have one class."""
        self.unite_lists(self.argument_lists.setdefault(id(x), site), site)

    def unite_lists(self, first: Site, second: Site) -> None:
        decisions = staging().decisions
        first, second = decisions.list_classes.find(first), decisions.list_classes.find(second)
        if decisions.list_classes.unite(first, second):
            for name, form in decisions.heap_fields.pop(second, {}).items():
                widen_field(first, name, form)
            staging().has_learnt = True

    def relocate(self, sites: frozenset[Site], items: Iterable[Any] = ()) -> Reference | None:
        """Decides that these sites make lists that live at run time. Gives one with which the attempt can go on."""
        state = staging()
        if not sites or any(isinstance(site, type) for site in sites):
            decide(state.decisions.on_heap, *sites)
            return None
        if not state.has_learnt and sites <= state.decisions.on_heap:
            return None
        state.decisions.on_heap |= sites
        first, *others = sites
        for other in others:
            self.unite_lists(first, other)
        state.has_learnt, heap_class = True, self.class_at(first)
        for item in items:
            widen_field(heap_class.site, ITEM, _stored_form(item))
        return Reference(Value(heap_class.table), heap_class, born=0)


def widen_field(site: Site, name: str, form: Form) -> bool:
    """Returns whether the field did not cover the form before."""
    decisions = staging().decisions
    fields = decisions.heap_fields.setdefault(decisions.list_classes.find(site), {})
    before = fields.get(name)
    fields[name] = form if before is None else join(before, form)
    staging().has_learnt |= fields[name] != before
    return fields[name] != before


def new_record(cls: type, attributes: dict[str, Any]) -> Reference:
    heap_class = staging().heap.class_at(cls)
    record = Reference(named(new_table(ONE, of=heap_class.table), cls.__name__.lower()), heap_class)
    values = dict.fromkeys(heap_class.forms, UNBOUND) | attributes
    for name, x in values.items():
        heap_class.store(record.value, ZERO, name, x)
    return record


def load_attribute(record: Reference, name: str) -> Any:
    """An attribute that nothing has been seen to set becomes a field that the arguments must not have either."""
    if name not in record.heap_class.forms:
        if isinstance(record.python_type, type) and issubclass(record.python_type, tuple):
            return UNBOUND
        widen_field(record.heap_class.site, name, Same(UNBOUND))
    return record.heap_class.load(record.value, ZERO, name)


def store_attribute(record: Reference, name: str, x: Any) -> None:
    if name not in record.heap_class.forms:
        widen_field(record.heap_class.site, name, Same(UNBOUND))
    record.heap_class.store(record.value, ZERO, name, x)


def new_list(items: Iterable[Any]) -> List | Reference:
    """It lives at run time if one made at this site has been found to need that."""
    site = current_site()
    if site not in staging().decisions.on_heap:
        return List.of(items, site)
    heap_class = staging().heap.class_at(site)
    made = Reference(new_table(ONE, of=heap_class.table), heap_class)
    put(made.value, ZERO, ZERO, field=LENGTH)
    put(made.value, ZERO, ZERO, field=CAPACITY)
    for item in items:
        append_item(made, item)
    return made


def list_length(x: Reference) -> Value:
    return get(x.value, ZERO, field=LENGTH)


def shorten_list(x: Reference, length: Value) -> None:
    put(x.value, ZERO, length, field=LENGTH)


def holds_items(x: Reference) -> bool:
    """Whether such a list can ever have an item."""
    return ITEM in x.heap_class.forms


def load_item(x: Reference, index: Value) -> Any:
    return x.heap_class.load(get(x.value, ZERO, field=ROWS), index, ITEM)


def store_item(x: Reference, index: Value, item: Any) -> None:
    x.heap_class.store(get(x.value, ZERO, field=ROWS), index, ITEM, item)


def append_item(x: Reference, item: Any) -> None:
    length, table = list_length(x), x.heap_class.rows

    def grow() -> None:
        capacity = ew.add(ew.multiply(length, 2), 4)
        old, larger = get(x.value, ZERO, field=ROWS), new_table(capacity, of=table)

        def copy_row(row: Value) -> None:
            for column in range(len(table.fields)):
                put(larger, row, get(old, row, field=column), field=column)

        repeat(length, copy_row, kernel=True)
        put(x.value, ZERO, larger, field=ROWS)
        put(x.value, ZERO, capacity, field=CAPACITY)

    branch(ew.equal(length, get(x.value, ZERO, field=CAPACITY)), grow, lambda: None)
    store_item(x, length, item)
    put(x.value, ZERO, ew.add(length, 1), field=LENGTH)


def _stored_form(x: Any) -> Form:
    """Heap forms outlive this attempt at staging, so they hold no stand-ins."""
    if isinstance(x, tuple):
        return TupleForm(type(x), tuple(map(_stored_form, x)))
    if isinstance(x, Choice):
        return reduce(join, map(_stored_form, x.alternatives.values()))
    if isinstance(x, Holder):
        decide(staging().decisions.on_heap, *x.sites)
    form = None if isinstance(x, Holder) else generalised(Same(usable(x)))
    if isinstance(form, forms.ArrayForm) and not form.type.contiguous:  # an argument may have any strides here
        return replace(form, type=replace(form.type, strides=(None,) * len(form.type.shape)))
    if form is None or isinstance(form, LostForm) or (isinstance(form, Same) and isinstance(x, Staged)):
        problem = f"{describe(x)} cannot be stored in a list or record that lives at run time"
        refuse(problem, "store numbers, arrays, strings, tuples, lists or dataclasses")
    return form


def _layout(form: Form, offsets: Iterator[int]) -> Layout:
    match form:
        case Same():
            return Layout(
                Kind.EQUAL if isinstance(form.value, str) else Kind.CONSTANT,
                MISSING if form.value is UNBOUND else form.value,
            )
        case forms.NumberForm():
            return number_layout(form.kind, next(offsets))
        case forms.ArrayForm():
            return array_layout(form.type, form.writeable, next(offsets))
        case forms.ReferenceForm():
            return Layout(Kind.REFERENCE, at=next(offsets), index=staging().heap.class_at(form.site).index)
        case TupleForm():
            return Layout(Kind.SEQUENCE, form.cls, 0, len(form.items), [_layout(item, offsets) for item in form.items])
        case ChoiceForm():
            types, taken = form.places()
            places = [next(offsets) for _ in types]
            children = [
                _layout(each, (places[n] for n in own)) for each, own in zip(form.alternatives, taken, strict=True)
            ]
            return Layout(Kind.CHOICE, at=places[0], children=children)
    return Layout(Kind.ANY)


def _mark_written(layout: Layout) -> None:
    layout.written = True
    for child in layout.children:
        _mark_written(child)
