"""Replaces what a file cannot hold in a layout: objects from outside, and the calls that make records and modules."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from lantern import patterns, trees
from lantern._runtime import Kind, Layout
from lantern.errors import CompileError
from lantern.exporting.specs import HostPlan, NodeSpec, amended, container
from lantern.exporting.texts import Texts, made_object, makes_text
from lantern.nn.module import Module
from lantern.nn.randomness import RandomStream
from lantern.storage.modules import state_of
from lantern.storage.objects import contents_of, kind_of


class Outputs:
    def __init__(self, plan: HostPlan, saved: dict[int, int], in_modules: dict[int, tuple[int, str]]) -> None:
        self.plan, self.saved, self.in_modules, self.texts = plan, saved, in_modules, Texts(plan, self.in_file)

    def in_file(self, layout: Layout) -> Layout:
        match layout.kind:
            case Kind.CONSTANT | Kind.EQUAL:
                return self._outside(layout.object)
            case Kind.KNOWN:
                return self._outside(self.plan.objects[layout.index])
            case Kind.CALL:
                return self._made(layout)
            case Kind.DICT:
                self.plan.keys(layout.object)
            case Kind.REFERENCE:
                self._add_class(layout.index)
        return amended(layout, map(self.in_file, layout.children)) if layout.children else layout

    def refused(self, what: str, reason: str) -> CompileError:
        problem = f"an exported program cannot hold this {what}: {reason}"
        return CompileError(problem, "use only what `lantern.save` can write", self.plan.calls)

    def _add_class(self, index: int) -> None:
        if index in self.plan.classes:
            return
        heap_class = self.plan.heap_classes[index]
        if issubclass(cls := heap_class.type, Module):
            raise self.refused(cls.__name__, "it is a module in a list or record that lives at run time")
        self.plan.classes[index] = Layout(Kind.ANY)  # its fields may refer to it
        fields = [amended(self.in_file(field), written=field.written) for field in heap_class.fields]
        spec = NodeSpec("list") if cls is list else NodeSpec("record", heap_class.names, cls.__name__)
        self.plan.classes[index] = Layout(Kind.SEQUENCE, spec, children=fields)

    def _outside(self, x: Any, around: tuple[int, ...] = ()) -> Layout:
        """An object of the examples or the globals, which may hold parts of the arguments."""
        kind = kind_of(x)
        if id(x) in self.saved:
            return Layout(Kind.KNOWN, index=self.saved[id(x)])
        if kind not in ("list", "tuple", "dict", "record", "module") or id(x) in around:
            return self.plan.constant(x)
        contents = state_of(x) if kind == "module" else contents_of(x)
        children = [self._part(x, key) or self._outside(part, (*around, id(x))) for key, part in contents.items()]
        if kind in ("list", "tuple"):
            return Layout(Kind.SEQUENCE, type(x), children=children)
        return container(kind, dict(zip(self.plan.keys(contents), children, strict=True)), type(x))

    def place_in_module(self, owner: Any, key: Any) -> tuple[int, str] | None:
        """The register of the module that holds a container, and the name in its state of what is under a key."""
        if id(owner) not in self.in_modules:
            return None
        register, path = self.in_modules[id(owner)]
        name = ".".join(filter(None, [path, str(key)]))
        return (register, name) if name in self.plan.registers[register].object.keys else None

    def _part(self, owner: Any, key: Any) -> Layout | None:
        """Looked up when the call ends, since the program may have replaced it."""
        place = self.place_in_module(owner, key)
        return None if place is None else Layout(Kind.KNOWN, NodeSpec(keys=[place[1]]), index=place[0])

    def _made(self, layout: Layout) -> Layout:
        if makes_text(layout):
            return self.texts.strictly(self.texts.made, layout.object, layout.children)
        if (made := made_object(layout)) is None:
            raise self.refused(_kind_made_by(layout.object), "only Python can make one")
        cls, attributes = made
        if issubclass(cls, Module):
            return container("module", dict(self._state(layout, "")), cls)
        if trees.pattern_names(cls):
            attributes = {name: x for name, x in attributes.items() if name not in (*patterns.NOTES, "maxprint")}
        return container("record", {name: self.in_file(each) for name, each in attributes.items()}, cls)

    def _state(self, layout: Layout, prefix: str) -> Iterator[tuple[str, Layout]]:
        """Of a module that the program has made, such as a gradient."""
        children, made = layout.children, made_object(layout)
        parts: dict[Any, Layout] = {}
        if layout.kind == Kind.SHARED:
            yield from self._state(children[0], prefix)
        elif layout.kind == Kind.KNOWN:
            for part in trees.parts_in(owner := self.plan.objects[layout.index], trees.WITH_PATTERNS):
                if kind_of(part.value) in ("array", "generator", "stream"):
                    yield (
                        (prefix + part.name).removesuffix("."),
                        self._part(owner, part.name) or self._outside(part.value),
                    )
        elif made and made[0] is RandomStream:
            if made[1]["state"].kind == Kind.ARRAY:
                yield prefix[:-1], container("stream", {"state": made[1]["state"]})
        elif layout.kind in (Kind.ARRAY, Kind.CHOICE, Kind.REFERENCE, Kind.GRADIENT):
            if not all(each.kind in (Kind.ARRAY, Kind.NUMBER, Kind.CONSTANT) for each in children or [layout]):
                raise self.refused("module", "what it holds is decided at run time")
            yield prefix[:-1], self.in_file(layout)
        elif layout.kind == Kind.DICT:
            parts = dict(zip(layout.object, children, strict=True))
        elif layout.kind == Kind.SEQUENCE:
            parts = dict(enumerate(children))
        for key, part_layout in (made[1] if made and made[0] is not RandomStream else parts).items():
            yield from self._state(part_layout, f"{prefix}{key}.")


def _kind_made_by(function: Any) -> str:
    cls = function.args[0] if isinstance(function, partial) else function
    return cls.__name__ if isinstance(cls, type) and not issubclass(cls, BaseException) else "exception"
