"""What a function has learnt from its versions, whether they were staged here or came from the cache."""

from __future__ import annotations

import contextlib
import json
from typing import TYPE_CHECKING, Any, NamedTuple

from lantern.compiler.boundary.encoding import Decoder, Encoder
from lantern.compiler.boundary.literals import NotStorable
from lantern.compiler.boundary.symbols import digest

if TYPE_CHECKING:
    from lantern.compiler.stage.decisions import Decisions

# The decisions that depend on earlier calls. Staging finds the others again, since they follow from the code alone.
_SETS = ("varying", "specialised", "on_heap")
_TABLES = ("examples", "equal_sizes")


class StoredDecisions(NamedTuple):
    """They are read only if something has to be staged after all, since they hold objects of the compiler's."""

    text: str
    decoder: Decoder

    def add_to(self, decisions: Decisions) -> Decisions:
        stored = json.loads(self.text)
        decisions.sizes_are_independent |= stored.pop("sizes_are_independent")
        for site, reps in map(self.decoder.decode, stored.pop("heap_fields")):
            decisions.heap_fields[site] = dict(reps)
        for name, entries in stored.items():
            getattr(decisions, name).update(map(self.decoder.decode, entries))
        return decisions

    def copy(self) -> Decisions:
        from lantern.compiler.stage.decisions import Decisions

        return self.add_to(Decisions())


def write_decisions(decisions: Decisions, encoder: Encoder) -> str:
    """Those about a place in the code are left out, as are those about objects that only earlier plans know."""

    def storable(entries: Any) -> list[Any]:
        written = []
        for entry in entries:
            with contextlib.suppress(NotStorable):
                written.append(encoder.encode(entry))
        return written

    stored: dict[str, Any] = {name: storable(getattr(decisions, name)) for name in _SETS}
    stored |= {name: storable(getattr(decisions, name).items()) for name in _TABLES}
    stored["heap_fields"] = storable((site, tuple(reps.items())) for site, reps in decisions.heap_fields.items())
    return json.dumps(stored | {"sizes_are_independent": decisions.sizes_are_independent}, separators=(",", ":"))


class History:
    def __init__(self) -> None:
        # Plans are stored under it, so a warm process gets the versions that a cold one would: none with a size left
        # open, and so slower, before that size has varied.
        self.digest = ""
        self.has_met_nan = False  # then no later version is optimistic
        self._decisions: Decisions | None = None
        self._unread: list[StoredDecisions] = []

    def record(self, plan_name: str, decisions: Decisions | StoredDecisions) -> None:
        self.digest = digest(self.digest, plan_name)
        if isinstance(decisions, StoredDecisions):
            self._unread.append(decisions)

    def decisions(self) -> Decisions:
        from lantern.compiler.stage.decisions import Decisions

        self._decisions = self._decisions or Decisions()
        while self._unread:
            self._unread.pop(0).add_to(self._decisions)
        return self._decisions
