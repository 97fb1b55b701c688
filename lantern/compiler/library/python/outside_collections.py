"""Deques, and mappings other than `dict`, that are arguments, globals or attributes. They can be read but not changed.

One is opaque until the program reads it. From then on each call copies it into a list or a dict, which stands for it.
"""

from __future__ import annotations

import operator
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from lantern._runtime import Kind, Layout
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.containers import current_journal, observed
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.nesting import nesting
from lantern.compiler.stage.objects import get_attribute
from lantern.compiler.stage.outputs import refuse_unless
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.protocols import compare, condition, get_item
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.steps import Fetched
from lantern.compiler.stage.values import Opaque, describe, usable

_READING = "__contains__", "__iter__", "__len__", "count", "get", "index", "items", "keys", "values"
_CHANGING = """append appendleft clear extend extendleft insert move_to_end pop popitem popleft remove reverse rotate
    setdefault subtract update __delitem__ __iadd__ __ior__"""


@dataclass(eq=False)
class OutsideCollection(Opaque):
    fetched: Fetched
    copy: Any = None


def _import(fetched: Fetched) -> OutsideCollection:
    current_inputs().expect(fetched, Layout(Kind.INSTANCE, type(fetched.object)))
    return OutsideCollection(type(fetched.object), fetched.register, fetched, born=0)


for _class in OrderedDict, defaultdict, Counter, MappingProxyType, deque:
    declare(instances=_class)(_import)


def _contents(x: OutsideCollection) -> Any:
    inputs, plain = current_inputs(), list if x.object_type is deque else dict
    # A gradient has no part for it. Staging cannot tell whether an inner derivative has been given it.
    is_under_inner_derivative = nesting().levels > bool(inputs.differentiated)
    if x.fetched.in_model or x.fetched.path[:2] in inputs.differentiated or is_under_inner_derivative:
        problem = f"{describe(x)} cannot be read in a module, in a differentiated argument or under an inner derivative"
        refuse(problem, f"make it a {plain.__name__}")
    if x.copy is None:
        with current_journal().unrecorded():
            x.copy = inputs.bring(inputs.computed(x.fetched, plain))
    return usable(observed(x.copy), inputs.name_of(x.fetched))


def _define_on_the_copy(name: str) -> None:
    declare(method=(OutsideCollection, name))(lambda x, *given: call(get_attribute(_contents(x), name), *given))


for _name in _READING:
    _define_on_the_copy(_name)


@declare(method=(OutsideCollection, "__getitem__"))
def _get_item(x: OutsideCollection, key: Any) -> Any:
    if x.object_type is deque:
        return get_item(_contents(x), call(operator.index, key))
    if x.object_type is Counter:
        return call(get_attribute(_contents(x), "get"), key, 0)
    if x.object_type in (defaultdict, MappingProxyType) and _may_make_up_entries(x):
        problem = f"{describe(x)} that compiled code has not made lacks this key, and may add it"
        refuse_unless(condition(compare("in", key, _contents(x))), problem, "use `.get(key, default)`")
    return get_item(_contents(x), key)


def _may_make_up_entries(x: OutsideCollection) -> bool:
    """A proxy may be that of any mapping."""
    inputs = current_inputs()
    return x.object_type is not defaultdict or inputs.bring(inputs.attribute(x.fetched, "default_factory")) is not None


@declare(attribute=(OutsideCollection, "maxlen"))
def _longest(x: OutsideCollection) -> Any:
    inputs = current_inputs()
    return observed(inputs.bring(inputs.attribute(x.fetched, "maxlen")))


@declare(method=(OutsideCollection, "__setitem__", *_CHANGING.split()))
def _refuse_change(x: OutsideCollection, *given: Any, **named: Any) -> None:
    refuse(f"{describe(x)} that compiled code has not made cannot be changed", "work on a copy, and return that")
