"""Lists and records that live at run time.

All records of one Python class share a table type, and so do all lists that may meet. The representation of each field
covers every value that the arguments hold there or that the program stores there.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

from lantern.compiler.ir.builder import named
from lantern.compiler.ir.nodes import ONE, ZERO, Value, constant
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.element_loops import element_loop
from lantern.compiler.ops.tables import get, new_table, put
from lantern.compiler.stage.branches import branch
from lantern.compiler.stage.containers import Dict, DictSite, List
from lantern.compiler.stage.decisions import DecisionKey, current_decisions
from lantern.compiler.stage.joins import widen_field
from lantern.compiler.stage.positions import current_site
from lantern.compiler.stage.relocation import ITEM, stored_rep
from lantern.compiler.stage.representations import Fixed, carried, class_at, fields_at
from lantern.compiler.stage.values import UNBOUND, Collection, HeapClass, Reference, describe, usable

LENGTH, CAPACITY, ROWS = range(3)
BOOKKEEPING = "integers"  # the one site of the lists of integers inside collections, so that they can share code


def _load(heap_class: HeapClass, rows: Value, row: Value, name: str) -> Any:
    rep = fields_at(heap_class.site)[name]
    if current_decisions().have_changed:
        values = list(map(Value, rep.types()))
    else:
        values = [get(rows, row, field=column) for column in heap_class.columns[name]]
    return usable(rep.rebuild(iter(values)), f"the {name} of {describe(Reference(rows, heap_class))}")


def _store(heap_class: HeapClass, rows: Value, row: Value, name: str, x: Any) -> None:
    widen_field(heap_class.site, name, stored_rep(x))
    if not current_decisions().have_changed:
        rep = fields_at(heap_class.site)[name]
        usable(rep.rebuild(iter(values := carried(rep, x))))
        for column, value in zip(heap_class.columns[name], values, strict=True):
            put(rows, row, value, field=column)


def new_record(cls: type, attributes: dict[str, Any]) -> Reference:
    heap_class = class_at(cls)
    record = Reference(named(new_table(ONE, of=heap_class.table), cls.__name__.lower()), heap_class)
    values = dict.fromkeys(fields_at(heap_class.site), UNBOUND) | attributes
    for name, x in values.items():
        _store(heap_class, record.value, ZERO, name, x)
    return record


def load_attribute(record: Reference, name: str) -> Any:
    """An attribute that nothing has been seen to set becomes a field that the arguments must not have either."""
    if name not in fields_at(record.heap_class.site):
        if isinstance(record.python_type, type) and issubclass(record.python_type, tuple):
            return UNBOUND
        widen_field(record.heap_class.site, name, Fixed(UNBOUND))
    return _load(record.heap_class, record.value, ZERO, name)


def store_attribute(record: Reference, name: str, x: Any) -> None:
    if name not in fields_at(record.heap_class.site):
        widen_field(record.heap_class.site, name, Fixed(UNBOUND))
    _store(record.heap_class, record.value, ZERO, name, x)


def new_list(items: Iterable[Any]) -> List | Reference:
    """It lives at run time if one made at this site has been found to need that."""
    site = current_site()
    if site not in current_decisions().on_heap:
        return List.of(items, site)
    return heap_list(site, items)


def heap_list(site: DecisionKey, items: Iterable[Any] = ()) -> Reference:
    heap_class = class_at(site)
    made = Reference(new_table(ONE, of=heap_class.table), heap_class)
    if items := list(items):
        make_room(made, constant(len(items)))
    else:
        put(made.value, ZERO, ZERO, field=LENGTH)
        put(made.value, ZERO, ZERO, field=CAPACITY)
    for index, item in enumerate(items):
        store_item(made, constant(index), item)
    return made


def new_dict(cls: type = dict, factory: Any = None) -> Dict | Collection:
    """An empty one. Like a list, it lives at run time once that is found to be needed."""
    site = DictSite(current_site())
    if cls in (dict, OrderedDict) and site not in current_decisions().on_heap:
        return Dict.of({}, frozenset([site]), cls)
    return new_hash_table(cls, factory)


def new_hash_table(cls: type, factory: Any = None) -> Collection:
    """`library.python.hash_tables` explains the fields."""
    keys, values, gaps = (heap_list((current_site(), part)) for part in ("keys", "values", "gaps"))
    counts, links, hashes, buckets = (heap_list(BOOKKEEPING, items) for items in ([0] * 3, [], [], [-1]))
    return Collection(cls, (counts, factory, keys, values, links, hashes, buckets, gaps))


def list_length(x: Reference) -> Value:
    return get(x.value, ZERO, field=LENGTH)


def shorten_list(x: Reference, length: Value) -> None:
    put(x.value, ZERO, length, field=LENGTH)


def holds_items(x: Reference) -> bool:
    """Whether such a list can ever have an item."""
    return ITEM in fields_at(x.heap_class.site)


def load_item(x: Reference, index: Value) -> Any:
    return _load(x.heap_class, get(x.value, ZERO, field=ROWS), index, ITEM)


def store_item(x: Reference, index: Value, item: Any) -> None:
    _store(x.heap_class, get(x.value, ZERO, field=ROWS), index, ITEM, item)


def make_room(x: Reference, count: Value) -> None:
    """For a new list, which then has so many items, each to be stored."""
    put(x.value, ZERO, new_table(count, of=x.heap_class.rows), field=ROWS)
    put(x.value, ZERO, count, field=CAPACITY)
    put(x.value, ZERO, count, field=LENGTH)


def append_item(x: Reference, item: Any) -> None:
    length, table = list_length(x), x.heap_class.rows

    def grow() -> None:
        capacity = ew.add(ew.multiply(length, 2), 4)
        old, larger = get(x.value, ZERO, field=ROWS), new_table(capacity, of=table)

        def copy_row(row: Value) -> None:
            for column in range(len(table.fields)):
                put(larger, row, get(old, row, field=column), field=column)

        element_loop(length, copy_row)
        put(x.value, ZERO, larger, field=ROWS)
        put(x.value, ZERO, capacity, field=CAPACITY)

    branch(ew.equal(length, get(x.value, ZERO, field=CAPACITY)), grow, lambda: None)
    store_item(x, length, item)
    put(x.value, ZERO, ew.add(length, 1), field=LENGTH)
