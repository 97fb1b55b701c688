"""A cache that compiled code makes. It lives and dies within the call, so it can do all that CPython's does."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

from lantern.compiler.library.modules.functools.tables import key_of, remembered, without_derivatives
from lantern.compiler.library.python.hash_tables import clear
from lantern.compiler.stage import heap
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.functions import Partial
from lantern.compiler.stage.nesting import nesting
from lantern.compiler.stage.outputs import throw
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import Collection, Composite, python_type


@dataclass(eq=False)
class CachedFunction(Composite):
    function: Any
    table: Collection
    room: int | None
    is_typed: bool
    levels: int  # of differentiation, where it was made

    real_type = property(lambda self: functools._lru_cache_wrapper)


@declare(split="none")
def _wrap(room: int | None, is_typed: bool, function: Any) -> CachedFunction:
    return CachedFunction(function, heap.new_hash_table(dict), room, is_typed, nesting().levels)


declare(functools.cache, split="none")(lambda function, /: _wrap(None, False, function))


@declare(functools.lru_cache)
def _lru_cache(maxsize: Any = 128, typed: Any = False) -> Any:
    is_typed = bool(static(typed, "`typed`"))
    if maxsize is None or issubclass(python_type(maxsize), int):
        return Partial(_wrap, (static(maxsize, "`maxsize`"), is_typed), ())
    if not call(callable, maxsize):
        throw(TypeError, "Expected first argument to be an integer, a callable, or None")
    return _wrap(128, is_typed, maxsize)


@declare(method=(CachedFunction, "__call__"))
def _call(cached: CachedFunction, /, *arguments: Any, **keywords: Any) -> Any:
    if cached.room is not None and cached.room <= 0:
        return call(cached.function, *arguments, **keywords)
    if nesting().levels > cached.levels:
        problem = "a cache from outside a derivative is used inside it, where its results would be constants"
        refuse(problem, "define the cached function inside the one that is differentiated")
    key = key_of(arguments, keywords, cached.is_typed)
    named = tuple((name, without_derivatives(x)) for name, x in keywords.items())
    compute = Partial(cached.function, without_derivatives(arguments), named)
    return call(remembered, cached.table, cached.room, key, compute)


declare(method=(CachedFunction, "cache_clear"))(lambda cached: call(clear, cached.table))
declare(attribute=(CachedFunction, "__wrapped__"))(lambda cached: cached.function)
