"""Lets an inner loop start from the representations that it settled on in the last pass over the loop around it.

They only widen from pass to pass, so that loses nothing, and the passes over a nest add up instead of multiplying.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable

from lantern.compiler.stage.containers import Container, Slot
from lantern.compiler.stage.decisions import DecisionKey
from lantern.compiler.stage.joins import join, rep_of
from lantern.compiler.stage.local import AttemptLocal
from lantern.compiler.stage.positions import call_stack
from lantern.compiler.stage.representations import (
    BundleRep,
    ChoiceRep,
    CopyRep,
    Fixed,
    PoisonRep,
    RecipeRep,
    Representation,
    TupleRep,
)
from lantern.compiler.stage.values import is_static


class LoopMemory:
    def __init__(self, since: int) -> None:
        self.since = since  # when the outermost loop began. A container that is older is the same in every pass
        self.reps: dict[
            tuple[Container | int, Hashable], Representation
        ] = {}  # a call's variables go by the depth of the call
        self.inner: dict[tuple[DecisionKey, int], LoopMemory] = {}
        self.visits: Counter[DecisionKey] = Counter()  # in this pass

    def of_inner_loop(self, site: DecisionKey) -> LoopMemory:
        self.visits[site] += 1
        return self.inner.setdefault((site, self.visits[site]), LoopMemory(self.since))

    def recall(self, since: int) -> dict[Slot, Representation]:
        found = {}
        for (container, key), rep in self.reps.items():
            slot = Slot(call_stack()[container].scope if isinstance(container, int) else container, key)
            found[slot] = join(rep_of(slot.peek(), since), rep)
        return found

    def remember(self, reps: dict[Slot, Representation]) -> None:
        depths: dict[Container, int] = {call.scope: depth for depth, call in enumerate(call_stack())}
        self.reps = {
            (depths.get(container, container), key): rep
            for (container, key), rep in reps.items()
            if (container in depths or container.born < self.since) and _outlives_its_pass(rep)
        }


loop_memory = AttemptLocal[LoopMemory | None](lambda: None)  # of the innermost loop in this function of the IR


def _outlives_its_pass(rep: Representation) -> bool:
    if isinstance(rep, BundleRep):
        return _outlives_its_pass(rep.fields)
    if isinstance(rep, TupleRep | ChoiceRep):
        return all(map(_outlives_its_pass, rep.items if isinstance(rep, TupleRep) else rep.alternatives))
    return is_static(rep.value) if isinstance(rep, Fixed) else not isinstance(rep, CopyRep | RecipeRep | PoisonRep)
