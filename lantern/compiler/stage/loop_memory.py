"""Lets an inner loop start from the forms that it settled on in the last pass over the loop around it.

Forms only widen from pass to pass, so that loses nothing, and the passes over a nest add up instead of multiplying.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable

from lantern.compiler.stage.decisions import Site
from lantern.compiler.stage.forms import ChoiceForm, CopyForm, Form, LostForm, Same, TupleForm
from lantern.compiler.stage.holders import Holder, Slot
from lantern.compiler.stage.joins import form_of, join
from lantern.compiler.stage.local import AttemptLocal
from lantern.compiler.stage.positions import call_stack
from lantern.compiler.stage.values import is_static


class LoopMemory:
    def __init__(self, since: int) -> None:
        self.since = since  # when the outermost loop began. A holder that is older is the same in every pass
        self.forms: dict[tuple[Holder | int, Hashable], Form] = {}  # a call's variables go by the depth of the call
        self.inner: dict[tuple[Site, int], LoopMemory] = {}
        self.visits: Counter[Site] = Counter()  # in this pass

    def of_inner_loop(self, site: Site) -> LoopMemory:
        self.visits[site] += 1
        return self.inner.setdefault((site, self.visits[site]), LoopMemory(self.since))

    def recall(self, since: int) -> dict[Slot, Form]:
        found = {}
        for (holder, key), form in self.forms.items():
            slot = Slot(call_stack()[holder].scope if isinstance(holder, int) else holder, key)
            found[slot] = join(form_of(slot.peek(), since), form)
        return found

    def remember(self, forms: dict[Slot, Form]) -> None:
        depths: dict[Holder, int] = {call.scope: depth for depth, call in enumerate(call_stack())}
        self.forms = {
            (depths.get(holder, holder), key): form
            for (holder, key), form in forms.items()
            if (holder in depths or holder.born < self.since) and _outlives_its_pass(form)
        }


loop_memory = AttemptLocal[LoopMemory | None](lambda: None)  # of the innermost loop in this function of the IR


def _outlives_its_pass(form: Form) -> bool:
    if isinstance(form, TupleForm | ChoiceForm):
        return all(map(_outlives_its_pass, form.items if isinstance(form, TupleForm) else form.alternatives))
    return is_static(form.value) if isinstance(form, Same) else not isinstance(form, CopyForm | LostForm)
