"""Sets that are arguments, globals or attributes. Their members are constants, so they can be read but not changed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from lantern._runtime import Kind, Layout
from lantern.compiler.boundary.collections import plain_members
from lantern.compiler.library.python.hashing import require_hashable
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.objects import get_attribute
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.protocols import compare
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.steps import Fetched, current_steps
from lantern.compiler.stage.values import Poison, Staged, stands_for

_READING = """copy difference intersection isdisjoint issubset issuperset symmetric_difference union __and__ __or__
    __sub__ __xor__ __eq__ __ne__ __le__ __lt__ __ge__ __gt__"""
_CHANGING = """clear difference_update discard intersection_update pop remove symmetric_difference_update update
    __iand__ __ior__ __isub__ __ixor__"""


@dataclass(eq=False)
class OutsideSet(Staged):
    members: tuple[Any, ...]  # in an order that is the same in every process
    fetched: Fetched

    real_type = stands_for(set)
    register = property(lambda self: self.fetched.register)


@declare(instances=set)
def _import(fetched: Fetched) -> Any:
    current_steps().expect(fetched, Layout(Kind.INSTANCE, set))
    if (members := current_steps().guarded(fetched, plain_members)) is None:
        return Poison(
            "is a set with members that are not strings, integers or dates", "make it in compiled code", born=0
        )
    return OutsideSet(tuple(sorted(members, key=repr)), fetched, born=0)


declare(method=(OutsideSet, "__len__"))(lambda x: len(x.members))
declare(method=(OutsideSet, "__iter__"))(lambda x: call(iter, current_steps().guarded(x.fetched, tuple)))


@declare(method=(OutsideSet, "__contains__"))
def _contains(x: OutsideSet, member: Any) -> Any:
    require_hashable(member)
    return compare("in", member, x.members)


@declare(method=(OutsideSet, "add", *_CHANGING.split()))
def _refuse_change(x: OutsideSet, *others: Any) -> None:
    refuse("a set that compiled code has not made cannot be changed", "work on a copy, made by `set(...)`")


def _define_on_a_copy(name: str) -> None:
    declare(method=(OutsideSet, name))(lambda x, *others: call(get_attribute(call(set, x), name), *others))


for _name in _READING.split():
    _define_on_a_copy(_name)
