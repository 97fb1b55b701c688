"""`heapq`. The list is visible, so items must end where CPython leaves them, also among equals."""

from __future__ import annotations

import heapq
from typing import Any

from lantern.compiler.stage.rules import declare


@declare(compiled=True)
def _rise(heap: Any, item: Any, hole: Any, top: Any) -> None:
    while hole > top and item < heap[(hole - 1) // 2]:
        heap[hole] = heap[(hole - 1) // 2]
        hole = (hole - 1) // 2
    heap[hole] = item


@declare(compiled=True)
def _settle(heap: Any, item: Any, top: Any) -> None:
    """The hole at `top` sinks to a leaf along the lesser children, and the item rises from there."""
    hole = top
    while (child := 2 * hole + 1) < len(heap):
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[hole], hole = heap[child], child
    _rise(heap, item, hole, top)


@declare(heapq.heappush, compiled=True)
def _push(heap: Any, item: Any, /) -> None:
    heap.append(item)
    _rise(heap, item, len(heap) - 1, 0)


@declare(heapq.heappop, compiled=True)
def _pop(heap: Any, /) -> Any:
    last = heap.pop()
    return _replace(heap, last) if heap else last


@declare(heapq.heapreplace, compiled=True)
def _replace(heap: Any, item: Any, /) -> Any:
    least = heap[0]
    _settle(heap, item, 0)
    return least


@declare(heapq.heappushpop, compiled=True)
def _push_and_pop(heap: Any, item: Any, /) -> Any:
    return _replace(heap, item) if heap and heap[0] < item else item


@declare(heapq.heapify, compiled=True)
def _heapify(heap: Any, /) -> None:
    for top in range(len(heap) // 2 - 1, -1, -1):
        _settle(heap, heap[top], top)


def _define_selection(original: Any, reverse: bool) -> None:
    @declare(original, compiled=True)
    def select(n: Any, iterable: Any, key: Any = None) -> Any:
        return sorted(iterable, key=key, reverse=reverse)[: max(n, 0)]


_define_selection(heapq.nsmallest, reverse=False)
_define_selection(heapq.nlargest, reverse=True)
