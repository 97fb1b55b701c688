"""What one attempt at staging leaves for the next, and for the function's later versions."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from lantern.compiler.analysis.flows import Partition
from lantern.compiler.stage.local import AttemptLocal

DecisionKey = Any  # a place in the program with the calls that led to it, or the path to a part of the arguments


class Restage(Exception):
    """A decision has changed, so staging must start again. Decisions only ever move one way, so this ends."""


class Unroll(Restage):
    """These loops are to be unrolled. If they are still being staged, it is enough that they start again."""

    def __init__(self, *sites: DecisionKey) -> None:
        super().__init__()
        self.sites = set(sites)


class TooMuchEffort(Exception):
    """Staging has passed its `deadline`."""


@dataclass(frozen=True)
class FreeInputs:
    """What must be able to vary in the arguments from the first call on, because there will be no other version."""

    is_fixed: Callable[[Any], bool]  # whether an object, and all that it holds, is exempt
    sizes: frozenset[int]  # the arguments, by position, whose sizes are free
    structure: bool  # whether settings are free too, and with sizes the lengths of lists and the arrays in them
    variants: dict[type, list[Any]]  # further examples of records that live at run time


@dataclass
class Decisions:
    """What has been learnt about a function from its earlier calls and attempts."""

    examples: dict[DecisionKey, Any] = field(default_factory=dict)  # constants and sizes that were seen
    varying: set[DecisionKey] = field(default_factory=set)  # inputs that were seen to vary
    specialised: set[DecisionKey] = field(default_factory=set)  # inputs that are needed at compile time
    equal_sizes: dict[DecisionKey, DecisionKey] = field(default_factory=dict)
    sizes_are_independent: bool = False
    unrolled: set[DecisionKey] = field(default_factory=set)
    recursive: set[DecisionKey] = field(default_factory=set)
    strided_reshapes: set[DecisionKey] = field(default_factory=set)  # where a copy cannot stand in for the view
    converted_lists: set[DecisionKey] = field(default_factory=set)  # calls of NumPy that get arrays for their lists
    # The sites of lists, and the types of records. A call at such a site is staged in place, so its lists are its own.
    # `str` stands for all text that is made from run-time values.
    on_heap: set[DecisionKey] = field(default_factory=set)
    list_classes: Partition = field(default_factory=Partition)
    heap_fields: dict[DecisionKey, dict[str, Any]] = field(default_factory=dict)  # the representation of each
    free_inputs: FreeInputs | None = None
    shared: set[Hashable] = field(default_factory=set)  # code that is staged once for like calls, from the first on
    rolled: set[DecisionKey] = field(default_factory=set)  # loops over tuples and short lists that stay loops
    takes_shortcuts: bool = True
    has_taken_shortcuts: bool = False
    deadline: int | None = None  # in staged values made, for attempts without shortcuts
    have_changed: bool = False  # in this attempt, which will then be thrown away but goes on to gather more

    def copy(self) -> Decisions:
        """What is decided in the copy leaves these as they are."""
        made = Decisions(**{name: copy.copy(value) for name, value in vars(self).items()})
        made.list_classes.parent = dict(self.list_classes.parent)
        made.heap_fields = {site: dict(reps) for site, reps in self.heap_fields.items()}
        return made

    def take_shortcut(self) -> bool:
        """Whether staging may make a choice that only saves compile time. If so, it is taken to have made it."""
        self.has_taken_shortcuts = self.takes_shortcuts
        return self.takes_shortcuts


current_decisions = AttemptLocal[Decisions]()


def decide(decisions: set[DecisionKey], *sites: DecisionKey) -> None:
    """Start again, unless this has all been decided already."""
    if not decisions.issuperset(sites):
        decisions.update(sites)
        raise Restage
