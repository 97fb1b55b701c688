"""Moves lists to the heap, and says in what representation a value is stored there."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from typing import Any

from lantern.compiler.ir.nodes import Value
from lantern.compiler.stage.containers import Container, DictSite, LibraryObject, List
from lantern.compiler.stage.decisions import DecisionKey, current_decisions, decide
from lantern.compiler.stage.joins import generalised, join, unite_lists, widen_field
from lantern.compiler.stage.local import AttemptLocal
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.representations import (
    ArrayRep,
    BundleRep,
    CopyRep,
    Fixed,
    PoisonRep,
    Representation,
    TupleRep,
    class_at,
)
from lantern.compiler.stage.values import Bundle, Choice, Deferred, Reference, Staged, describe, usable

ITEM = "item"

_argument_lists = AttemptLocal(dict[int, DecisionKey])  # by identity


def relocate(sites: frozenset[DecisionKey], items: Iterable[Any] = ()) -> Reference | None:
    """Decides that these sites make lists that live at run time. Gives one with which the attempt can go on."""
    decisions = current_decisions()
    if not sites or any(isinstance(site, type | DictSite) for site in sites):
        decide(decisions.on_heap, *sites)
        return None
    if not decisions.have_changed and sites <= decisions.on_heap:
        return None
    decisions.on_heap |= sites
    first, *others = sites
    for other in others:
        unite_lists(first, other)
    decisions.have_changed, heap_class = True, class_at(first)
    for item in items:
        widen_field(heap_class.site, ITEM, stored_rep(item))
    return Reference(Value(heap_class.table), heap_class, born=0)


def stored_rep(x: Any) -> Representation:
    """Heap representations outlive this attempt at staging, so they hold no staged values."""
    if isinstance(x, tuple):
        return TupleRep(type(x), tuple(map(stored_rep, x)))
    if isinstance(x, Bundle):
        return BundleRep(type(x), x.cls, TupleRep(tuple, tuple(map(stored_rep, x.fields))))
    if isinstance(x, Choice):
        return reduce(join, map(stored_rep, x.alternatives.values()))
    if isinstance(x, List) and not x.outside and (moved := relocate(x.sites, x.items)):
        return stored_rep(moved)
    if isinstance(x, LibraryObject):
        parts = TupleRep(tuple, tuple(map(stored_rep, x.contents().values())))
        return CopyRep(x.cls, x.names, parts, x.sites, x.like({}), since=0)
    if isinstance(x, Container):
        decide(current_decisions().on_heap, *x.sites)
    if isinstance(x, Deferred) and x.result_type is str:
        decide(current_decisions().on_heap, str)
    rep = None if isinstance(x, Container) else generalised(Fixed(usable(x)))
    if isinstance(rep, ArrayRep) and not rep.type.contiguous:  # an argument may have any strides here
        return replace(rep, type=replace(rep.type, strides=(None,) * len(rep.type.shape)))
    if rep is None or isinstance(rep, PoisonRep) or (isinstance(rep, Fixed) and isinstance(x, Staged)):
        problem = f"{describe(x)} cannot be stored in a list or record that lives at run time"
        refuse(
            problem, "store numbers, arrays, strings, tuples, lists, dataclasses, and dicts that compiled code has made"
        )
    return rep


def note_argument_list(x: list[Any], site: DecisionKey) -> None:
    """A list that can be reached along two paths must have one class."""
    unite_lists(_argument_lists().setdefault(id(x), site), site)
