"""`for` and `while`. Whatever can be iterated over is seen as a sequence, or as a generator that pushes its items."""

from __future__ import annotations

from collections import abc
from collections.abc import Callable
from dataclasses import dataclass, field
from types import GeneratorType
from typing import Any

import numpy as np

from lantern.compiler.boundary.actions import ITEMS
from lantern.compiler.ir.builder import current
from lantern.compiler.ir.nodes import FALSE, TRUE, Value, literal
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import FOREVER, UNREACHED_LIMIT
from lantern.compiler.rewrite.definitions import MARK
from lantern.compiler.stage import rules
from lantern.compiler.stage.branches import branch, dispatch
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.constants import LONGEST_UNROLLED, try_to_make_static
from lantern.compiler.stage.containers import Container, List, Recipe
from lantern.compiler.stage.decisions import DecisionKey, current_decisions, decide
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.joins import merged
from lantern.compiler.stage.loops import is_too_large_to_repeat, staged_loop, try_staged_loop
from lantern.compiler.stage.nesting import Thunk
from lantern.compiler.stage.objects import has_user_class
from lantern.compiler.stage.positions import call_stack, current_site, refuse
from lantern.compiler.stage.protocols import call_special, condition
from lantern.compiler.stage.representations import scalar
from lantern.compiler.stage.sharing import current_sharing
from lantern.compiler.stage.values import (
    Choice,
    HeapClass,
    Reference,
    Staged,
    describe,
    is_number,
    number,
    python_type,
    same,
)

MOST_STATIC_ITEMS = 10_000
DEEPEST_RECIPE = 4  # so that an iterator which a loop keeps wrapping still settles
_INDEXABLE = (list, tuple, range, str, np.ndarray)


@dataclass(eq=False)
class Sequence(Staged):
    """What `__iter__` gives for anything that can be indexed."""

    length: Thunk
    item: Callable[[Any], Any]
    unlike: bool = False  # its items need code of their own, so indices must be constants
    may_grow: bool = False  # its length has to be read again after each iteration
    run_loop: Callable[[Sequence, Callable[[Any], Any], Thunk], None] | None = None  # stages a `for` in its own way


@dataclass(eq=False)
class Pushing(Staged):
    """What `__iter__` gives for a generator: `run(consume)` hands over each item, and gives whether it was stopped.

    `consume` gives true to stop it.
    """

    run: Callable[[Callable[[Any], Any]], Any]


@dataclass(eq=False, repr=False)
class Iterator(Container):
    """A generator, or what `zip` and its like return. One loop uses up all that `next` has not `taken`."""

    find_source: Callable[[], Sequence | Pushing] = field(kw_only=True)
    origin: tuple[Any, ...] = field(default=(), kw_only=True)  # a function and the arguments for which it gives this
    depth: int = field(default=0, kw_only=True)  # of the iterators within those arguments

    source = property(lambda self: self.find_source())
    real_type = property(lambda self: GeneratorType if isinstance(self.source, Pushing) else type(iter(())))

    def recipe(self) -> Recipe | None:
        if not self.origin or self.depth > DEEPEST_RECIPE or self.peek("used") is not False:
            return None
        return Recipe(_made_again, self.origin[0], (self.peek("taken"), *self.origin[1:]))


def _made_again(function: Callable[..., Iterator], taken: Any, *arguments: Any) -> Iterator:
    """Nothing is emitted until it is used, since on some paths the arguments are mere placeholders."""
    made = Iterator({"used": False, "taken": taken}, find_source=lambda: function(*map(_unused, arguments)).source)
    return _with_origin(made, function, arguments)


def _unused(x: Any) -> Any:
    """An iterator is used up by the one that is made from it, which may happen again."""
    if isinstance(x, Choice):
        return Choice(x.tag, {tag: _unused(case) for tag, case in x.alternatives.items()})
    recipe = x.recipe() if isinstance(x, Iterator) else None
    return recipe.make(recipe.function, *recipe.arguments) if recipe else x


def _depth(x: Any) -> int:
    if isinstance(x, Choice):
        return max(map(_depth, x.alternatives.values()))
    return x.depth + 1 if isinstance(x, Iterator) else 0


def _with_origin(made: Iterator, function: Callable[..., Iterator], arguments: tuple[Any, ...]) -> Iterator:
    made.origin, made.depth = (function, *arguments), max(map(_depth, arguments), default=0)
    return made


