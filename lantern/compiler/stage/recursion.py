"""Recursive functions: the body is staged until its parameters, its result and what it changes have settled.

An argument that is the same in every call is captured instead of passed. Staging-time state that the body writes is
passed in and out like further arguments.

A few functions that call back are staged in place. If there are more, they become members of one group, which settles
as a whole and is one function of the IR, whose first parameter says which member to run.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from lantern.compiler.ir.builder import Builder, append
from lantern.compiler.ir.nodes import Op, Value, constant, types_of, undefined
from lantern.compiler.ir.types import INT, Tensor, Type
from lantern.compiler.ops import control
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.stage.activations import Activation, activations
from lantern.compiler.stage.branches import check_slots, flatten_all, rebuild_slots, staged_region
from lantern.compiler.stage.containers import Slot, current_journal
from lantern.compiler.stage.decisions import current_decisions
from lantern.compiler.stage.error_modes import own_modes, raise_alike
from lantern.compiler.stage.joins import join, rep_of
from lantern.compiler.stage.local import AttemptLocal
from lantern.compiler.stage.loop_memory import loop_memory
from lantern.compiler.stage.loops import MOST_PASSES, repeats, widened
from lantern.compiler.stage.nesting import Unreachable
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.raising import Catcher, catchers
from lantern.compiler.stage.representations import Representation, carried, shared_places
from lantern.compiler.stage.values import usable

MOST_COPIES = 4  # of other functions that call back, in one body


@dataclass(eq=False)
class _Member:
    activation: Activation
    parameters: dict[str, Representation]
    result: Representation | None = None  # until some path is seen to return


class Recursion:
    function: Op

    def __init__(self, activation: Activation) -> None:
        self.activation, _recursions()[activation] = activation, self
        self.mark, self.statements, self.modes = current_journal().mark(), _statements(), own_modes()
        self.members = {activation.callee: _Member(activation, self.forms_of(activation))}
        self.slots: dict[Slot, Representation] = {}
        self.settled = False
        self.takes_anything = False  # whether even calls with unlike arguments come here
        self.copies: set[Activation] = set()  # of this pass, that were staged in place and called back
        self.candidates: set[Hashable] = set()  # what may become a member, once there were too many of those

    def forms_of(self, activation: Activation) -> dict[str, Representation]:
        return {name: rep_of(x, self.mark.time) for name, x in activation.arguments.items()}

    def takes(self, call: Activation) -> bool:
        """Whether the call is one of the group's."""
        here = self.activation
        is_in_reach = call.nesting.boundaries == here.nesting.boundaries and call.recording is here.recording
        return is_in_reach and call.callee in self.candidates

    def define_and_call(self) -> Any:
        repeated, passes = repeats(), 0
        while passes < 2 * MOST_PASSES + len(self.members):
            repeats.set(repeated.copy())  # only the last pass is kept
            self.stage_function()
            if self.settled:
                append(self.function)
                return self.emit_call(self.activation)
            passes += 1
        problem = f"`{self.activation.definition.name}` takes or returns a new structure at each level of recursion"
        refuse(problem, "build nested results from dataclasses or lists, not from tuples")

    def stage_function(self) -> None:
        self.settled, self.copies = True, set()
        (params, _), (results, _), state = self.parameter_places(), self.result_places(), _types(self.slots.values())
        returns = any(member.result for member in self.members.values())
        with staged_region(list(map(Value, params + state))) as builder, loop_memory.replaced(None):
            name = self.activation.definition.name
            self.function = control.define.declare(name, builder.block, results + state if returns else [])
            # A deeper level's probe would have been the one to catch, so an outer one must not.
            with catchers.replaced(tuple(replace(x, boundaries=-1) if x.is_probe else x for x in catchers())):
                self.stage_members(builder, 0)

    def stage_members(self, builder: Builder, first: int) -> None:
        """Those from the first on, as a chain of branches. One that joins meanwhile is staged in this pass too."""
        members = list(self.members.values())
        if len(members) == 1:
            self.stage_member(builder, members[0])
        else:
            with staged_region() as own:
                self.stage_member(own, members[first])
            with staged_region() as others:
                others.block.outputs = self.undefined_results()
                if first + 1 < len(self.members):
                    self.stage_members(others, first + 1)
            is_own = ew.equal(self.function.blocks[0].params[0], first) if self.settled else constant(0)
            builder.block.outputs = control.if_(is_own, own.block, others.block, types_of(own.block.outputs))

    def stage_member(self, builder: Builder, member: _Member) -> None:
        params = self.function.blocks[0].params
        types, places = self.parameter_places()
        if self.settled:
            values: Iterator[Value] = iter([*(params[n] for n in places[member]), *params[len(types) :]])
        else:  # this pass will be thrown away, but going on lets it learn more
            values = map(Value, _types([*member.parameters.values(), *self.slots.values()]))
        arguments = {name: rep.rebuild(values) for name, rep in member.parameters.items()}
        rebuild_slots(self.slots, values)
        try:
            result = member.activation.run(arguments)
        except Unreachable:
            builder.block.outputs = self.undefined_results()
        else:
            rep = rep_of(result, self.mark.time)
            self.widen(member, member.parameters, join(member.result, rep) if member.result else rep)
            if self.settled:
                assert member.result is not None
                builder.block.outputs = self.placed(self.result_places(), member, carried(member.result, result))
        current_journal().roll_back(self.mark)

    def undefined_results(self) -> list[Value]:
        return list(map(undefined, control.signature(self.function.result).results))

    def parameter_places(self) -> tuple[list[Type], dict[_Member, list[int]]]:
        rows = [_types(member.parameters.values()) for member in self.members.values()]
        types, places = shared_places(rows, [Tensor(INT)] * (len(rows) > 1))
        return types, dict(zip(self.members.values(), places, strict=True))

    def result_places(self) -> tuple[list[Type], dict[_Member, list[int]]]:
        rows = [member.result.types() if member.result else [] for member in self.members.values()]
        types, places = shared_places(rows, [])
        return types, dict(zip(self.members.values(), places, strict=True))

    def placed(
        self, layout: tuple[list[Type], dict[_Member, list[int]]], member: _Member, values: list[Value]
    ) -> list[Value]:
        """A member's values among those of the whole group, and then the state that the group changes."""
        own = dict(zip(layout[1][member], values, strict=True))
        state = flatten_all(list(self.slots.values()), [slot.peek() for slot in self.slots])
        return [own.get(n) or undefined(type) for n, type in enumerate(layout[0])] + state

    def widen(self, member: _Member, parameters: dict[str, Representation], result: Representation | None) -> None:
        slots = widened(self.slots, self.mark)
        check_slots(slots)
        if (parameters, slots, result) != (member.parameters, self.slots, member.result):
            member.parameters, self.slots, member.result, self.settled = parameters, slots, result, False

    def call(self, call: Activation) -> Any:
        """A call from inside the body."""
        if _statements() != self.statements or not raise_alike(self.modes):
            problem = f"`{call.definition.name}` calls itself inside its own `try` or `with`"
            refuse(problem, "put that statement around the outermost call, or beside the recursive one")
        self.note_copies()
        reps = self.forms_of(call)
        if call.callee not in self.members:
            root = self.activation
            own = replace(call, site=(root.site, call.definition), caller=root.caller, nesting=root.nesting)
            _recursions()[own] = self
            self.members[call.callee], self.settled = _Member(own, reps), False
        member = self.members[call.callee]
        self.widen(member, {name: join(rep, reps[name]) for name, rep in member.parameters.items()}, member.result)
        return self.emit_call(call)

    def note_copies(self) -> None:
        running = {member.activation for member in self.members.values()}
        for between in reversed(activations()):
            if between in running:
                break
            if not between.is_library and between.environment.born < self.mark.time:
                self.copies.add(between)
        if len(self.copies) > MOST_COPIES and current_decisions().take_shortcut():
            found = {self.activation.callee, *(each.callee for each in self.copies)}
            self.settled &= found <= self.candidates
            self.candidates |= found

    def emit_call(self, call: Activation) -> Any:
        member = self.members[call.callee]
        types, places = self.result_places()
        if self.settled:
            flat = flatten_all(list(member.parameters.values()), list(call.arguments.values()))
            arguments = self.placed(self.parameter_places(), member, flat)
            if len(self.members) > 1:
                arguments[0] = constant(list(self.members).index(call.callee))
            values = control.call(self.function.result, *arguments)
        else:
            values = list(map(Value, types + _types(self.slots.values())))
        if member.result is None:
            raise Unreachable
        result = member.result.rebuild(values[n] for n in places[member])
        rebuild_slots(self.slots, iter(values[len(types) :]))
        return usable(result, f"the result of `{call.definition.name}`")


_recursions = AttemptLocal(dict[Activation, Recursion])


def recursion_of(activation: Activation) -> Recursion | None:
    return _recursions().get(activation)


def _statements() -> list[Catcher]:
    return [each for each in catchers() if not each.is_probe]


def _types(reps: Any) -> list[Type]:
    return [type for rep in reps for type in rep.types()]
