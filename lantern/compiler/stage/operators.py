"""What rewritten code calls, as `lt.*`."""

from __future__ import annotations

import builtins
import importlib
import importlib.util
from collections import deque
from dataclasses import dataclass
from typing import Any

from lantern.compiler.boundary.actions import concatenate, formatted
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.rewrite.definitions import Definition
from lantern.compiler.stage import construction, heap  # noqa: F401  (it adds the calling of classes)
from lantern.compiler.stage.branches import branch, dispatch, speculate
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.constants import static, try_to_make_static
from lantern.compiler.stage.containers import Dict, Summed
from lantern.compiler.stage.exceptions import finally_, raise_, try_, with_
from lantern.compiler.stage.functions import Closure
from lantern.compiler.stage.generators import generator, start_generator, yield_, yield_from
from lantern.compiler.stage.iteration import Pushing, Sequence, for_, items, sequence_of, source_of, while_
from lantern.compiler.stage.nesting import Thunk
from lantern.compiler.stage.objects import Attributes, get_attribute, set_attribute
from lantern.compiler.stage.outputs import natively, require_that, throw
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.protocols import (
    binary,
    compare,
    condition,
    delete_item,
    get_item,
    length,
    set_item,
    truth,
    unary,
    update,
)
from lantern.compiler.stage.representations import scalar
from lantern.compiler.stage.scopes import Scope
from lantern.compiler.stage.shaping import call_noting_novelty, set_shape
from lantern.compiler.stage.text import text
from lantern.compiler.stage.values import (
    UNBOUND,
    Choice,
    NDArray,
    Packed,
    describe,
    is_number,
    is_static,
    python_type,
    real_type,
)

__all__ = ["binary", "delete_item", "finally_", "for_", "generator", "get_item", "raise_", "set_item", "truth", "try_"]
__all__ += ["start_generator", "unary", "while_", "with_", "yield_", "yield_from", "call_noting_novelty", "set_shape"]

slice_ = slice


def if_(test: Any, then: Thunk, otherwise: Thunk = lambda: None) -> Any:
    return branch(condition(test), then, otherwise)


def and_(first: Any, second: Thunk) -> Any:
    return if_(first, second, lambda: _known_to_be(first, False))


def or_(first: Any, second: Thunk) -> Any:
    return if_(first, lambda: _known_to_be(first, True), second)


def _known_to_be(x: Any, value: bool) -> Any:
    if (
        isinstance(x, Choice)
        and value
        and (rest := {tag: case for tag, case in x.alternatives.items() if case is not None})
    ):
        return Choice(x.tag, rest) if len(rest) > 1 else rest.popitem()[1]
    return value if python_type(x) is bool else x


def compare_chain(left: Any, *links: tuple[str, Thunk]) -> Any:
    (symbol, operand), rest = links[0], links[1:]
    right = operand()
    result = compare(symbol, left, right)
    return and_(result, lambda: compare_chain(right, *rest)) if rest else result


def assign(scope: Scope, name: str, value: Any) -> Any:
    scope[name] = value
    return value


def forget(scope: Scope, *names: str) -> None:
    for name in names:
        scope[name] = UNBOUND


def accumulate(scope: Scope, name: str, symbol: str, term: Thunk) -> None:
    """`x += term` or `x = x + term`, and likewise with `-`. A parallel loop can allow these where it allows no read."""
    if isinstance(marker := scope.slot(name).peek(), Summed):
        value = term()
        if isinstance(value, NDArray):  # each task's sum needs room that is made beforehand
            try_to_make_static(get_attribute(value, "shape"))
        marker.partial.store(name, binary(symbol[0], marker.partial.load(name), value))
    else:
        scope[name] = (update if "=" in symbol else binary)(symbol[0], scope[name], term())


def delete_attribute(x: Any, name: str) -> None:
    get_attribute(x, name)
    set_attribute(x, name, UNBOUND)


def function(definition: Definition, scope: Scope, *defaults: tuple[str, Any]) -> Closure:
    return Closure(definition, scope, defaults)


def list_(*members: Any) -> Any:
    return heap.new_list(members)


def members(*found: Any) -> frozenset[Any] | tuple[Any, ...]:
    """For `in`. Not even a constant date is Python's own object here."""
    if all(isinstance(x, Packed) or type(x) is str for x in found) and not is_static(found):
        return found
    return natively(frozenset, static(found, "a member of a set"))


