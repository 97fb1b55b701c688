"""Stores a plan for csrc/host: its own layouts, each with a `NodeSpec` in place of its Python object."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from lantern._runtime import MISSING, Kind, Layout
from lantern.compiler.boundary.encoding import layout_record
from lantern.compiler.boundary.plans import Plan
from lantern.errors import CompileError, Location, Trace
from lantern.storage.describing import Description
from lantern.storage.files import packed
from lantern.storage.layout import VERSION, is_key
from lantern.storage.objects import kind_of, name_of_code

CONTAINERS = (Kind.SEQUENCE, Kind.DICT)
Handlers = list[dict[str, Any]]  # each has a layout, a slot and the fields of an `Action` of csrc/host/plan.h


class NodeSpec(NamedTuple):
    """csrc/host/plan.h explains the fields."""

    type: str = ""
    keys: Sequence[Any] = ()
    text: str = ""
    dtype: str = ""
    is_python: bool = False
    function: str = ""
    constant: int | None = None
    saved_in: int | None = None
    unread: bool = False
    exact: bool = False
    differentiated: bool = False

    def without_defaults(self) -> dict[str, Any]:
        return {name: x for name, x in self._asdict().items() if x or type(x) is int}


def spec_of(layout: Layout) -> NodeSpec:
    match layout.kind, layout.object:
        case _, NodeSpec() as spec:
            return spec
        case Kind.NUMBER | Kind.ARRAY, target:
            return NodeSpec(dtype=np.dtype(target).name, is_python=any(target is cls for cls in (bool, int, float)))
        case Kind.SEQUENCE, cls if hasattr(cls, "_fields"):
            return NodeSpec("record", cls._fields, cls.__name__)
        case Kind.SEQUENCE, cls:
            return NodeSpec("list" if cls is list else "tuple")
        case Kind.DICT, keys:
            return NodeSpec("dict", keys)
    return NodeSpec()


def amended(
    layout: Layout, children: Iterable[Layout] | None = None, written: bool | None = None, **changes: Any
) -> Layout:
    """A copy. The changes are to its `NodeSpec`."""
    children = layout.children if children is None else list(children)
    made = Layout(layout.kind, spec_of(layout)._replace(**changes), layout.at, layout.index, children, layout.sizes)
    made.written = layout.written if written is None else written
    return made


def container(type: str, parts: dict[Any, Layout], cls: type = dict, **more: Any) -> Layout:
    """One that a file holds by keys."""
    spec = NodeSpec(type, list(parts), cls.__name__ if type in ("record", "module") else "", **more)
    return Layout(Kind.DICT, spec, children=list(parts.values()))


def descendants(layout: Layout) -> Iterator[Layout]:
    yield layout
    for child in layout.children:
        yield from descendants(child)


class HostPlan:
    """Gathers the tables that layouts refer to."""

    def __init__(self, plan: Plan, where: Location) -> None:
        self._plan, self.steps, self.heap_classes = plan, plan.steps, plan.classes
        self.calls: Trace = (where,)  # what a refusal is about
        self.objects = [step.example for step in plan.steps]
        self.classes: dict[int, Layout] = {}  # those that cross into or out of the program, each as a container
        self.registers: list[Layout] = []
        self._constants: list[Any] = []
        self._positions: dict[object, int] = {}

    def constant(self, x: Any, is_code: bool = False) -> Layout:
        if x is MISSING:
            return Layout(Kind.CONSTANT, NodeSpec())
        identity = (type(x), repr(x)) if kind_of(x) in ("none", "bool", "int", "str") else id(x)
        if identity not in self._positions:
            stored = _Code(name_of_code(x), x) if is_code else x
            try:
                Description(stored)
            except (TypeError, ValueError) as error:
                problem = f"an exported program cannot hold this {type(x).__name__}: {error}"
                raise CompileError(problem, "use only what `lantern.save` can write", self.calls) from None
            self._positions[identity] = len(self._constants)
            self._constants.append(stored)
        return Layout(Kind.CONSTANT, NodeSpec(constant=self._positions[identity]))

    def value_of(self, constant: Layout) -> Any:
        return self._constants[constant.object.constant]

    def keys(self, keys: Iterable[Any]) -> list[Any]:
        for key in (keys := list(keys)):
            if not is_key(key):
                problem = f"an exported program cannot hold this {type(key).__name__}: it is the key of a dict"
                raise CompileError(problem, "use strings, numbers and tuples of them", self.calls)
        return keys

    def serialise(
        self, parameters: Layout, baked: list[Layout], changed: list[str], result: Layout, handlers: Handlers, text: str
    ) -> bytes:
        """A safetensors file of the constants, with the rest in its metadata. Equal layouts are written once."""
        layouts: dict[str, int] = {}

        def position(layout: Layout) -> int:
            if spec_of(layout).dtype.startswith("complex"):
                problem = "an exported program cannot take, give or print complex numbers"
                raise CompileError(problem, "pass their `.real` and `.imag`, and join those inside", self.calls)
            record = layout_record(layout, spec_of(layout).without_defaults(), list(map(position, layout.children)))
            return layouts.setdefault(json.dumps(record), len(layouts))

        plan = {
            "parameters": position(parameters),
            "baked": list(map(position, baked)),
            "changed": changed,
            "result": position(result),
            "classes": [
                {"contents": position(self.classes.get(index, Layout(Kind.ANY))), "row": each.row}
                for index, each in enumerate(self.heap_classes)
            ],
            "handlers": [handler | {"layout": position(handler["layout"])} for handler in handlers],
            "words": self._plan.input_words,
            "registers": len(self.registers),
            "inputs_overlap": self._plan.inputs_overlap,
            "usage": text,
        }
        constants = Description(self._constants)
        entries = {"plan": plan | {"layouts": list(map(json.loads, layouts))}, "nodes": constants.nodes}
        metadata = {f"lantern.{name}": _json(entry) for name, entry in entries.items()}
        tensors = {key: packed(array) for key, array in constants.tensors.items()}
        return safetensors.numpy.save(tensors, metadata | {"lantern.format": str(VERSION)})


class _Code:
    """Is saved as a function of this name, whatever `original` would be saved as."""

    def __init__(self, name: str, original: Any) -> None:
        self.__name__, self.__wrapped__ = name, original

    def __call__(self) -> None: ...


def _json(value: Any) -> str:
    """A lone surrogate, which UTF-8 cannot hold, becomes a question mark."""
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode(errors="replace").decode()
