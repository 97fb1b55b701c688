"""SciPy sorts a matrix and sums its duplicates in place, as a side effect of many operations.

Compiled code puts that off until the program looks at the matrix's arrays, and then gives it new ones. A matrix whose
arrays the program may still hold is left as it is, so that they go on fitting each other.
"""

from __future__ import annotations

from typing import Any

from lantern import trees
from lantern.compiler.library.scipy.limits import refuse_if
from lantern.compiler.library.scipy.sparse.entries import (
    canonical,
    changed,
    copied,
    is_in_order,
    sorted_lines,
)
from lantern.compiler.library.scipy.sparse.objects import (
    COMPRESSED,
    COO,
    DIA,
    IS_CANONICAL,
    STORED,
    WITH_DROPPED,
    entries_of,
    made,
    may_have_dropped,
    part,
    set_part,
    stored_entries,
)
from lantern.compiler.ops.sparse_patterns import Order
from lantern.compiler.ops.views import root_of
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.containers import LibraryObject, current_journal
from lantern.compiler.stage.decisions import current_decisions
from lantern.compiler.stage.local import AttemptLocal
from lantern.compiler.stage.nesting import nesting
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray

# Both hold the `_names_for` matrices.
_looked_at = AttemptLocal(set[Any])
_untidied = AttemptLocal(set[Any])  # SciPy would have tidied them


def _names_for(x: LibraryObject) -> set[Any]:
    """Matrices that share their values, such as transposes, have one of these in common."""
    data = x.peek("data") if x.cls in STORED else None
    return {x, root_of(data.value)} if isinstance(data, NDArray) else {x}


def is_looked_at(x: LibraryObject) -> bool:
    return not _looked_at().isdisjoint(_names_for(x))


def _is_untidied(x: LibraryObject) -> bool:
    return not _untidied().isdisjoint(_names_for(x))


def _is_fixed(x: LibraryObject) -> bool:
    """Whether it cannot be given new arrays here."""
    is_exported = x.outside is not None and current_decisions().free_inputs is not None
    return x.frozen or bool(nesting().parallel_loops) or is_exported


@declare()
def _take_parts(x: LibraryObject, source: LibraryObject) -> None:
    """Each array keeps its flag, so that it has one type on all paths."""

    def like(old: Any, new: Any) -> Any:
        if isinstance(old, tuple):
            return tuple(map(like, old, new))
        return NDArray(new.value, old.writeable) if isinstance(old, NDArray) else new

    for name in "data", *trees.pattern_names(x.cls):
        set_part(x, name, like(x.peek(name), source.peek(name)))
    for name in IS_CANONICAL, WITH_DROPPED:
        set_part(x, name, source.peek(name))


@declare(compiled=True)
def replace_entries(x: Any, e: Any) -> None:
    _take_parts(x, made(type(x), e, x.ndim))


@declare(method=(COMPRESSED + COO, "sum_duplicates"))
def sum_duplicates(x: LibraryObject) -> None:
    if x.cls in COMPRESSED:
        _sort_what_is_held(x)
    call(_sum_anew, x)
    if not _is_fixed(x) and not (x.cls in COO and is_looked_at(x)):
        set_part(x, IS_CANONICAL, True)


@declare(method=(COMPRESSED, "sort_indices"))
def _sort_indices(x: LibraryObject) -> None:
    _sort_what_is_held(x)
    call(_sort_anew, x)


def _sort_what_is_held(x: LibraryObject) -> None:
    current_journal().require_local(x)
    if is_looked_at(x) and all(getattr(x.peek(name), "writeable", False) for name in ("data", "indices")):
        call(_sort_in_place, x)


@declare(compiled=True)
def _sort_in_place(x: Any) -> None:
    is_sorted = is_in_order(stored_entries(x), Order.SORTED)
    if may_have_dropped(x):  # a write would lose those
        refuse_if(not is_sorted, "a sparse result is sorted after its arrays were taken", "sort it first")
    elif not is_sorted:
        e = copied(sorted_lines(stored_entries(x)))
        part(x, "data")[:] = e.values
        part(x, "indices")[:] = e.columns if e.format == "csr" else e.rows


@declare(compiled=True)
def _sort_anew(x: Any) -> None:
    if not is_in_order(present_entries(x), Order.SORTED):
        replace_entries(x, sorted_lines(present_entries(x)))


@declare(compiled=True)
def _sum_anew(x: Any) -> None:
    if not is_in_order(stored_entries(x), Order.CANONICAL):
        replace_entries(x, canonical(changed(entries_of(x), is_canonical=False)))


@declare(compiled=True)
def _has_duplicates(x: Any) -> Any:
    e = stored_entries(x)
    return not is_in_order(e, Order.CANONICAL) and len(canonical(e).values) < len(e.values)


@declare(compiled=True)
def _sum_if_it_has_duplicates(x: Any) -> None:
    if _has_duplicates(x):
        _sum_anew(x)


@declare(compiled=True)
def _refuse_duplicates(x: Any) -> None:
    problem = "SciPy would have summed this matrix's duplicates in place by now, which compiled code cannot do here"
    refuse_if(_has_duplicates(x), problem, "call `sum_duplicates` on it beforehand")


def _tidy(x: LibraryObject) -> None:
    if x.peek(IS_CANONICAL) is True:
        return
    if _is_fixed(x) or (x.cls in COMPRESSED and is_looked_at(x)):
        call(_refuse_duplicates, x)
    elif x.mirrors:  # it is being differentiated, and must keep the order of its gradient
        call(_sum_if_it_has_duplicates, x)
    else:
        sum_duplicates(x)


@declare()
def tidied_entries(x: LibraryObject) -> Any:
    """For an operation before which SciPy tidies the matrix."""
    if x.cls in COMPRESSED + COO:
        # SciPy gives the format "coo" new arrays too. In a loop, an earlier look comes again.
        if is_looked_at(x) and (x.cls in COO or nesting().regions):
            _tidy(x)
        _untidied().update(_names_for(x))
    return call(_canonical_entries, x)


@declare(compiled=True)
def _canonical_entries(x: Any) -> Any:
    return canonical(entries_of(x))


@declare()
def present_entries(x: LibraryObject) -> Any:
    """For an operation whose result depends on whether that has happened."""
    return call(_canonical_entries if _is_untidied(x) else entries_of, x)


@declare()
def shown(x: LibraryObject, name: str) -> Any:
    if x.cls not in DIA:
        current_journal().require_local(x)
        if _is_untidied(x):
            _tidy(x)
            if x.peek(IS_CANONICAL) is True:
                _untidied().discard(x)
        _looked_at().update(_names_for(x))
    if name == "coords" and not _is_fixed(x):  # they may be written, and SciPy then sums the duplicates again
        set_part(x, IS_CANONICAL, False)
    return x.load(name)


@declare(attribute=(COMPRESSED, "has_sorted_indices"), compiled=True)
def _has_sorted_indices(x: Any) -> Any:
    return is_in_order(present_entries(x), Order.SORTED)


@declare(attribute=(COMPRESSED + COO, "has_canonical_format"), compiled=True)
def _has_canonical_format(x: Any) -> Any:
    return is_in_order(present_entries(x), Order.CANONICAL)


@declare(method=(COMPRESSED + COO, "__set_has_sorted_indices__", "__set_has_canonical_format__"))
def _forget_order(x: LibraryObject, claim: Any) -> None:
    """Compiled code looks for itself."""
    set_part(x, IS_CANONICAL, False)