def dict_(*entries: Any) -> Any:
    """Each is a key with its value, or `Unpacked`."""
    made = heap.new_dict()
    for entry in entries:
        if isinstance(entry, Unpacked):
            call(get_attribute(made, "update"), entry.mapping)
        else:
            set_item(made, *entry)
    return made


@dataclass
class Unpacked:
    mapping: Any


def unpacked(x: Any) -> Unpacked:
    x = x.as_dict() if isinstance(x, Attributes) else x
    dispatch(x, _require_dict)
    return Unpacked(call(dict, x))  # a later entry may change it


def _require_dict(x: Any) -> None:
    if not issubclass(python_type(x), dict):
        refuse(f"`**` needs a dict, not {describe(x)}", "pass the entries one by one")


def keywords(x: Any) -> dict[Any, Any]:
    x = x.as_dict() if isinstance(x, Attributes) else x
    _require_dict(x)
    if not isinstance(x, Dict):
        refuse("`**` in a call needs keys that are known at compile time", "pass the entries one by one")
    return {key: x.load((key,)) for key in x.keys}


def unpack(x: Any, count: int, star: int | None) -> tuple[Any, ...]:
    if isinstance(x, Choice):
        return dispatch(x, lambda case: unpack(case, count, star))
    source = source_of(x)
    if isinstance(source, Pushing):
        source = source_of(_collected(source, count) if star is None else call(list, source))
    size, least = source.length(), count - (star is not None)  # type: ignore[union-attr]
    require_that(
        ew.greater_equal(scalar(size), least),
        ValueError,
        "not enough values to unpack (expected {}, got {})",
        least,
        size,
    )
    if star is None:
        require_that(ew.less_equal(scalar(size), count), ValueError, "too many values to unpack (expected {})", count)
        return tuple(source.item(index) for index in range(count))  # type: ignore[union-attr]
    if not isinstance(size, int):
        try_to_make_static(size)
        return _around_star(sequence_of(source), star, least - star)
    found = items(source)
    stop = len(found) - (least - star)
    return (*found[:star], list_(*found[star:stop]), *found[stop:])


def _collected(source: Pushing, count: int) -> Any:
    """The generator is stopped at the first item too many."""
    found = list_()

    def consume(item: Any) -> Any:
        call(get_attribute(so_far := getattr(found, "successor", None) or found, "append"), item)
        return compare(">", length(so_far), count)

    source.run(consume)
    return getattr(found, "successor", None) or found


def _around_star(source: Sequence, before: int, after: int) -> tuple[Any, ...]:
    """The length is known only at run time."""
    size = source.length()
    middle = Sequence(lambda: binary("-", size, before + after), lambda index: source.item(binary("+", index, before)))
    last = [source.item(binary("-", size, after - n)) for n in range(after)]
    return (*map(source.item, range(before)), call(list, middle), *last)


def builtin(name: str) -> Any:
    return getattr(builtins, name)


def join(*parts: Any) -> Any:
    return text(concatenate, *parts)


def format_(x: Any, conversion: int, specification: Any) -> Any:
    if is_number(x) and isinstance(specification, str):  # the text is made later, but a wrong format raises now
        natively(formatted, python_type(x)(1), conversion, specification)
    return text(formatted, x, conversion, specification)


def absolute_name(package: Any, relative: str) -> str:
    return natively(importlib.util.resolve_name, relative, package)


def import_(package: str | None, name: str, is_renamed: bool) -> Any:
    if package is None:
        return natively(importlib.import_module if is_renamed else __import__, name)
    return get_attribute(natively(__import__, package, None, None, (name,)), name)


def is_instance(x: Any, classes: Any) -> Any:
    return speculate(x, lambda case: natively(issubclass, real_type(case), static(classes, "a class")))


def is_sequence(x: Any, count: int, or_more: bool) -> Any:
    return dispatch(
        x,
        lambda case: (
            issubclass(python_type(case), list | tuple | range | deque)
            and compare(">=" if or_more else "==", length(case), count)
        ),
    )


def match_field(x: Any, cls: type, position: int) -> Any:
    if not hasattr(cls, "__match_args__") and cls in (bool, int, float, str, list, tuple, dict):
        return x
    names = getattr(cls, "__match_args__", ())
    if position >= len(names):
        throw(TypeError, "{}() accepts {} positional sub-patterns", cls.__name__, len(names))
    return get_attribute(x, names[position])


def matched(bound: Any) -> bool:
    return True
