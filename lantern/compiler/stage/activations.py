"""A call of a function, while its body is staged."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, cast

from lantern.compiler.stage.containers import Recorder, current_journal
from lantern.compiler.stage.decisions import DecisionKey
from lantern.compiler.stage.functions import Closure
from lantern.compiler.stage.nesting import Nesting, nesting
from lantern.compiler.stage.positions import Frame, call_stack
from lantern.compiler.stage.scopes import Environment, Scope
from lantern.errors import Location


@dataclass(eq=False)
class Activation(Frame):
    environment: Environment
    arguments: dict[str, Any]
    nesting: Nesting
    recording: Recorder | None
    reentries: int = 0  # calls under this one that were staged in place because their lists have other lengths

    @staticmethod
    def of(closure: Closure, arguments: dict[str, Any], site: DecisionKey, caller: Location) -> Activation:
        outer, recording = closure.environment, current_journal().recording
        return Activation(closure.definition, outer.library, site, caller, outer, arguments, nesting(), recording)

    @property
    def callee(self) -> Hashable:
        return self.definition, self.environment

    def run(self, arguments: dict[str, Any]) -> Any:
        self.scope = Scope(self.definition, self.environment, dict(arguments))
        call_stack().append(self)
        try:
            return self.definition.body(self.scope)
        finally:
            call_stack().pop()


def activations() -> list[Activation]:
    """The outermost first."""
    return cast(list[Activation], call_stack())
