"""Changing a list. One that is not on the heap is edited at compile time, for as long as positions are constants."""

from __future__ import annotations

from collections.abc import Callable
from types import GeneratorType
from typing import Any

from lantern.compiler.boundary.actions import ITEMS
from lantern.compiler.ir.nodes import ZERO
from lantern.compiler.library.python.arithmetic import as_int
from lantern.compiler.library.python.sequences import SHORT, is_on_heap, position, to_list
from lantern.compiler.stage import heap
from lantern.compiler.stage.branches import dispatch
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.constants import try_to_make_static
from lantern.compiler.stage.containers import List
from lantern.compiler.stage.outputs import natively
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import is_static, real_type


def _edit(x: List, change: Callable[..., Any], *arguments: Any) -> Any:
    found = list(x.peek(ITEMS))
    result = natively(change, found, *arguments)
    x.store(ITEMS, tuple(found))
    return result


def _stays_static(x: Any, key: Any) -> bool:
    if is_on_heap(x):
        return False
    if not is_static(key):
        try_to_make_static(key, longest=SHORT, specialise=False)
        x.move_to_heap("is changed at a position that is computed at run time")
    return True


@declare()
def shorten(x: Any, length: Any) -> None:
    heap.shorten_list(x, as_int(length))


@declare(method=(list, "append"), split="none")
def _append(x: Any, item: Any, /) -> None:
    if is_on_heap(x):
        heap.append_item(x, item)
    else:
        _edit(x, list.append, item)


@declare(method=(list, "__setitem__"), split="none")
def _set_item(x: Any, key: Any, item: Any) -> None:
    if isinstance(key, slice):
        dispatch(item, lambda iterable: _set_slice(x, key, to_list(iterable)))
    elif _stays_static(x, key):
        _edit(x, list.__setitem__, key, item)
    else:
        heap.store_item(x, position(key, heap.list_length(x), "list assignment index out of range"), item)


def _set_slice(x: Any, key: slice, replacement: Any) -> None:
    if is_on_heap(replacement) and not is_on_heap(x):
        x.move_to_heap("changes its length at run time")
    if _stays_static(x, key):
        _edit(x, list.__setitem__, key, replacement.items)
    else:
        call(_splice, x, key, replacement)


@declare(compiled=True)
def _splice(x: Any, key: Any, replacement: Any) -> None:
    start, stop, step = key.indices(len(x))
    if step == 1:
        tail = x[max(start, stop) :]
        shorten(x, start)
        x.extend(replacement)
        x.extend(tail)
        return
    if len(replacement) != len(range(start, stop, step)):
        raise ValueError("attempt to assign a sequence to an extended slice of another size")
    for index, item in zip(range(start, stop, step), replacement, strict=False):
        x[index] = item


@declare(method=(list, "__delitem__"))
def _delete_item(x: Any, key: Any) -> None:
    if _stays_static(x, key):
        _edit(x, list.__delitem__, key)
    else:
        call(_delete_slice if isinstance(key, slice) else _pop_at, x, key)


@declare(compiled=True)
def _delete_slice(x: Any, key: Any) -> None:
    doomed = range(*key.indices(len(x)))
    x[:] = [item for index, item in enumerate(x) if index not in doomed]


@declare(method=(list, "pop"))
def _pop(x: Any, index: Any = -1, /) -> Any:
    return _edit(x, list.pop, index) if _stays_static(x, index) else call(_pop_at, x, index)


@declare(compiled=True)
def _pop_at(x: Any, index: Any) -> Any:
    item, last = x[index], len(x) - 1
    if index != -1:
        for hole in range(index + len(x) if index < 0 else index, last):
            x[hole] = x[hole + 1]
    shorten(x, last)
    return item


@declare(method=(list, "insert"), split="none")
def _insert(x: Any, index: Any, item: Any, /) -> None:
    if _stays_static(x, index):
        _edit(x, list.insert, index, item)
    else:
        call(_insert_at, x, index, item)


@declare(compiled=True)
def _insert_at(x: Any, index: Any, item: Any) -> None:
    place = max(index + len(x), 0) if index < 0 else min(index, len(x))
    x.append(item)
    for hole in range(len(x) - 1, place, -1):
        x[hole] = x[hole - 1]
    x[place] = item


@declare(method=(list, "clear"))
def _clear(x: Any) -> None:
    if is_on_heap(x):
        heap.shorten_list(x, ZERO)
    else:
        _edit(x, list.clear)


@declare(method=(list, "extend"), compiled=True)
def _extend(x: Any, iterable: Any, /) -> None:
    for item in iterable if _is_generator(iterable) else list(iterable):
        x.append(item)


@declare()
def _is_generator(x: Any) -> bool:
    """It may look at the list as that grows, or raise half way."""
    return real_type(x) is GeneratorType


@declare(method=(list, "__iadd__"), compiled=True)
def _extend_in_place(x: Any, iterable: Any) -> Any:
    x.extend(iterable)
    return x


@declare(method=(list, "__imul__"), compiled=True)
def _repeat_in_place(x: Any, times: Any) -> Any:
    x[:] = x * times
    return x


@declare(method=(list, "remove"), compiled=True)
def _remove(x: Any, item: Any, /) -> None:
    del x[x.index(item)]


@declare(method=(list, "reverse"), compiled=True)
def _reverse(x: Any) -> None:
    x[:] = x[::-1]


@declare(method=(list, "copy"), compiled=True)
def _copy(x: Any) -> Any:
    return list(x)


@declare(method=(list, "sort"), compiled=True)
def _sort(x: Any, *, key: Any = None, reverse: Any = False) -> None:
    x[:] = sorted(x, key=key, reverse=reverse)
