"""Writes a plan as JSON, and links that to the objects of another process.

A stored plan starts with a *script*: the steps and assumptions in the order in which staging made them, each with a
description of what it found. Linking plays the script on the new call, and gives up at the first description that
differs. What comes out is a plan like the one that staging would have made, which guards the new objects by identity.
"""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Callable
from types import FunctionType
from typing import Any

from lantern import arrays
from lantern._runtime import Fetch, HeapClass, Kind, Layout
from lantern.compiler.boundary.actions import itself
from lantern.compiler.boundary.encoding import Decoder, Encoder, find_class
from lantern.compiler.boundary.literals import Data, NotStorable
from lantern.compiler.boundary.messages import Handler
from lantern.compiler.boundary.plans import Assumption, Plan, Recall, Step, ask, fetch_part
from lantern.compiler.boundary.positions import PositionReader, PositionWriter
from lantern.compiler.boundary.symbols import Symbols

_ROOTS = (Fetch.GIVEN, Fetch.CONSTANT)
# The objects of these guards are not stored. Linking takes them from what the step finds.
_TARGET_OF: dict[Kind, Callable[[Any], Any]] = {
    **dict.fromkeys((Kind.CONSTANT, Kind.EQUAL), itself),
    **dict.fromkeys((Kind.INSTANCE, Kind.SEQUENCE), type),
    Kind.DICT: lambda found: tuple(dict.keys(found)),
}


class DoesNotFit(Exception):
    pass


def _describe_step(symbols: Symbols, step: Step) -> Data:
    """By its guard where that will do, since another thread may have changed the object during the compile."""
    kind, target, found = step.layout.kind, step.layout.object, step.example
    if kind == Kind.CONSTANT:
        # Staging only classifies a member of a class unless it brings it in, and fetches each of a module's variables.
        return symbols.describe(target, step.fetch == Fetch.CLASS_ATTRIBUTE or type(target) is dict)
    if kind == Kind.INSTANCE and target is FunctionType:  # which parameters have defaults is not in its code
        return ["defaults", symbols.describe((len(found.__defaults__ or ()), tuple(found.__kwdefaults__ or ())))]
    if kind in _TARGET_OF:
        return symbols.describe(target)
    if kind == Kind.REFERENCE:
        return symbols.describe(type(found))
    return symbols.describe(arrays.is_on_gpu(found)) if kind == Kind.ARRAY else None


def _describe_answer(symbols: Symbols, answer: Any) -> Data:
    """Staging brings in whatever it gets that is neither a constant nor callable."""
    return symbols.describe(answer, not callable(answer))


class Writer:
    """Raises `NotStorable`."""

    def __init__(self, plan: Plan, callee: Any) -> None:
        if plan.obstacle:
            raise NotStorable(plan.obstacle)
        self.symbols, self._steps = Symbols(), plan.steps
        self._encoder = encoder = Encoder(self.symbols, self._introduce)
        self.script: list[Data] = [["callee", self.symbols.describe(callee)]]
        assumptions = defaultdict(list)
        for assumption in plan.assumptions:
            assumptions[assumption.steps_before].append(assumption)
        for number, step in enumerate(plan.steps, 1):
            self._step(step)
            for assumption in assumptions[number]:
                self._assumption(assumption)
        positions, numbers = PositionWriter(self.symbols.objects), dict[Any, int]()
        handlers = [
            [encoder.layout(x.layout), encoder.encode(x.receive), x.slot, x.trace_word]
            + [[numbers.setdefault(location, len(numbers)) for location in trace] for trace in x.traces]
            for x in plan.handlers
        ]
        self.data = {
            "script": self.script,
            "classes": [
                [encoder.encode(x.type), x.names, list(map(encoder.layout, x.fields)), x.row] for x in plan.classes
            ],
            "result": encoder.layout(plan.result),
            "handlers": handlers,
            "positions": list(map(positions.write, numbers)),
            "input_words": plan.input_words,
            "inputs_overlap": plan.inputs_overlap,
            "is_brief": plan.is_brief,
        }

    def _step(self, step: Step) -> None:
        encoder, start = self._encoder, () if step.fetch in _ROOTS else self._steps[step.source].path
        key, guard = encoder.encode(step.key), encoder.layout(step.layout, step.layout.kind not in _TARGET_OF)
        is_relative = step.path[: len(start)] == start
        path = encoder.encode(step.path[len(start) :] if is_relative else step.path)
        details = int(step.fetch), step.source, key, guard, step.differentiated, is_relative, path
        self.script.append(["step", *details, _describe_step(self.symbols, step)])

    def _assumption(self, assumption: Assumption) -> None:
        question = self._encoder.encode((assumption.function, assumption.arguments))
        self.script.append(["assumption", question, _describe_answer(self.symbols, assumption.answer)])

    def _introduce(self, cls: type) -> None:
        """For a class that no step finds, such as that of a node deep in a tree."""
        with contextlib.suppress(KeyError):
            if find_class(cls.__module__, cls.__qualname__) is cls:
                return self.script.append(["class", cls.__module__, cls.__qualname__, self.symbols.describe(cls)])
        raise NotStorable(f"the class {cls.__qualname__} cannot be found by its name")