def made_by(function: Callable[..., Iterator], *arguments: Any) -> Iterator:
    """Calls it, and lets the result cross a join. Calling it again must have no effect, other than on iterators."""
    kept = tuple(map(_unused, arguments))
    return _with_origin(function(*arguments), function, kept)


def made_from_iterables(function: Callable[..., Iterator], *arguments: Any) -> Iterator:
    """The same for one that starts to iterate over them, which could run the user's code or copy a dict's keys."""
    is_repeatable = all(isinstance(x, Iterator) or is_number(x) or python_type(x) in _INDEXABLE for x in arguments)
    return made_by(function, *arguments) if is_repeatable else function(*arguments)


@rules.declare(method=(Iterator, "__iter__"))
def _use_up(iterator: Iterator) -> Sequence | Pushing:
    if iterator.peek("used") is not False:
        refuse("an iterator or generator is used a second time", "keep its items in a list")
    iterator.store("used", True)
    source, taken = iterator.source, iterator.load("taken")
    return source if isinstance(source, Pushing) or same(taken, 0) else after(source, scalar(taken))


def after(source: Sequence, skipped: Value) -> Sequence:
    return Sequence(
        lambda: number(ew.maximum(ew.subtract(scalar(source.length()), skipped), 0), int),
        lambda index: source.item(number(ew.add(skipped, scalar(index)), int)),
        source.unlike and literal(skipped) is not None,
        source.may_grow,
    )


def iterator(source: Sequence | Pushing) -> Iterator:
    return Iterator({"used": False, "taken": 0}, find_source=lambda: source)


def source_of(x: Any) -> Sequence | Pushing:
    if isinstance(x, Choice):
        return _source_among(x)
    if isinstance(x, frozenset):
        current_inputs().assume(tuple, x)  # the order of strings differs from process to process
    found = x if isinstance(x, Sequence | Pushing) else call_special(x, "__iter__", "{!r} object is not iterable")
    if has_user_class(found) and hasattr(python_type(found), "__next__"):
        found = call(rules.method_of(abc.Iterator, "__iter__"), found)
    return found if isinstance(found, Sequence | Pushing) else source_of(found)


def _source_among(x: Choice) -> Sequence | Pushing:
    """Looking into a list, a tuple, a range or an array changes nothing, so each use can branch and do it again."""
    if len(others := [case for case in x.alternatives.values() if case is not None]) == 1:
        dispatch(x, lambda case: source_of(case) if case is None else None)
        return source_of(others[0])
    if not all(python_type(case) in _INDEXABLE for case in others):
        return Pushing(lambda consume: push(x, consume))
    grows: list[bool] = []
    dispatch(x, lambda case: grows.append(sequence_of(case).may_grow))
    return Sequence(
        lambda: dispatch(x, lambda case: sequence_of(case).length()),
        lambda index: dispatch(x, lambda case: sequence_of(case).item(index)),
        may_grow=any(grows),
    )


def push(iterable: Any, consume: Callable[[Any], Any]) -> Any:
    """Hands over each item of anything iterable, as a `Pushing` does."""

    def on(iterable: Any) -> Any:
        if isinstance(source := source_of(iterable), Pushing):
            return source.run(consume)
        stopped = Container({"stopped": False})
        for_(source, lambda item: stopped.store("stopped", consume(item)), lambda: stopped.load("stopped"))
        return stopped.load("stopped")

    return dispatch(iterable, on)


def sequence_of(x: Any) -> Sequence:
    if not isinstance(found := source_of(x), Sequence):
        refuse("a generator is not supported here", "use a list comprehension")
    return found


def for_(iterable: Any, body: Callable[[Any], Any], stopped: Thunk = lambda: False) -> None:
    site = current_site()

    def over(iterable: Any) -> None:
        source = source_of(iterable)
        if isinstance(source, Pushing):
            source.run(lambda item: (body(item), stopped())[1])
            return
        if source.run_loop is not None:
            source.run_loop(source, body, stopped)
            return
        length = source.length()
        decisions = current_decisions()
        if site in decisions.rolled and site not in decisions.unrolled and _has_like_items(source):
            source = _by_run_time_index(source)
        if source.unlike or (isinstance(length, int) and (length <= 1 or site in decisions.unrolled)):
            _unroll(source, body, stopped, site)
            return

        def step(index: Value) -> Value:
            body(source.item(number(index, int)))
            more = ew.less(ew.add(index, 1), scalar(source.length())) if source.may_grow else TRUE
            return ew.bitwise_and(more, ew.invert(condition(stopped())))

        if source.may_grow:
            staged_loop(FOREVER, ew.greater(scalar(length), 0), step)
        elif not isinstance(length, int):
            staged_loop(scalar(length), TRUE, step)
        elif not try_staged_loop(length, step, site):
            _unroll(source, body, stopped, site)

    dispatch(iterable, over)


