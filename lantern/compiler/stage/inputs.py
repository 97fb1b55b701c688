"""Brings arguments, globals and captured variables into the program, and records each as a step of its plan."""

from __future__ import annotations

import functools
from collections.abc import Hashable
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from lantern import arrays, trees
from lantern._runtime import MISSING, Kind, Layout
from lantern.compiler.boundary import actions
from lantern.compiler.boundary.actions import KEYS
from lantern.compiler.boundary.paths import ARGUMENTS, KEYWORDS
from lantern.compiler.boundary.plans import Register
from lantern.compiler.ir.nodes import Value
from lantern.compiler.ir.types import Tensor
from lantern.compiler.ops.views import declare_size, dim
from lantern.compiler.stage import examples, rules
from lantern.compiler.stage.captures import import_function
from lantern.compiler.stage.constants import origins
from lantern.compiler.stage.decisions import Restage, Site, current_decisions, decide
from lantern.compiler.stage.forms import class_at
from lantern.compiler.stage.functions import Method, Partial
from lantern.compiler.stage.holders import Dict, Holder, List, Object, current_journal
from lantern.compiler.stage.local import AttemptLocal
from lantern.compiler.stage.memory import Memory
from lantern.compiler.stage.outputs import array_layout, number_layout, tied_to
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.steps import Place, Steps
from lantern.compiler.stage.target import placement
from lantern.compiler.stage.values import UNBOUND, Lost, NDArray, Number, Opaque, Reference, is_static, same
from lantern.model import Model
from lantern.wrapper import Wrapper

LONGEST_STATIC_LIST = 32
DEEPEST_NESTING = 100


