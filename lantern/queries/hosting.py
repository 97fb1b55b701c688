"""Computes host terms."""

from __future__ import annotations

import collections
import operator
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from lantern import settings
from lantern.queries import intrinsics
from lantern.queries.terms import Role, Term


class SharedResults:
    """The latest results of each shared term. They last for one run of one loop."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: dict[Term, collections.deque[_Result]] = {}

    def __reduce__(self) -> Any:
        return SharedResults, ()

    def of(self, term: Term, operands: list[Any]) -> Any:
        with self._lock:
            latest = self._latest.setdefault(term, collections.deque(maxlen=settings.num_threads()))
            result = next((x for x in latest if all(map(operator.is_, x.operands, operands))), None)
            if result is None:
                latest.append(result := _Result(operands))
        with result.lock:
            if result.value is None:
                result.value = term.function(*operands)
        return result.value


class _Result:
    def __init__(self, operands: list[Any]) -> None:
        self.operands, self.lock, self.value = operands, threading.Lock(), None


class Host:
    """`given` has the values of variables. If those of rows are arrays, it computes steps for all rows at once."""

    def __init__(self, given: Mapping[Term, Any], shared: SharedResults) -> None:
        self._known, self._shared = dict(given), shared

    def __call__(self, term: Any) -> Any:
        if not isinstance(term, Term):
            return term
        if term not in self._known:
            operands = [self(x) for x in term.operands]
            is_shared = term.role is Role.SHARED
            self._known[term] = self._shared.of(term, operands) if is_shared else term.function(*operands)
        return self._known[term]


def works_on_arrays(term: Term, seen: set[Term] | None = None) -> bool:
    seen = set() if seen is None else seen
    if term.role is not Role.STEP or term in seen:
        return True
    seen.add(term)
    is_elementwise = isinstance(term.function, np.ufunc) or term.function in (intrinsics.load, intrinsics.where)
    return is_elementwise and all(works_on_arrays(x, seen) for x in term.operands)
