"""Tells the runtime how Python's lists and records correspond to the tables of a class on the heap."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import accumulate

import lantern._runtime as _runtime
from lantern._runtime import MISSING, Kind, Layout
from lantern.compiler.analysis.aliases import Aliases, Cells, Held
from lantern.compiler.ir.types import is_reference, words
from lantern.compiler.stage.containers import LibraryObject
from lantern.compiler.stage.heap import LENGTH
from lantern.compiler.stage.outputs import array_layout, number_layout
from lantern.compiler.stage.relocation import ITEM
from lantern.compiler.stage.representations import (
    ArrayRep,
    BundleRep,
    ChoiceRep,
    CopyRep,
    Fixed,
    NumberRep,
    PoisonRep,
    ReferenceRep,
    Representation,
    TupleRep,
    class_at,
    fields_at,
)
from lantern.compiler.stage.values import UNBOUND, HeapClass, usable


def runtime_class(heap_class: HeapClass, aliases: Aliases) -> _runtime.HeapClass:
    fields, known = heap_class.rows.fields, fields_at(heap_class.site)
    offsets = [0, *accumulate(words(type) for _, type in fields)]
    references = [offset for offset, (_, type) in zip(offsets, fields, strict=False) if is_reference(type)]
    names = getattr(heap_class.python_type, "_fields", None) or list(known) or [ITEM] * (heap_class.python_type is list)
    layouts = []
    for name in names:
        columns = heap_class.columns.get(name, range(0))
        # With no representation yet, only an empty list matches.
        layout = _layout(known.get(name, Fixed(UNBOUND)), iter(offsets[columns.start :]))
        memory = [each for n in columns for each in (Cells(heap_class.rows, n), aliases.of(Held(heap_class.rows, n)))]
        if not aliases.written.isdisjoint(
            [*memory, *[Cells(heap_class.table, LENGTH)] * (heap_class.python_type is list)]
        ):
            usable(known[name].rebuild(iter(())) if isinstance(known.get(name), PoisonRep) else None)
            _mark_written(layout)
        layouts.append(layout)
    return _runtime.HeapClass(
        heap_class.python_type, names, layouts, [max(offsets[-1], 1), len(references), *references]
    )


def _layout(rep: Representation, offsets: Iterator[int]) -> Layout:
    match rep:
        case Fixed():
            return Layout(
                Kind.EQUAL if isinstance(rep.value, str) else Kind.CONSTANT,
                MISSING if rep.value is UNBOUND else rep.value,
            )
        case NumberRep():
            return number_layout(rep.kind, [next(offsets) for _ in rep.types()][0])
        case ArrayRep():
            return array_layout(rep.type, rep.writeable, next(offsets))
        case ReferenceRep():
            return Layout(Kind.REFERENCE, at=next(offsets), index=class_at(rep.site).index)
        case TupleRep():
            return Layout(Kind.SEQUENCE, rep.cls, 0, len(rep.items), [_layout(item, offsets) for item in rep.items])
        case BundleRep():
            fields = [_layout(item, offsets) for item in rep.fields.items]
            return Layout(Kind.CALL, partial(rep.kind.make, rep.cls), children=fields)
        case CopyRep(example=LibraryObject() as held):
            parts = {name: _layout(item, offsets) for name, item in zip(rep.keys, rep.contents.items, strict=True)}
            return Layout(Kind.CALL, held.maker(), children=[parts[name] for name in held.public_names])
        case ChoiceRep():
            types, taken = rep.places()
            places = [next(offsets) for _ in types]
            children = [
                _layout(each, (places[n] for n in own)) for each, own in zip(rep.alternatives, taken, strict=True)
            ]
            return Layout(Kind.CHOICE, at=places[0], children=children)
    return Layout(Kind.ANY)


def _mark_written(layout: Layout) -> None:
    layout.written = True
    for child in layout.children:
        _mark_written(child)