class Inputs(Steps):
    def __init__(self, *settings: Any) -> None:
        super().__init__(*settings)
        self.arrays: dict[Value, Layout] = {}
        self.memory = Memory()
        self.members: dict[tuple[type, str], Any] = {}  # the stand-ins for class attributes
        self.sizes: dict[Hashable, tuple[int, int, Value]] = {}  # by site: the example's size, its word and its value

    def bring(self, place: Place) -> Any:
        """The stand-in for an object."""
        x, cls = place.object, type(place.object)
        if len(place.path) > 2 * DEEPEST_NESTING:
            return Lost(
                f"is nested more than {DEEPEST_NESTING} deep",
                "build it from dataclasses, which can nest to any depth",
                born=0,
            )
        is_held_function = place.in_model and callable(x) and not isinstance(x, Model)
        if is_held_function and self.assume(examples.closes_over_a_model, Register(place.register)):
            # Derivatives and copies replace a model's arrays, and such a function would go on using the old ones.
            problem = f"the function {self.name_of(place)} of a module is bound to a module, or has captured one"
            refuse(problem, "make it a method and call it through `self`, or make it a module")
        if x is MISSING or examples.is_constant(x) or rules.find(x):
            self.expect(place, Layout(Kind.CONSTANT, x))
            return UNBOUND if x is MISSING else x
        if examples.is_supported_number(x):
            return self.number(place)
        if examples.is_supported_array(x):
            is_given = place.in_model or place.path[0] in (ARGUMENTS, KEYWORDS)
            examples.note_device(x, self.name_of(place), may_be_mirrored=not is_given)
            return self.once(place, self.array) if place.in_model else self.array(place)
        if cls in examples.COMPARABLE or cls is int or isinstance(x, np.dtype) or (cls is slice and is_static(x)):
            self.expect(place, Layout(Kind.EQUAL, x))
            return x
        if cls is list:
            return self.list(place)
        if cls is dict:
            return self.once(place, self.dict)
        if cls is FunctionType:
            return self.once(place, functools.partial(import_function, self.bring))
        if importer := rules.importer_of(cls):
            return importer(place)
        if hasattr(cls, "__dlpack__") and not arrays.is_array(x):
            self.expect(place, Layout(Kind.INSTANCE, cls))
            return self.bring(self.computed(place, arrays.from_dlpack))
        if isinstance(x, Wrapper):
            return x.staged(place)
        if cls is MethodType or cls is functools.partial:
            return self.bound_function(place)
        if trees.compiles(cls):
            return self.record(place)
        if examples.is_plain_array(x):
            self.expect_unusable(place, examples.is_supported_array)
            return _unsupported_array(x)
        self.expect(place, Layout(Kind.INSTANCE, cls))
        return Opaque(cls, place.register, born=0)

    def has_varied(self, site: Hashable, example: Any, is_free: bool) -> bool:
        decisions = current_decisions()
        if not same(decisions.examples.setdefault(site, example), example) or is_free:
            decisions.varying.add(site)
        return site in decisions.varying and site not in decisions.specialised

    def number(self, place: Place) -> Any:
        """Numbers in arguments are data. Globals, flags and whole-number settings are constants until they vary."""
        x, path = place.object, place.path
        is_setting = type(x) is bool or (type(x) is int and any(not isinstance(step, int) for step in path[2:]))
        is_data = path[0] in (ARGUMENTS, KEYWORDS) and not is_setting and path not in current_decisions().specialised
        is_mode = type(x) is bool and place.in_model  # training and evaluation are programs of their own
        if path[:2] in self.static or is_mode or not (is_data or self.has_varied(path, x, place.has_free_structure)):
            self.expect(place, Layout(Kind.EQUAL, x))
            return x
        value, at = self.parameter(Tensor(np.dtype(type(x))), place)
        origins()[value] = (current_decisions().specialised, path, 1)
        self.expect(place, number_layout(type(x), at))
        return Number(value, type(x), born=0)

    def array(self, place: Place) -> NDArray:
        x = place.object
        sites = [(place.path, x.ndim, axis) for axis in range(x.ndim)]
        shape = tuple(
            None if self.has_varied(site, size, place.has_free_sizes) else size
            for site, size in zip(sites, x.shape, strict=True)
        )
        value, at = self.parameter(examples.array_type(x, shape), place)
        sizes = []
        for axis, (site, size) in enumerate(zip(sites, x.shape, strict=True)):
            sizes.append(size if shape[axis] is not None else self.free_size(site, size, at + 2 + axis, value, axis))
            origins()[value, axis] = (current_decisions().specialised, site, 1)
        self.arrays[value] = array_layout(value.layout, arrays.is_writeable(x), at, sizes)
        self.arrays[value].is_mirrored = placement().device == "cuda" and not arrays.is_on_gpu(x)
        self.arrays[value].is_unique = place.in_model
        self.expect(place, self.arrays[value])
        made = NDArray(value, arrays.is_writeable(x), born=0)
        if place.in_model:
            self.memory.note_input(made, x, self.arrays[value])
        return made

    def free_size(self, site: Hashable, size: int, word: int, array: Value, axis: int) -> int:
        """Sizes that have always been equal are taken to be, which spares the checks and strides of broadcasting."""
        decisions = current_decisions()
        twin = next((other for other, (found, *_) in self.sizes.items() if found == size), site)
        if decisions.equal_sizes.setdefault(site, twin) != site and not decisions.sizes_are_independent:
            found, twin_word, twin_size = self.sizes.get(decisions.equal_sizes[site], (None, 0, array))
            if found == size:
                with self.top:
                    declare_size(array, axis, twin_size)
                return -2 - twin_word
            decisions.sizes_are_independent = True
            raise Restage
        with self.top:
            self.sizes[site] = (size, word, dim(array, axis=axis))
        return -1

    def reference(self, place: Place, site: Site) -> Reference:
        examples.survey(place.object, site, place.has_free_sizes and place.has_free_structure)
        heap_class = class_at(site)
        value, at = self.parameter(heap_class.table, place)
        self.expect(place, Layout(Kind.REFERENCE, at=at, index=heap_class.index))
        return Reference(value, heap_class, born=0)

    def list(self, place: Place) -> Any:
        x, decisions = place.object, current_decisions()
        varied = self.has_varied((place.path, list), len(x), place.has_free_sizes and place.has_free_structure)
        if place.path in decisions.on_heap:
            return self.reference(place, place.path)
        if (
            (varied or len(x) > LONGEST_STATIC_LIST)
            and place.path not in decisions.specialised
            and examples.are_alike(x)
        ):
            found = self.reference(place, place.path)
            origins()[found.value] = (decisions.specialised, place.path, 1)
            return found

        def make(place: Place) -> Holder:
            self.expect(place, Layout(Kind.SEQUENCE, list, index=len(x)))
            outside = tied_to(place, lambda key: self.items(place), actions.replace_items)
            return List(sites=frozenset([place.path]), outside=outside, born=0)

        return self.once(place, make)

    def items(self, place: Place) -> tuple[Any, ...]:
        return tuple(self.bring(self.item(place, index)) for index in range(len(place.object)))

    def dict(self, place: Place) -> Any:
        if not _has_supported_keys(place.object):
            self.expect_unusable(place, _has_supported_keys)
            return Lost("is a dict with keys that are not strings or integers", "use such keys", born=0)
        self.expect(place, Layout(Kind.DICT, tuple(place.object)))
        outside = tied_to(place, lambda key: self.bring(self.entry(place, key[0])), actions.update_entry)
        return Dict({KEYS: tuple(place.object)}, outside=outside, born=0)

    def record(self, place: Place) -> Any:
        x, cls, decisions = place.object, type(place.object), current_decisions()
        if cls is not tuple and cls not in decisions.on_heap and examples.refers_to_itself(x):
            decide(decisions.on_heap, cls)
        if cls in decisions.on_heap:
            return self.reference(place, cls)
        if isinstance(x, tuple):
            self.expect(place, Layout(Kind.SEQUENCE, cls, index=len(x)))
            return tuple.__new__(cls, self.items(place))
        return self.once(place, self.instance)

    def instance(self, place: Place) -> Holder:
        cls, slots = type(place.object), trees.slots_of(type(place.object))
        self.expect(place, Layout(Kind.INSTANCE, cls))
        own = self.attribute(place, "__dict__")

        def fetch(name: Any) -> Any:
            if name == ():
                names = () if own.object is MISSING else tuple(own.object)
                self.expect(own, Layout(Kind.ANY) if own.object is MISSING else Layout(Kind.DICT, names))
                return (*slots, *(name for name in names if name != trees.TYPE_ARGUMENTS))
            if name in slots:
                return self.bring(self.attribute(place, name))
            return UNBOUND if own.object is MISSING else self.bring(self.entry(own, name))

        return Object(cls=cls, sites=frozenset([cls]), outside=tied_to(place, fetch, actions.update_attribute), born=0)

    def bound_function(self, place: Place) -> Any:
        self.expect(place, Layout(Kind.INSTANCE, type(place.object)))

        def part(name: str) -> Any:
            return self.bring(self.attribute(place, name))

        if type(place.object) is not functools.partial:
            return Method(part("__func__"), part("__self__"))
        with current_journal().unrecorded():
            return Partial(part("func"), part("args"), tuple(part("keywords").contents().items()))


current_inputs = AttemptLocal[Inputs]()


def _has_supported_keys(x: dict[Any, Any]) -> bool:
    return all(type(key) in (str, int, bool, tuple) or examples.is_constant(key) for key in x)


def _unsupported_array(x: np.ndarray) -> Lost:
    problem = f"is an array of {'' if arrays.is_aligned(x) else 'unaligned '}{x.dtype}, which Lantern does not support"
    return Lost(problem, "convert it with `astype` to float32, float64, bool or an integer type", born=0)