class Linker:
    """Raises `DoesNotFit`, or whatever a fetch or a question raises on objects that it was not meant for."""

    def __init__(self, data: dict[str, Any], callee: Any, given: Any, recall: Recall | None) -> None:
        self._symbols, self._given, self._recall = Symbols(), given, recall
        self._steps: list[Step] = []
        self.decoder = decoder = Decoder(self._symbols.objects)
        for action, *details, expected in data["script"]:
            if action == "step":
                found = self._step(*details)
            elif action == "assumption":
                function, arguments = decoder.decode(*details)
                found = _describe_answer(self._symbols, ask(function, arguments, self._steps))
            else:
                found = self._symbols.describe(find_class(*details) if action == "class" else callee)
            if found != expected:
                raise DoesNotFit
        positions = list(map(PositionReader(self._symbols.objects).read, data["positions"]))
        handlers = [
            Handler(
                decoder.layout(layout),
                decoder.decode(receive),
                slot,
                tuple(tuple(positions[n] for n in trace) for trace in traces),
                word,
            )
            for layout, receive, slot, word, *traces in data["handlers"]
        ]
        classes = [
            HeapClass(decoder.decode(cls), names, list(map(decoder.layout, fields)), row)
            for cls, names, fields, row in data["classes"]
        ]
        result = decoder.layout(data["result"])
        self.plan = Plan(self._steps, [], classes, data["input_words"], result, data["inputs_overlap"])
        self.plan.handlers, self.plan.is_brief = handlers, data["is_brief"]

    def _step(
        self, how: int, source: int, key: Data, guard: Data, differentiated: bool, is_relative: bool, path: Data
    ) -> Data:
        fetch, kind, key, path = Fetch(how), Kind(guard[0]), self.decoder.decode(key), self.decoder.decode(path)
        if fetch in _ROOTS:
            found = self._given if fetch == Fetch.GIVEN else key
        else:
            owner = self._steps[source]
            found, path = fetch_part(fetch, owner.example, key), (*owner.path, *path) if is_relative else path
            found = self._recall(fetch, owner.example, key, found) if self._recall else found
        layout = self.decoder.layout(guard, _TARGET_OF[kind](found) if kind in _TARGET_OF else None)
        if not _may_pass(layout, found, self._steps):
            raise DoesNotFit
        self._steps.append(Step(fetch, source, key, layout, differentiated, found, path))
        return _describe_step(self._symbols, self._steps[-1])


def _may_pass(layout: Layout, found: Any, steps: list[Step]) -> bool:
    """The runtime is the judge. This spares the rest of the script, and keeps unexpected objects from it."""
    if layout.kind == Kind.KNOWN:
        return found is steps[layout.index].example
    if layout.kind == Kind.NUMBER:
        return type(found) is layout.object
    if layout.kind != Kind.ARRAY:
        return True
    sizes = layout.sizes[: len(layout.sizes) - layout.is_complex]
    if not arrays.is_array(found) or found.dtype != layout.object or found.ndim != len(sizes):
        return False
    return all(wanted in (size, min(wanted, -1)) for size, wanted in zip(found.shape, sizes, strict=True))