def _unroll(source: Sequence, body: Callable[[Any], Any], stopped: Thunk, site: DecisionKey) -> None:
    ops = current().block.ops
    # Asked before the body has had a chance to change the sequence.
    count = source.length() if site not in current_decisions().unrolled and _has_like_items(source) else 1
    start = len(ops)
    for index in range(MOST_STATIC_ITEMS):
        runs = ew.bitwise_and(_has_item(source, index), ew.invert(condition(stopped())))
        if runs is FALSE:
            return
        if index == 1 < count and is_too_large_to_repeat(ops[start:], count):
            if current_decisions().take_shortcut():
                decide(current_decisions().rolled, site)
        branch(runs, lambda index=index: _run_body(body, source.item(index), site), lambda: None)  # type: ignore[misc]
    refuse(
        f"this loop would be unrolled more than {MOST_STATIC_ITEMS} times",
        "loop over an array, or a list of like items",
    )


def _run_body(body: Any, item: Any, site: DecisionKey) -> None:
    """Like iterations of the user's loop share their code as like calls do."""
    if MARK not in body.__globals__ or call_stack()[-1].is_library or body.__code__.co_freevars != ("v",):
        body(item)
        return
    given = body.__closure__[0].cell_contents, item
    current_sharing().stage(
        body.__code__, "iteration", site, given, lambda x: body(x[1]) and None, is_inside_caller=True
    )


def _has_like_items(source: Sequence) -> bool:
    """Floats or run-time records, which seldom matter at compile time, perhaps with other numbers beside them."""

    def kind(x: Any) -> Any:
        if isinstance(x, tuple):
            return type(x), *map(kind, x)
        return x.heap_class if isinstance(x, Reference) else python_type(x) if is_number(x) else None

    def leaves(x: Any) -> list[Any]:
        return [leaf for part in x[1:] for leaf in leaves(part)] if isinstance(x, tuple) else [x]

    if not source.unlike or not isinstance(length := source.length(), int) or not 1 < length <= LONGEST_UNROLLED:
        return False
    found = leaves(first := kind(source.item(0)))
    if None in found or not any(isinstance(each, HeapClass) or issubclass(each, float | np.floating) for each in found):
        return False
    return all(kind(source.item(index)) == first for index in range(1, length))


def _by_run_time_index(source: Sequence) -> Sequence:
    count = source.length()
    return Sequence(
        lambda: count, lambda index: merged(Choice(scalar(index), {n: source.item(n) for n in range(count)}))
    )


def _has_item(source: Sequence, index: int) -> Value:
    if isinstance(known := source.length(), int):
        return TRUE if index < known else FALSE
    length = scalar(known)
    # The length of a `zip` is a minimum, which one known length is enough to bound.
    pending = [length]
    for value in pending:
        if literal(value) is not None and literal(value) <= index:
            return FALSE
        pending += op.operands if (op := value.made_by(ew.minimum)) else []
    return ew.less(index, length)


def while_(test: Thunk, body: Thunk) -> None:
    def step(index: Value) -> Value:
        body()
        return condition(test())

    if (first := condition(test())) is not FALSE:
        staged_loop(UNREACHED_LIMIT if call_stack()[-1].is_library else FOREVER, first, step)


def items(x: Any, what: str = "unpacking this") -> list[Any]:
    """All the items of something whose length is known at compile time."""
    source = source_of(x) if not isinstance(x, tuple) or type(x) is not tuple else None
    if source is None:
        return list(x)
    if isinstance(source, Pushing):
        collected = List.of(())
        source.run(lambda item: collected.store(ITEMS, (*collected.items, item)))
        return list(collected.items)
    if not isinstance(length := source.length(), int):
        try_to_make_static(length)
        refuse(f"{what} needs the length of {describe(x)} at compile time", "keep the items in a list or an array")
    if length > LONGEST_UNROLLED and not source.unlike:
        refuse(
            f"{what} would make more than {LONGEST_UNROLLED} separate values", "keep the items in a list or an array"
        )
    return [source.item(index) for index in range(length)]
