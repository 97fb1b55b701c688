"""`bisect`. It probes the positions that CPython does, so a list that is not sorted gives the same answer too."""

from __future__ import annotations

import bisect
from typing import Any

from lantern.compiler.stage.rules import declare


def _define_side(search: Any, insert: Any, is_right: bool) -> None:
    @declare(search, compiled=True)
    def position(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> Any:
        if lo < 0:
            raise ValueError("lo must be non-negative")
        low, high = int(lo), len(a) if hi is None or hi == -1 else int(hi)
        while low < high:
            middle = (low + high) // 2
            found = a[middle] if key is None else key(a[middle])
            if x < found if is_right else not found < x:
                high = middle
            else:
                low = middle + 1
        return low

    @declare(insert, compiled=True)
    def insort(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> None:
        a.insert(position(a, x if key is None else key(x), lo, hi, key=key), x)


_define_side(bisect.bisect_left, bisect.insort_left, is_right=False)
_define_side(bisect.bisect_right, bisect.insort_right, is_right=True)
