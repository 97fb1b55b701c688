"""Random integers, and choices from sequences."""

from __future__ import annotations

import bisect
import itertools
import math
import sys
from collections.abc import Sequence
from typing import Any

from lantern.compiler.library.modules.random.generator import below, fraction, method, whole_number
from lantern.compiler.stage.rules import declare

_TAKES_WHOLE_FLOATS = sys.version_info < (3, 12)


@declare(compiled=True, split="all")
def _bound(x: Any) -> Any:
    if not (_TAKES_WHOLE_FLOATS and isinstance(x, float)):
        return whole_number(x)
    if int(x) != x:
        raise ValueError("an argument of randrange() is not a whole number")
    return int(x)


@method("randrange")
def _from_range(generator: Any, /, start: Any, stop: Any = None, step: Any = 1) -> Any:
    first = _bound(start)
    if stop is None:
        if not isinstance(step, int) or step != 1:
            raise TypeError("randrange() needs a stop with a step")
        first, end = 0, first
    else:
        end = _bound(stop)
    stride = _bound(step)
    if stride == 0:
        raise ValueError("zero step for randrange()")
    if (count := -((first - end) // stride)) <= 0:
        raise ValueError("empty range for randrange()")
    return first + stride * below(generator, count)


@method("randint")
def _between(generator: Any, /, a: Any, b: Any) -> Any:
    return _from_range(generator, a, b + 1)


@declare(compiled=True)
def _item(items: Any, at: Any) -> Any:
    """A string takes no index that is computed at run time."""
    return tuple(items)[at] if isinstance(items, str) else items[at]


@method("choice")
def _choice(generator: Any, /, seq: Any) -> Any:
    if len(seq) == 0:
        raise IndexError("Cannot choose from an empty sequence")
    return _item(seq, below(generator, len(seq)))


@method("shuffle")
def _shuffle(generator: Any, /, x: Any) -> None:
    for last in range(len(x) - 1, 0, -1):
        other = below(generator, last + 1)
        x[last], x[other] = x[other], x[last]


@method("choices")
def _choices(generator: Any, /, population: Any, weights: Any = None, *, cum_weights: Any = None, k: Any = 1) -> Any:
    count = len(population)
    if weights is None and cum_weights is None:
        return [_item(population, int(fraction(generator) * count)) for _ in range(k)]
    if weights is not None and cum_weights is not None:
        raise TypeError("Cannot specify both weights and cumulative weights")
    edges = cum_weights if weights is None else list(itertools.accumulate(weights))
    if len(edges) != count:
        raise ValueError("The number of weights does not match the population")
    total = edges[-1] + 0.0
    if not 0 < total < math.inf:
        raise ValueError("Total of weights must be finite and greater than zero")
    return [_item(population, bisect.bisect(edges, fraction(generator) * total, 0, count - 1)) for _ in range(k)]


@method("sample")
def _sample(generator: Any, /, population: Any, k: Any, *, counts: Any = None) -> Any:
    if not isinstance(population, Sequence):
        raise TypeError("Population must be a sequence")
    if counts is None:
        return [_item(population, at) for at in _distinct(generator, len(population), k)]
    edges = list(itertools.accumulate(counts))
    if len(edges) != len(population):
        raise ValueError("The number of counts does not match the population")
    if not isinstance(total := edges[-1], int):
        raise TypeError("Counts must be integers")
    if total <= 0:
        raise ValueError("Total of counts must be greater than zero")
    return [_item(population, bisect.bisect(edges, at)) for at in _distinct(generator, total, k)]


@declare(compiled=True)
def _distinct(generator: Any, count: Any, wanted: Any) -> Any:
    """Positions below `count`. CPython draws again on a repeat if a set would take less memory than a list of all."""
    if not 0 <= wanted <= count:
        raise ValueError("Sample larger than population or is negative")
    room = 0
    while wanted > 5 and room < 3 * wanted:
        room = max(4 * room, 1)
    found = []
    if count <= 21 + room:
        left = [at for at in range(count)]
        for taken in range(wanted):
            at = below(generator, count - taken)
            found.append(left[at])
            left[at] = left[count - taken - 1]
        return found
    seen = set()
    while len(found) < whole_number(wanted):
        if (at := below(generator, count)) not in seen:
            seen.add(at)
            found.append(at)
    return found
