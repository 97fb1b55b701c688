"""The objects that make arrays or indices of their subscripts: `np.r_`, `c_`, `mgrid`, `ogrid`, `s_`, `index_exp`."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from lantern._runtime import Kind, Layout
from lantern.compiler.library.numpy.operands import operand, result_dtype
from lantern.compiler.library.numpy.rows import common_dtype
from lantern.compiler.stage.branches import over_choices
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.outputs import throw
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.steps import Fetched
from lantern.compiler.stage.values import Composite, is_number, python_type

_DIRECTIVE = re.compile(r"\s*[-+]?\d+\s*(,\s*[-+]?\d+\s*){0,2}")


@dataclass(eq=False)
class Subscriptable(Composite):
    """As a constant, it would be subscripted at compile time, and every call would share the array that it made."""

    kind: type
    makes_tuples: bool

    @property
    def python_type(self) -> type:
        return self.kind


def _import(fetched: Fetched) -> Subscriptable:
    current_inputs().expect(fetched, Layout(Kind.CONSTANT, fetched.object))
    return Subscriptable(type(fetched.object), fetched.object is np.index_exp)


for _each in np.r_, np.c_, np.mgrid, np.ogrid, np.s_:
    declare(instances=type(_each))(_import)


@declare(method=(type(np.s_), "__getitem__"))
def _subscript_itself(owner: Subscriptable, key: Any) -> Any:
    return (key,) if owner.makes_tuples and not isinstance(key, tuple) else key


@declare(compiled=True)
def _start_and_step(part: Any) -> Any:
    return 0 if part.start is None else part.start, 1 if part.step is None else part.step


@declare(compiled=True)
def _steps_of(part: Any) -> Any:
    """An imaginary step is a number of points, which include the stop."""
    start, step = _start_and_step(part)
    if isinstance(step, complex):
        return np.linspace(start, part.stop, int(abs(step)))
    return np.arange(start, part.stop, step)


def _settings(directive: Any) -> list[int]:
    if not _DIRECTIVE.fullmatch(text := static(directive, "a directive of `np.r_` or `np.c_`")):
        refuse(f"the directive {text!r} of `np.r_` or `np.c_` is not supported", "give integers, or leave it out")
    return list(map(int, text.split(",")))


def _with_rank(part: Any, dtype: np.dtype, rank: int, place: int) -> Any:
    """The part's own axes start at `place` among those that are added."""
    array = call(np.array, part, dtype, copy=None, ndmin=rank)
    added = 0 if is_number(part) else rank - part.value.rank
    if added <= 0:
        return array
    before, axes = place + added + 1 if place < 0 else place, tuple(range(rank))
    return call(np.transpose, array, axes[:before] + axes[added:] + axes[before:added])


def _joined(key: Any, *defaults: int) -> Any:
    entries = list(key) if isinstance(key, tuple) else [key]
    given = _settings(entries.pop(0)) if entries and python_type(entries[0]) is str else []
    axis, rank, place = *given, *defaults[len(given) :]
    if not entries or str in map(python_type, entries):
        throw(ValueError, "there must be something to join, and a directive may only come first")

    def converted(x: Any) -> Any:
        return call(_steps_of, x) if isinstance(x, slice) else x if is_number(x) else call(np.asarray, x)

    def join(*parts: Any) -> Any:
        dtype = result_dtype(*map(operand, parts))
        return call(np.concatenate, tuple(_with_rank(part, dtype, rank, place) for part in parts), axis)

    return over_choices(lambda *plain: over_choices(join, list(map(converted, plain))), entries)


declare(method=(type(np.r_), "__getitem__"))(lambda owner, key: _joined(key, 0, 1, -1))
declare(method=(type(np.c_), "__getitem__"))(lambda owner, key: _joined(key, -1, 2, 0))


@declare(compiled=True)
def _spacing(part: Any) -> Any:
    """The number of points, the first, and the distance between them."""
    start, step = _start_and_step(part)
    if not isinstance(step, complex):
        return math.ceil((part.stop - start) / step), start, step
    count = int(abs(step))
    return count, start, (part.stop - start) / (1.0 if count == 1 else count - 1.0)


@declare(compiled=True)
def _open_grid(parts: Any, is_dense: bool) -> Any:
    spacings: Any = ()
    given: Any = (0,)
    for part in parts:
        count, start, step = _spacing(part)
        if is_dense and count < 0:
            raise ValueError("negative dimensions are not allowed")
        spacings, given = (*spacings, (count, start, step)), (*given, start, part.stop, step)
    dtype = common_dtype(*given)
    lines: Any = ()
    for count, start, step in spacings:
        line = np.arange(count, dtype=dtype) * step + start
        lines += (line[(*(None,) * len(lines), slice(None), *(None,) * (len(parts) - len(lines) - 1))],)
    return lines


@declare(compiled=True)
def _line(part: Any) -> Any:
    return _open_grid((part,), False)[0] if isinstance(part.step, complex) else _steps_of(part)


@declare(method=(type(np.ogrid), "__getitem__"), compiled=True, split="arrays")
def _ogrid(owner: Any, key: Any) -> Any:
    return _line(key) if isinstance(key, slice) else _open_grid(tuple(key), False)


@declare(method=(type(np.mgrid), "__getitem__"), compiled=True, split="arrays")
def _mgrid(owner: Any, key: Any) -> Any:
    if isinstance(key, slice):
        return _line(key)
    lines = _open_grid(tuple(key), True)
    made = np.empty((len(lines), *[line.size for line in lines]), common_dtype(0, *lines))
    for axis, line in enumerate(lines):
        made[axis] = line
    return made
