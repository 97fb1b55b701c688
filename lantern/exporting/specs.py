"""The plan of an exported function. A spec is a `Layout` of csrc/host/plan.h, as a dict."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import safetensors.numpy

from lantern._runtime import MISSING, Kind, Layout
from lantern.compiler.boundary.plans import Plan
from lantern.errors import CompileError, Location
from lantern.storage.describing import Description
from lantern.storage.files import packed
from lantern.storage.layout import VERSION, is_key
from lantern.storage.objects import kind_of, name_of_code

Spec = dict[str, Any]


def container(type: str, children: Iterable[Spec], keys: Iterable[Any] = (), cls: Any = None, **more: Any) -> Spec:
    name = cls.__name__ if type in ("record", "module") else ""
    return {"kind": "container", "type": type, "children": list(children), "keys": list(keys), "text": name, **more}


def sequence(cls: type, children: Iterable[Spec]) -> Spec:
    if hasattr(cls, "_fields"):
        return container("record", children, cls._fields, cls)
    return container("list" if cls is list else "tuple", children)


def tensor(layout: Layout) -> Spec:
    dtype, is_number = np.dtype(layout.object), layout.kind == Kind.NUMBER
    spec = {"dtype": "BOOL" if dtype.kind == "b" else f"{dtype.kind.upper()}{8 * dtype.itemsize}", "at": layout.at}
    if is_number:
        return spec | {"kind": "number", "is_python": layout.object in (bool, int, float)}
    return spec | {"kind": "array", "sizes": layout.sizes, "written": layout.written}


def descendants(spec: Spec) -> Iterator[Spec]:
    yield spec
    for child in spec.get("children", ()):
        yield from descendants(child)


class HostPlan:
    """Gathers the tables that specs refer to."""

    def __init__(self, plan: Plan, where: Location) -> None:
        self._plan, self.steps, self.heap_classes = plan, plan.steps, plan.classes
        self.calls: Sequence[Location] = [where]  # what a refusal is about
        self.objects = [step.example for step in plan.steps]
        self.classes: dict[int, Spec] = {}  # those that cross into or out of the program
        self.registers: list[Spec] = []
        self._constants: list[Any] = []
        self._positions: dict[object, int] = {}

    def constant(self, x: Any, is_code: bool = False) -> Spec:
        if x is MISSING:
            return {"kind": "missing"}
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
        return {"kind": "constant", "constant": self._positions[identity]}

    def value_of(self, constant: Spec) -> Any:
        return self._constants[constant["constant"]]

    def keys(self, keys: Iterable[Any]) -> list[Any]:
        for key in (keys := list(keys)):
            if not is_key(key):
                problem = f"an exported program cannot hold this {type(key).__name__}: it is the key of a dict"
                raise CompileError(problem, "use strings, numbers and tuples of them", self.calls)
        return keys

    def serialise(
        self, parameters: Spec, baked: list[Spec], changed: list[str], result: Spec, sites: list[Spec], usage: str
    ) -> bytes:
        """A safetensors file of the constants, with the rest in its metadata. Equal specs are written once."""
        layouts: dict[str, int] = {}

        def position(spec: Spec) -> int:
            flat = spec | {"children": list(map(position, spec.get("children", ())))}
            brief = {name: x for name, x in flat.items() if x or name in ("constant", "saved_in")}
            return layouts.setdefault(json.dumps(brief), len(layouts))

        plan = {
            "parameters": position(parameters),
            "baked": list(map(position, baked)),
            "changed": changed,
            "result": position(result),
            "classes": [
                {"contents": position(self.classes.get(index, {"kind": "any"})), "row": each.row}
                for index, each in enumerate(self.heap_classes)
            ],
            "sites": [site | {"layout": position(site["layout"])} for site in sites],
            "words": self._plan.input_words,
            "registers": len(self.registers),
            "inputs_overlap": self._plan.inputs_overlap,
            "usage": usage,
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
