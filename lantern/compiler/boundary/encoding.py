"""The objects and layouts in a plan, as JSON and back. Reading calls constructors of plain values, and nothing else."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from lantern import trees
from lantern._runtime import Kind, Layout
from lantern.compiler.boundary import libraries, literals
from lantern.compiler.boundary.actions import Mailbox
from lantern.compiler.boundary.literals import Data, NotStorable
from lantern.compiler.boundary.symbols import Symbols

_FLAGS = ("written", "is_filled", "is_mirrored", "is_unique")


class Encoder:
    def __init__(self, symbols: Symbols, introduce: Callable[[type], None] | None) -> None:
        """`introduce` makes a symbol of a class that is none yet."""
        self._symbols, self._introduce = symbols, introduce
        self._mailboxes: dict[int, int] = {}

    def encode(self, x: Any) -> Data:
        if (literal := literals.write(x, self.encode)) is not NotImplemented:
            return literal
        if type(x) is Mailbox:
            return ["mailbox", self._mailboxes.setdefault(id(x), len(self._mailboxes))]
        if (reference := self._symbols.refer_to(x)) is not None:
            return reference
        if type(x) is partial:
            return ["partial", *map(self.encode, (x.func, x.args, tuple(x.keywords.items())))]
        if isinstance(x, BaseException) and x.__reduce__() == (type(x), x.args):
            return ["error", self.encode(type(x)), self.encode(x.args)]
        if isinstance(x, type) and self._introduce:
            self._introduce(x)
            return self.encode(x)
        if dataclasses.is_dataclass(x) and type(x).__module__.startswith("lantern.compiler.") and _is_frozen(type(x)):
            return ["record", self.encode(type(x)), self.encode(tuple(vars(x).items()))]
        raise NotStorable(f"a {type(x).__name__} that has no name")

    def layout(self, layout: Layout, with_object: bool = True, written: set[int] | None = None) -> Data:
        """What is shared is `written` out only once."""
        written = set() if written is None else written
        if layout.kind == Kind.SHARED:
            if layout.index in written:
                return layout.index
            written.add(layout.index)
        children = [self.layout(child, True, written) for child in layout.children]
        return layout_record(layout, self.encode(layout.object) if with_object else None, children)


def layout_record(layout: Layout, target: Data, children: list[Data]) -> Data:
    """As the cache and exported programs store it, given what stands for its object and its children."""
    flags = [name for name in ("contiguous", "writeable", *_FLAGS) if getattr(layout, name)]
    return [int(layout.kind), target, layout.at, layout.index, children, layout.sizes, flags, layout.placement]


def _is_frozen(cls: Any) -> bool:
    return cls.__dataclass_params__.frozen


class Decoder:
    def __init__(self, symbols: list[Any]) -> None:
        mailboxes: dict[int, Mailbox] = {}
        self._readers: dict[str, Callable[..., Any]] = literals.READERS | {
            "symbol": symbols.__getitem__,
            "name": lambda module, path, version: libraries.look_up(module, path),
            "mailbox": lambda number: mailboxes.setdefault(number, Mailbox()),
            "partial": lambda function, arguments, keywords: partial(function, *arguments, **dict(keywords)),
            "error": _error,
            "record": lambda cls, fields: trees.new_record(cls, dict(fields)),
        }

    def decode(self, data: Data) -> Any:
        return self._readers[data[0]](*map(self.decode, data[1:])) if type(data) is list else data

    def layout(self, data: Data, found: Any = None, shared: dict[int, Layout] | None = None) -> Layout:
        """`found` is its object, if it was written without."""
        shared = {} if shared is None else shared
        if type(data) is int:
            return shared[data]
        number, target, at, index, children, sizes, flags, placement = data
        kind, target = Kind(number), found if target is None else self.decode(target)
        code = np.dtype(target).kind if kind in (Kind.NUMBER, Kind.ARRAY) else " "
        children = [self.layout(child, None, shared) for child in children]
        layout = Layout(kind, target, at, index, children, sizes, code, "contiguous" in flags, "writeable" in flags)
        layout.placement = placement
        for name in _FLAGS:
            if name in flags:
                setattr(layout, name, True)
        if kind == Kind.SHARED:
            shared[index] = layout
        return layout


def _error(cls: type[BaseException], arguments: tuple[Any, ...]) -> BaseException:
    """The class's `__init__` runs later, on the copy that is raised."""
    return cls.__new__(cls, *arguments)


def find_class(module: str, path: str) -> Any:
    """It imports nothing. Raises KeyError."""
    return reduce(lambda owner, name: vars(owner)[name], path.split("."), sys.modules[module])
