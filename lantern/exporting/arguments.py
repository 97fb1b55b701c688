"""Turns the steps that fetch a program's inputs from Python into a description of the file that holds them.

What a step fetches is either a part of an argument that `lantern.save` writes, or is baked into the program.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from lantern import ties, trees
from lantern._runtime import MISSING, Fetch, Kind, Layout
from lantern.compiler.boundary import paths
from lantern.compiler.stage.inputs import DEEPEST_NESTING
from lantern.errors import CompileError
from lantern.exporting.outputs import Outputs
from lantern.exporting.specs import CONTAINERS, HostPlan, NodeSpec, amended, container, descendants, spec_of
from lantern.nn.states import computed_names
from lantern.storage.describing import Description
from lantern.storage.modules import state_of
from lantern.storage.objects import contents_of, is_optimizer, kind_of

_LOADS_WORDS = (Kind.NUMBER, Kind.ARRAY, Kind.REFERENCE)
_HAVE_IDENTITY = ("list", "dict", "record", "module", "generator", "stream")
_LEAVES_ARGUMENTS = ("__globals__", "__closure__")
_DEFAULT = Layout(Kind.CONSTANT, NodeSpec(text="its default; leave it out, or export with an example of it"))
_POSITIONAL = 1  # the step that fetches the tuple of the arguments


class Parameter(NamedTuple):
    positions: range
    is_variadic: bool


class Arguments:
    def __init__(self, plan: HostPlan, parameters: dict[str, Parameter], defaulted: list[str]) -> None:
        self.plan, self._names = plan, [name for name, each in parameters.items() if not each.is_variadic]
        self.saved: dict[int, int] = {}  # the host's register for each object with an identity
        self.in_modules: dict[int, tuple[int, str]] = {}  # for what a module holds: its register, and the path
        self.stored_in: set[int] = set()  # registers
        self.outputs = Outputs(plan, self.saved, self.in_modules)
        self._modules: list[Any] = []
        self._loaded: set[int] = set()  # steps
        self._index_steps()
        given = {name: self._parameter(each) for name, each in parameters.items()}
        self.layout = container("dict", given | dict.fromkeys(defaulted, _DEFAULT))
        self._require_one_role()
        self._written = [plan.objects[number] for number in self._loaded if plan.steps[number].layout.written]
        self._require_views_unchanged()
        self.baked = [
            self._bake(number)
            for number, step in enumerate(plan.steps)
            if step.layout.kind in _LOADS_WORDS and number not in self._loaded
        ]

    def _index_steps(self) -> None:
        self._parts: dict[int, dict[Any, int]] = defaultdict(dict)
        self._is_in_arguments: list[bool] = []
        self._first: dict[int, int] = {}  # the step that brought in each object with an identity
        for number, step in enumerate(self.plan.steps):
            layout, is_inside = step.layout, step.fetch == Fetch.GIVEN
            if step.fetch not in (Fetch.GIVEN, Fetch.CONSTANT):
                self._parts[step.source][step.key.__name__ if step.fetch == Fetch.CALL else step.key] = number
                leaves = step.fetch == Fetch.ATTRIBUTE and step.key in _LEAVES_ARGUMENTS
                is_inside = self._is_in_arguments[step.source] and not leaves
            self._is_in_arguments.append(is_inside)
            if is_inside and (layout.is_unique or layout.kind in (Kind.SEQUENCE, Kind.DICT, Kind.INSTANCE)):
                self._first.setdefault(id(self.plan.objects[number]), number)

    def _parameter(self, parameter: Parameter) -> Layout:
        steps = [self._parts[_POSITIONAL][position] for position in parameter.positions]
        layouts = [self._layout(self.plan.objects[step], step, 0) for step in steps]
        return Layout(Kind.SEQUENCE, tuple, children=layouts) if parameter.is_variadic else layouts[0]

    def _layout(self, x: Any, step: int | None, depth: int, in_module: bool = False) -> Layout:
        """`step` fetches `x` at this place, unless the program never looks there."""
        kind = kind_of(x)
        if step is not None and self.plan.steps[step].layout.kind in _LOADS_WORDS and not in_module:
            return self._load(step)
        if x is MISSING:
            return self.plan.constant(x)
        if kind is None or depth > 2 * DEEPEST_NESTING:
            return Layout(Kind.ANY)
        if in_module or (kind in _HAVE_IDENTITY and not isinstance(x, tuple)):
            if id(x) in self.saved:
                return Layout(Kind.KNOWN, NodeSpec(unread=step is None and not in_module), index=self.saved[id(x)])
            self.saved[id(x)] = register = len(self.plan.registers)
            self.plan.registers.append(Layout(Kind.ANY))  # what it holds takes the next registers
            made = amended(self._contents(x, self._first.get(id(x)), depth), saved_in=register)
            if in_module and kind != "array":  # the example's random state stands in for one that a file lacks
                made = amended(made, constant=self.plan.constant(x).object.constant)
            self.plan.registers[register] = made
            return made
        return self._contents(x, step, depth)

    def _contents(self, x: Any, step: int | None, depth: int) -> Layout:
        kind, parts = kind_of(x), self._parts[step] if step is not None else {}
        layout = None if step is None else self.plan.steps[step].layout
        if kind == "array":
            return self._array(parts.get("from_dlpack", step))
        if isinstance(x, list | tuple):
            items = [self._layout(item, parts.get(n), depth + 1) for n, item in enumerate(x)]
            made = Layout(Kind.SEQUENCE, type(x), children=items)
        elif kind in ("dict", "record"):
            made = self._keyed(x, parts, depth)
        elif kind == "module":
            return self._module(x)
        elif kind == "generator":
            bits = self._parts[parts["bit_generator"]] if parts else {}
            arrays = {name: self._array(bits.get(f"{name}_in")) for name in ("words", "spare")}
            return container(kind, arrays, unread=not bits)
        elif kind == "stream":
            state = self._array(self._first.get(id(x.state)))
            return container(kind, {"state": state}, unread=_is_unread(state))
        else:
            made = self.plan.constant(x)
        # What it holds may be read along another path.
        unread = layout is None and all(map(_is_unread, made.children))
        return amended(made, written=layout is not None and layout.written, unread=unread)

    def _array(self, step: int | None) -> Layout:
        is_loaded = step is not None and self.plan.steps[step].layout.kind == Kind.ARRAY
        return self._load(step) if step is not None and is_loaded else Layout(Kind.ANY)

    def _keyed(self, x: Any, parts: dict[Any, int], depth: int) -> Layout:
        is_exact = type(x) is dict
        if not is_exact and "__dict__" in parts:
            own = parts["__dict__"]
            is_exact = self.plan.steps[own].layout.kind == Kind.DICT
            parts = {name: step for name, step in parts.items() if step != own} | self._parts[own]
        contents = contents_of(x) | {key: MISSING for key, step in parts.items() if self.plan.objects[step] is MISSING}
        children = {
            key: amended(self.plan.constant(part, is_code=True), unread=key not in parts)
            if key == "schedule" and is_optimizer(type(x)) and part is not None
            else self._layout(part, parts.get(key), depth + 1)
            for key, part in contents.items()
        }
        self.plan.keys(contents)
        return container("dict" if type(x) is dict else "record", children, type(x), exact=is_exact)

    def _module(self, module: Any) -> Layout:
        if problem := trees.hidden_arrays(module):
            raise self.outputs.refused(type(module).__name__, problem)
        for part in trees.parts_in(module, trees.WITH_PATTERNS):
            self.in_modules.setdefault(id(part.value), (self.saved[id(module)], part.name))
        self._modules.append(module)
        state = state_of(module)
        if computed := computed_names(module, state):
            reason = f"its `state_dict` gives {computed[0]!r} as a new array, so a file could not set it"
            raise self.outputs.refused(type(module).__name__, reason)
        children = {name: self._layout(part, None, 0, in_module=True) for name, part in state.items()}
        made = container("module", children, type(module), exact=True, unread=all(map(_is_unread, children.values())))
        made.written = any(each.written for each in descendants(made))
        return made

    def _load(self, number: int) -> Layout:
        self._loaded.add(number)
        step = self.plan.steps[number]
        return amended(self.outputs.in_file(step.layout), differentiated=step.differentiated)

    def name_of(self, number: int, *further: Hashable) -> str:
        """As the user's code reaches what a step fetches, or a part of that."""
        return paths.name_of((*self.plan.steps[number].path, *further), self._names)

    def refuse_change(self, name: str) -> CompileError:
        problem = f"this may change {name}, which an exported program holds as a constant"
        remedy = "pass it as an argument; a module's settings cannot change, and its tied arrays only in place"
        return CompileError(problem, remedy, self.plan.calls)

    def _refuse_two_roles(self, number: int) -> CompileError:
        problem = f"{self.name_of(number)} would be both a constant of the exported program and one of its arguments"
        remedy = "reach it only through the arguments, in lists of up to 32 if a module holds it, or pass a copy"
        return CompileError(problem, remedy, self.plan.calls)

    def _require_one_role(self) -> None:
        """Staging takes an object that it meets twice to be one, which it is only in the example."""
        for number, step in enumerate(self.plan.steps):
            x, layout = self.plan.objects[number], step.layout
            is_data = id(x) in self.saved or (id(x) in self.in_modules and kind_of(x) == "module")
            if layout.kind == Kind.KNOWN and is_data:
                for each in number, layout.index:
                    if not self._is_in_arguments[each]:
                        raise self._refuse_two_roles(each)

    def _require_views_unchanged(self) -> None:
        """A file holds a view apart from its source, so a change to one would not reach the other."""
        written = set(map(id, self._written))
        for view, source, _ in ties.ties_among(trees.parts_in(tuple(self._modules))).values():
            if written & {id(view.value), id(source.value)}:
                names = (self.in_modules[id(part.value)][1] for part in (view, source))
                reason = "{!r} is a view of {!r}, and the program changes them; take the view in `forward`".format(
                    *names
                )
                raise self.outputs.refused(type(self._modules[view.path[0]]).__name__, reason)

    def _bake(self, number: int) -> Layout:
        x, layout = self.plan.objects[number], self._load(number)
        if self._may_change(layout):
            raise self.refuse_change(self.name_of(number))
        baked = amended(layout, constant=self.plan.constant(x).object.constant)
        arrays = (
            [] if layout.kind == Kind.NUMBER else [each for each in Description(x).values if type(each) is np.ndarray]
        )
        is_in_module = self._is_in_arguments[number] and any(id(each) in self.saved for each in arrays)
        if is_in_module or any(np.may_share_memory(a, b) for a in arrays for b in self._written):
            raise self._refuse_two_roles(number)
        return baked

    def has_one_name(self, register: int, name: str) -> bool:
        """Whether nothing else in the arguments is this array of a module."""
        module = self.plan.registers[register]
        own = spec_of(module.children[module.object.keys.index(name)]).saved_in
        return own is not None and not any(x.kind == Kind.KNOWN and x.index == own for x in descendants(self.layout))

    def changed(self) -> list[str]:
        parameters = zip(self.layout.object.keys, self.layout.children, strict=True)
        return [name for name, layout in parameters if self._may_change(layout)]

    def _may_change(self, root: Layout) -> bool:
        pending, seen = [root], set()
        for layout in pending:
            for each in descendants(layout):
                # A container that staging took apart is also marked if only its identity matters.
                if spec_of(each).saved_in in self.stored_in or (each.written and each.kind not in CONTAINERS):
                    return True
                if each.kind in (Kind.KNOWN, Kind.REFERENCE) and (each.kind, each.index) not in seen:
                    seen.add((each.kind, each.index))
                    if each.kind == Kind.KNOWN:
                        pending.append(self.plan.registers[each.index])
                    elif any(field.written for field in self.plan.classes[each.index].children):
                        return True
                    else:
                        pending += self.plan.classes[each.index].children
        return False


def _is_unread(layout: Layout) -> bool:
    return layout.kind == Kind.ANY or spec_of(layout).unread
