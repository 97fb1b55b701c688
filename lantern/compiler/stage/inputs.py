"""Brings arguments, globals and captured variables into the program, and records each as a step of its plan."""

from __future__ import annotations

import functools
from collections.abc import Hashable
from datetime import date
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from lantern import arrays, trees
from lantern._runtime import MISSING, Kind, Layout
from lantern.compiler.boundary import actions
from lantern.compiler.boundary.actions import KEYS
from lantern.compiler.boundary.paths import ARGUMENTS, KEYWORDS
from lantern.compiler.boundary.plans import Register
from lantern.compiler.ir.nodes import Op, Value
from lantern.compiler.ops.exchanges import Workers
from lantern.compiler.ops.sizes import declare_size, dim
from lantern.compiler.stage import examples, rules
from lantern.compiler.stage.captures import import_function
from lantern.compiler.stage.constants import Origin, origins
from lantern.compiler.stage.containers import Container, Dict, List, Object, current_journal
from lantern.compiler.stage.decisions import DecisionKey, Restage, current_decisions, decide
from lantern.compiler.stage.functions import Method, Partial
from lantern.compiler.stage.local import AttemptLocal
from lantern.compiler.stage.memory import Memory
from lantern.compiler.stage.outputs import array_layout, number_layout, tied_to
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.representations import NumberRep, class_at
from lantern.compiler.stage.steps import Fetched, Steps
from lantern.compiler.stage.target import current_device
from lantern.compiler.stage.values import UNBOUND, NDArray, Number, Opaque, Poison, Reference, is_static, same
from lantern.model import Model
from lantern.wrapper import Wrapper

LONGEST_STATIC_LIST = 32
DEEPEST_NESTING = 100


