"""What one attempt at staging keeps, what it leaves for the next attempt, and the ways in which it can stop."""

from __future__ import annotations

import copy
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from types import FrameType
from typing import TYPE_CHECKING, Any, NoReturn

from lantern.compiler.analysis.flows import Partition
from lantern.compiler.ir.nodes import TRUE, Value
from lantern.compiler.ops.regions import copy_for_view, never_written
from lantern.compiler.rewrite.definitions import MARK
from lantern.compiler.stage.target import Target
from lantern.errors import NOWHERE, CompileError, Location

if TYPE_CHECKING:
    from lantern.compiler.stage.activations import Activation
    from lantern.compiler.stage.forms import Form
    from lantern.compiler.stage.heap import Heap
    from lantern.compiler.stage.holders import Journal
    from lantern.compiler.stage.inputs import Inputs
    from lantern.compiler.stage.loop_memory import LoopMemory
    from lantern.compiler.stage.sharing import Sharing

Site = Any  # a place in the program with the calls that led to it, or the path to a part of the arguments


class Restage(Exception):
    """A decision has changed, so staging must start again. Decisions only ever move one way, so this ends."""


class NeedsGpu(Exception):
    """An array is on a GPU, so the whole program will be."""


class Unreachable(Exception):
    """The code that has been emitted never reaches this point."""


@dataclass(frozen=True)
class Openness:
    """What must be able to vary in the arguments from the first call on, because there will be no other version."""

    is_fixed: Callable[[Any], bool]  # whether an object, and all that it holds, is exempt
    sizes: frozenset[int]  # the arguments, by position, whose sizes are free
    structure: bool  # whether settings are free too, and with sizes the lengths of lists and the arrays in them
    variants: dict[type, list[Any]]  # further examples of records that live at run time


@dataclass
class Decisions:
    """What has been learnt about a function from its earlier calls and attempts."""

    examples: dict[Site, Any] = field(default_factory=dict)  # constants and sizes that were seen
    varying: set[Site] = field(default_factory=set)  # inputs that were seen to vary
    specialised: set[Site] = field(default_factory=set)  # inputs that are needed at compile time
    equal_sizes: dict[Site, Site] = field(default_factory=dict)
    sizes_are_independent: bool = False
    unrolled: set[Site] = field(default_factory=set)
    recursive: set[Site] = field(default_factory=set)
    strided_reshapes: set[Site] = field(default_factory=set)  # where a copy cannot stand in for the view
    on_heap: set[Site] = field(default_factory=set)  # the sites of lists, and the types of records
    list_classes: Partition = field(default_factory=Partition)
    heap_fields: dict[Site, dict[str, Form]] = field(default_factory=dict)
    openness: Openness | None = None
    shared: set[Hashable] = field(default_factory=set)  # code that is staged once for like calls, from the first on
    rolled: set[Site] = field(default_factory=set)  # loops over tuples and short lists that stay loops
    takes_shortcuts: bool = True
    has_taken_shortcuts: bool = False

    def copy(self) -> Decisions:
        """What is decided in the copy leaves these as they are."""
        made = Decisions(**{name: copy.copy(value) for name, value in vars(self).items()})
        made.list_classes.parent = dict(self.list_classes.parent)
        made.heap_fields = {site: dict(forms) for site, forms in self.heap_fields.items()}
        return made

    def take_shortcut(self) -> bool:
        """Whether staging may make a choice that only saves compile time. If so, it is taken to have made it."""
        self.has_taken_shortcuts = self.takes_shortcuts
        return self.takes_shortcuts


