"""A function that Python has cached.

Compiled code cannot use Python's table, so the function must be one for which a cache only saves time: it has no
effect, depends only on its arguments and on constants, and gives what is never changed. One that recurses gets a table
of its own.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from lantern._runtime import Kind, Layout
from lantern.compiler.boundary.actions import kind_of_cache
from lantern.compiler.ir.builder import Builder, current
from lantern.compiler.ir.nodes import Block, Constant, Op, Value, free_values
from lantern.compiler.library.modules.functools.tables import key_of, remembered, without_derivatives
from lantern.compiler.library.python.hashing import require_hashable
from lantern.compiler.library.transforms.pullbacks import is_in_pullback
from lantern.compiler.library.transforms.structures import is_float
from lantern.compiler.ops import host
from lantern.compiler.ops.elementwise import Elementwise
from lantern.compiler.ops.pairs import as_pairs, parts
from lantern.compiler.ops.subroutines import holds
from lantern.compiler.stage import heap
from lantern.compiler.stage.assumptions import forbid_writes
from lantern.compiler.stage.branches import dispatch
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.containers import Recorder, Unshareable, current_journal
from lantern.compiler.stage.decisions import current_decisions, decide
from lantern.compiler.stage.functions import Partial
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.local import AttemptLocal
from lantern.compiler.stage.nesting import nesting
from lantern.compiler.stage.positions import refusal, refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.steps import Fetched
from lantern.compiler.stage.values import (
    UNBOUND,
    Choice,
    Collection,
    Composite,
    NDArray,
    Number,
    Poison,
    Reference,
    describe,
    is_complex,
    is_static,
    python_type,
    same,
)

_MAKE_IT_INSIDE = "define the cached function inside the compiled one, so that its cache lasts for one call"


@dataclass(eq=False)
class CachedByPython(Composite):
    function: Any
    is_typed: bool
    path: Hashable
    register: int

    real_type = property(lambda self: functools._lru_cache_wrapper)


class _Outermost(NamedTuple):
    """The call of a cached function under which those that are being staged lie."""

    arguments: dict[int | str, Any]
    table: Collection | None
    recording: Recorder | None


_outermost = AttemptLocal(dict[Hashable, _Outermost])
_lasting_tables = AttemptLocal(dict[Hashable, Collection])


def _import(fetched: Fetched) -> Any:
    inputs = current_inputs()
    inputs.expect(fetched, Layout(Kind.INSTANCE, functools._lru_cache_wrapper))
    kind, function = inputs.guarded(fetched, kind_of_cache), inputs.bring(inputs.attribute(fetched, "__wrapped__"))
    if kind == "none":
        return function
    return CachedByPython(function, kind == "typed", fetched.path, fetched.register)


declare(instances=functools._lru_cache_wrapper)(lambda fetched: current_inputs().once(fetched, _import))
declare(attribute=(CachedByPython, "__wrapped__"))(lambda cached: cached.function)


@declare(method=(CachedByPython, "__call__"))
def _call(cached: CachedByPython, /, *arguments: Any, **keywords: Any) -> Any:
    given: dict[int | str, Any] = {**dict(enumerate(arguments)), **keywords}  # type: ignore[dict-item]
    for x in _leaves(*given.values()):
        require_hashable(x)
        if not (is_static(x) or isinstance(x, Number)):
            refuse(f"a function that Python has cached is given {describe(x)}", "give it numbers, strings and tuples")
    if (outer := _outermost().get(cached.path)) is not None:
        if outer.recording is not current_journal().recording:
            raise Unshareable
        varied = [place for place, x in given.items() if _may_mix_derivatives(x, outer.arguments.get(place))]
        decide(current_decisions().recursive, cached.path, *((cached.path, place) for place in varied))
        return _through(cached, outer.table, given)
    table = _table_for(cached, given) if cached.path in current_decisions().recursive else None
    block, start, mark = current().block, len(current().block.ops), current_journal().mark()
    running = _outermost() | {cached.path: _Outermost(given, table, current_journal().recording)}
    with _outermost.replaced(running), _changed_variables_hidden():
        result = _through(cached, table, given)
    if not _outermost():
        if current_journal().changes(mark) or holds(block.ops[start:], lambda op: op.primitive is host.send):
            refuse("a function that Python has cached has an effect, or needs Python at run time", _MAKE_IT_INSIDE)
        _require_closed(block.ops[start:], result, (*given.values(), table, *_lasting_tables().values()))
    return result


@contextmanager
def _changed_variables_hidden() -> Iterator[None]:
    """One that the program sets may hold a constant, but not the one that it held when Python made an entry."""
    journal = current_journal()
    hidden = {slot: slot.container.slots.get(slot.key, UNBOUND) for slot, _ in journal.log if slot.container.outside}
    if hidden and journal.recording:
        raise Unshareable
    for container, key in hidden:
        problem = "is changed by compiled code, and read by a function that Python has cached"
        container.slots[key] = Poison(problem, "pass it to that function as an argument", born=0)
    try:
        yield
    finally:
        for (container, key), value in hidden.items():
            container.slots[key] = value


def _leaves(*values: Any) -> list[Any]:
    found = []
    for x in values:
        inner = x.alternatives.values() if isinstance(x, Choice) else x
        found += _leaves(*inner) if isinstance(x, Choice | tuple) else [x]
    return found


def _may_mix_derivatives(argument: Any, outermost: Any) -> bool:
    """A float that every call passes on unchanged has the same derivatives in all of them."""
    return bool(nesting().levels) and not same(argument, outermost) and any(map(is_float, _leaves(argument, outermost)))


def _table_for(cached: CachedByPython, given: dict[int | str, Any]) -> Collection:
    """It lasts for the whole program, unless it would hold derivatives or be written in a region that may run again."""
    now = nesting()
    has_derivatives = now.levels and any(map(is_float, _leaves(*given.values())))
    if has_derivatives or now.boundaries > min(now.levels, 1) or is_in_pullback():
        return heap.new_hash_table(dict)
    if current_journal().recording:
        raise Unshareable
    if cached.path not in _lasting_tables():
        with Builder(Block()) as prologue:
            made = heap.new_hash_table(dict)
        current_inputs().prologue += prologue.block.ops
        _lasting_tables()[cached.path] = Collection(dict, tuple(x and replace(x, born=0) for x in made.fields))
    return _lasting_tables()[cached.path]


def _through(cached: CachedByPython, table: Collection | None, given: dict[int | str, Any]) -> Any:
    varied = current_decisions().recursive
    given = {place: without_derivatives(x) if (cached.path, place) in varied else x for place, x in given.items()}
    arguments = tuple(x for place, x in given.items() if isinstance(place, int))
    keywords = {place: x for place, x in given.items() if isinstance(place, str)}
    compute = Partial(_compute, (cached.function, *arguments), tuple(keywords.items()))
    if table is None:
        return call(compute)
    return call(remembered, table, None, key_of(arguments, keywords, cached.is_typed), compute)


@declare(split="none")
def _compute(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return _unchanging(call(function, *arguments, **keywords))


def _unchanging(x: Any) -> Any:
    """In Python, a change to a result would show in those of later calls."""
    if isinstance(x, tuple):
        return tuple.__new__(type(x), map(_unchanging, x))
    if all(is_static(leaf) or isinstance(leaf, Number) or python_type(leaf) is str for leaf in _leaves(x)):
        return x
    if isinstance(x, Choice):
        return dispatch(x, _unchanging)
    if not isinstance(x, NDArray):
        problem = f"a function that Python has cached gives {describe(x)}, which its callers could change"
        refuse(problem, f"return numbers, strings, tuples or arrays; or {_MAKE_IT_INSIDE}")
    made = call(np.copy, x)  # the function's own writes are allowed
    forbid_writes(
        made.value, refusal("an array that a cached function has returned is written", "write to a `.copy()`")
    )
    return made


def _require_closed(ops: list[Op], result: Any, given: tuple[Any, ...]) -> None:
    """The builder reuses and sees through the caller's arithmetic on the arguments, so that counts as given too."""
    known = _values_in(given)
    for value in known:
        known += [x for x in _arithmetic_behind(value) or () if x not in known]

    def is_known(value: Value) -> bool:
        operands = _arithmetic_behind(value)
        return isinstance(value, Constant) or value in known or (operands is not None and all(map(is_known, operands)))

    if not all(map(is_known, free_values(Block([], ops, _values_in(result))))):
        problem = "a function that Python has cached depends on more than its arguments and constants"
        refuse(problem, f"pass it the numbers that it needs; or {_MAKE_IT_INSIDE}")


def _arithmetic_behind(value: Value) -> list[Value] | None:
    return value.op.operands if value.op and isinstance(value.op.primitive, Elementwise) else None


def _values_in(x: Any) -> list[Value]:
    if isinstance(x, Choice):
        return [x.tag, *_values_in(tuple(x.alternatives.values()))]
    if isinstance(x, tuple | Composite):
        return [value for part in (x if isinstance(x, tuple) else x.parts()) for value in _values_in(part)]
    if isinstance(x, Number) and is_complex(x):
        return [x.value, as_pairs(x.value), *parts(x.value)]
    return [x.value] if isinstance(x, Number | NDArray | Reference) else []