class Inputs(Steps):
    def __init__(self, *settings: Any) -> None:
        super().__init__(*settings)
        self.arrays: dict[Value, Layout] = {}
        self.memory = Memory()
        self.prologue: list[Op] = []  # goes before all else, and so outside every derivative
        self.members: dict[tuple[type, str], Any] = {}  # the staged values for class attributes
        self.sizes: dict[Hashable, tuple[int, int, Value]] = {}  # by site: the example's size, its word and its value
        self.twin_sizes: dict[tuple[Value, int], tuple[Value, int]] = {}
        self.workers: Workers | None = None
        self.unites_arrays = False  # whether an array has one staged value however it is reached, as a model's has

    def bring(self, fetched: Fetched) -> Any:
        """The staged value for an object."""
        x, cls = fetched.object, type(fetched.object)
        if len(fetched.path) > 2 * DEEPEST_NESTING:
            return Poison(
                f"is nested more than {DEEPEST_NESTING} deep",
                "build it from dataclasses, which can nest to any depth",
                born=0,
            )
        is_held_function = fetched.in_model and callable(x) and not isinstance(x, Model)
        if is_held_function and self.assume(examples.closes_over_a_model, Register(fetched.register)):
            # Derivatives and copies replace a model's arrays, and such a function would go on using the old ones.
            problem = f"the function {self.name_of(fetched)} of a module is bound to a module, or has captured one"
            refuse(problem, "make it a method and call it through `self`, or make it a module")
        if x is MISSING or examples.is_constant(x) or rules.find(x):
            self.expect(fetched, Layout(Kind.CONSTANT, x))
            return UNBOUND if x is MISSING else x
        if examples.is_supported_number(x):
            return self.number(fetched)
        if examples.is_supported_array(x):
            is_given = fetched.in_model or fetched.path[0] in (ARGUMENTS, KEYWORDS)
            current_device().admit(x, self.name_of(fetched), may_be_mirrored=not is_given)
            return self.once(fetched, self.array) if fetched.in_model or self.unites_arrays else self.array(fetched)
        if cls in examples.COMPARABLE or cls is int or isinstance(x, np.dtype) or (cls is slice and is_static(x)):
            self.expect(fetched, Layout(Kind.EQUAL, x))
            return x
        if cls is list:
            return self.list(fetched)
        if cls is dict:
            return self.once(fetched, self.dict)
        if cls is FunctionType:
            return self.once(fetched, functools.partial(import_function, self.bring))
        if importer := rules.importer_of(cls):
            return importer(fetched)
        if hasattr(cls, "__dlpack__") and not arrays.is_array(x):
            self.expect(fetched, Layout(Kind.INSTANCE, cls))
            return self.bring(self.computed(fetched, arrays.from_dlpack))
        if isinstance(x, Wrapper):
            return self.wrapper(fetched)
        if cls is MethodType or cls is functools.partial:
            return self.bound_function(fetched)
        if trees.compiles(cls):
            return self.record(fetched)
        if arrays.is_plain(x):
            self.expect_unusable(fetched, examples.is_supported_array)
            return _unsupported_array(x)
        self.expect(fetched, Layout(Kind.INSTANCE, cls))
        return Opaque(cls, fetched.register, born=0)

    def has_varied(self, site: Hashable, example: Any, is_free: bool) -> bool:
        decisions = current_decisions()
        if not same(decisions.examples.setdefault(site, example), example) or is_free:
            decisions.varying.add(site)
        return site in decisions.varying and site not in decisions.specialised

    def number(self, fetched: Fetched) -> Any:
        """Numbers in arguments are data. Globals, flags and whole-number settings are constants until they vary."""
        x, path = fetched.object, fetched.path
        is_setting = type(x) is bool or (type(x) is int and any(not isinstance(step, int) for step in path[2:]))
        is_data = path[0] in (ARGUMENTS, KEYWORDS) and not is_setting and path not in current_decisions().specialised
        is_mode = type(x) is bool and fetched.in_model  # training and evaluation are programs of their own
        if path[:2] in self.static or is_mode or not (is_data or self.has_varied(path, x, fetched.has_free_structure)):
            self.expect(fetched, Layout(Kind.EQUAL, x))
            return x
        rep = NumberRep(type(x))
        self.expect(fetched, number_layout(type(x), self.word_count))
        values = [self.parameter(part, fetched)[0] for part in rep.types()]
        origins().update(dict.fromkeys(values, Origin(current_decisions().specialised, path, 1)))
        with self.top:
            return Number(rep.rebuild(iter(values)).value, type(x), born=0)

    def array(self, fetched: Fetched) -> NDArray:
        x = fetched.object
        sites = [(fetched.path, x.ndim, axis) for axis in range(x.ndim)]
        shape = tuple(
            None if self.has_varied(site, size, fetched.has_free_sizes) else size
            for site, size in zip(sites, x.shape, strict=True)
        )
        value, at = self.parameter(examples.array_type(x, shape), fetched)
        sizes = []
        for axis, (site, size) in enumerate(zip(sites, x.shape, strict=True)):
            sizes.append(size if shape[axis] is not None else self.free_size(site, size, at + 2 + axis, value, axis))
            origins()[value, axis] = Origin(current_decisions().specialised, site, 1)
        self.arrays[value] = array_layout(value.layout, arrays.is_writeable(x), at, sizes)
        self.arrays[value].is_mirrored = current_device().mirrors(x)
        self.arrays[value].is_unique = fetched.in_model or self.unites_arrays
        self.expect(fetched, self.arrays[value])
        made = NDArray(value, arrays.is_writeable(x), born=0)
        if fetched.in_model:
            self.memory.note_input(made, x, self.arrays[value])
        return made

    def vector_of_any_length(self, fetched: Fetched, as_long_as: Fetched | None = None) -> Any:
        """Its length is never compiled in, and is taken to equal no other but the one that is given."""
        decisions, site = current_decisions(), (fetched.path, 1, 0)
        decisions.varying.add(site)
        if site not in decisions.specialised and np.ndim(fetched.object) == 1:
            twin = as_long_as and (as_long_as.path, 1, 0)
            is_as_long = twin in self.sizes and self.sizes[twin][0] == len(fetched.object)
            decisions.equal_sizes.setdefault(site, twin if is_as_long else site)
        return self.bring(fetched)

    def free_size(self, site: Hashable, size: int, word: int, array: Value, axis: int) -> int:
        """Sizes that have always been equal are taken to be, which spares the checks and strides of broadcasting."""
        decisions = current_decisions()
        twin = next((other for other, (found, *_) in self.sizes.items() if found == size), site)
        if decisions.equal_sizes.setdefault(site, twin) != site and not decisions.sizes_are_independent:
            found, twin_word, twin_size = self.sizes.get(decisions.equal_sizes[site], (None, 0, array))
            if found == size:
                with self.top:
                    declare_size(array, axis, twin_size)
                assert twin_size.op is not None
                self.twin_sizes[array, axis] = twin_size.op.operands[0], dim.attrs(twin_size.op).axis
                return -2 - twin_word
            decisions.sizes_are_independent = True
            raise Restage
        with self.top:
            self.sizes[site] = (size, word, dim(array, axis=axis))
        return -1

    def reference(self, fetched: Fetched, site: DecisionKey) -> Reference:
        examples.survey(fetched.object, site, fetched.has_free_sizes and fetched.has_free_structure)
        heap_class = class_at(site)
        value, at = self.parameter(heap_class.table, fetched)
        self.expect(fetched, Layout(Kind.REFERENCE, at=at, index=heap_class.index))
        return Reference(value, heap_class, born=0)

    def list(self, fetched: Fetched) -> Any:
        x, decisions = fetched.object, current_decisions()
        varied = self.has_varied((fetched.path, list), len(x), fetched.has_free_sizes and fetched.has_free_structure)
        if fetched.path in decisions.on_heap:
            return self.reference(fetched, fetched.path)
        if (
            (varied or len(x) > LONGEST_STATIC_LIST)
            and fetched.path not in decisions.specialised
            and examples.are_alike(x)
        ):
            found = self.reference(fetched, fetched.path)
            origins()[found.value] = Origin(decisions.specialised, fetched.path, 1)
            return found

        def make(fetched: Fetched) -> Container:
            self.expect(fetched, Layout(Kind.SEQUENCE, list, index=len(x)))
            outside = tied_to(fetched, lambda key: self.items(fetched), actions.replace_items)
            return List(sites=frozenset([fetched.path]), outside=outside, born=0)

        return self.once(fetched, make)

    def items(self, fetched: Fetched) -> tuple[Any, ...]:
        return tuple(self.bring(self.item(fetched, index)) for index in range(len(fetched.object)))

    def dict(self, fetched: Fetched) -> Any:
        if not _has_supported_keys(fetched.object):
            self.expect_unusable(fetched, _has_supported_keys)
            problem = "is a dict with keys that are not strings, integers, dates, tuples, enums or `None`"
            return Poison(problem, "use such keys", born=0)
        self.expect(fetched, Layout(Kind.DICT, tuple(fetched.object)))
        outside = tied_to(fetched, lambda key: self.bring(self.entry(fetched, key[0])), actions.update_entry)
        return Dict({KEYS: tuple(fetched.object)}, outside=outside, born=0)

    def record(self, fetched: Fetched) -> Any:
        x, cls, decisions = fetched.object, type(fetched.object), current_decisions()
        if cls is not tuple and cls not in decisions.on_heap and examples.refers_to_itself(x):
            decide(decisions.on_heap, cls)
        if cls in decisions.on_heap:
            return self.reference(fetched, cls)
        if isinstance(x, tuple):
            self.expect(fetched, Layout(Kind.SEQUENCE, cls, index=len(x)))
            return tuple.__new__(cls, self.items(fetched))
        return self.once(fetched, self.instance)

    def instance(self, fetched: Fetched) -> Container:
        cls, slots = type(fetched.object), trees.slots_of(type(fetched.object))
        self.expect(fetched, Layout(Kind.INSTANCE, cls))
        own = self.attribute(fetched, "__dict__")

        def fetch(name: Any) -> Any:
            if name == ():
                names = () if own.object is MISSING else tuple(own.object)
                self.expect(own, Layout(Kind.ANY) if own.object is MISSING else Layout(Kind.DICT, names))
                return (*slots, *(name for name in names if name != trees.TYPE_ARGUMENTS))
            if name in slots:
                return self.bring(self.attribute(fetched, name))
            return UNBOUND if own.object is MISSING else self.bring(self.entry(own, name))

        return Object(
            cls=cls, sites=frozenset([cls]), outside=tied_to(fetched, fetch, actions.update_attribute), born=0
        )

    def wrapper(self, fetched: Fetched) -> Any:
        importers = map(rules.importer_of, type(fetched.object).__mro__)
        return next(filter(None, importers))(fetched)

    def bound_function(self, fetched: Fetched) -> Any:
        self.expect(fetched, Layout(Kind.INSTANCE, type(fetched.object)))

        def part(name: str) -> Any:
            return self.bring(self.attribute(fetched, name))

        if type(fetched.object) is not functools.partial:
            return Method(part("__func__"), part("__self__"))
        with current_journal().unrecorded():
            return Partial(part("func"), part("args"), tuple(part("keywords").contents().items()))


current_inputs = AttemptLocal[Inputs]()


def _has_supported_keys(x: dict[Any, Any]) -> bool:
    return all(type(key) in (str, int, bool, tuple, date) or examples.is_constant(key) for key in x)


def _unsupported_array(x: np.ndarray) -> Poison:
    problem = f"is an array of {'' if arrays.is_aligned(x) else 'unaligned '}{x.dtype}, which Lantern does not support"
    return Poison(problem, "convert it with `astype` to float32, float64, complex128, bool or an integer type", born=0)