@dataclass
class Staging:
    decisions: Decisions
    journal: Journal
    inputs: Inputs
    heap: Heap
    target: Target
    sharing: Sharing
    device: str = "cpu"
    precision: str = "float32"  # of the products of float32 numbers on a GPU
    examples_stand_in: bool = False  # whether NumPy's arrays stand for those of the device
    gpus: set[int] = field(default_factory=set)  # the numbers of those on which it has met arrays
    calls: list[Activation] = field(default_factory=list)
    regions: int = 0  # how many staged branches and loops enclose this point
    levels: int = 0  # how many differentiations enclose this point
    forward_levels: int = 0  # how many of those are in forward mode
    boundaries: int = 0  # how many regions enclose it that a recursive call cannot leave
    custom_rules: int = 0  # how many rules of `custom_jvp` enclose it
    attribute_probes: int = 0  # how many lookups enclose it that would catch an `AttributeError`
    parallel_loops: int = 0
    differentiations: int = 0
    custom_adjoints: int = 0
    library_call: int | None = None  # how many calls enclose the innermost function of NumPy or SciPy
    raised_errors: tuple[str, ...] | None = ()  # those of `np.errstate`; none until the program depends on them
    guard: Value = TRUE  # while code is emitted on speculation: whether it really runs
    assumed_tags: dict[Value, int] = field(default_factory=dict)  # what the guard says of the tags of choices
    # For values, and axes of arrays, that could be known at compile time: the decisions in which to enter a site to
    # bring that about, and how many copies of code it would make.
    origins: dict[Value | tuple[Value, int], tuple[set[Site], Site, int]] = field(default_factory=dict)
    arguments: dict[Value, Value] = field(default_factory=dict)  # what subroutines' parameters were first given
    loop_memory: LoopMemory | None = None  # of the innermost loop in this function of the IR
    has_learnt: bool = False  # then it will be thrown away, but goes on to gather more decisions
    slots: dict[Hashable, int] = field(default_factory=dict)
    entry: Location = NOWHERE


class _Local(threading.local):
    staging: Staging


local = _Local()


def staging() -> Staging:
    return local.staging


def is_staging() -> bool:
    return hasattr(local, "staging")


def _program_frame() -> FrameType | None:
    frame: FrameType | None = sys._getframe(2)
    while frame is not None and MARK not in frame.f_globals:
        frame = frame.f_back
    return frame


def here() -> Location:
    """The user's line, also while Lantern's own library runs."""
    calls = staging().calls
    if not calls:
        return staging().entry
    frame, call = _program_frame(), calls[-1]
    # A generator runs the body of the loop that consumes it, which may be in another file.
    while frame and not call.is_library and frame.f_code.co_filename != call.definition.filename:
        frame = frame.f_back
    if call.is_library or frame is None:
        return call.caller
    return Location(call.definition.filename, frame.f_lineno, call.definition.name)


def call_chain() -> tuple[Location, ...]:
    calls = staging().calls
    callers = [inner.caller for outer, inner in zip(calls, calls[1:], strict=False) if not outer.is_library]
    return tuple(dict.fromkeys([*callers, here()]))


def current_site() -> Site:
    calls, frame = staging().calls, _program_frame()
    return (calls[-1].site, id(frame.f_code), frame.f_lasti) if calls and frame else ()


def refusal(problem: str, remedy: str) -> CompileError:
    return CompileError(problem, remedy, call_chain())


def refuse(problem: str, remedy: str) -> NoReturn:
    raise refusal(problem, remedy)


def forbid_writes(array: Value, error: CompileError) -> None:
    """Refuse the program if it goes on to write this memory."""
    never_written(array, refusal=error)


def note_copy_for_view(copy: Value, source: Value, site: Site) -> None:
    """Start again with a real view if the program, or its caller, could tell the difference."""
    copy_for_view(copy, source, site=site)


def decide(decisions: set[Site], *sites: Site) -> None:
    """Start again, unless this has all been decided already."""
    if not decisions.issuperset(sites):
        decisions.update(sites)
        raise Restage


@contextmanager
def changed(**fields: Any) -> Iterator[None]:
    """Give some fields of `Staging` other values, for a while."""
    state = staging()
    before = {name: getattr(state, name) for name in fields}
    vars(state).update(fields)
    try:
        yield
    finally:
        vars(state).update(before)


def raised(*counters: str) -> AbstractContextManager[None]:
    """Add one to some of the counters in `Staging`, for a while."""
    return changed(**{name: getattr(staging(), name) + counters.count(name) for name in counters})


Thunk = Callable[[], Any]
