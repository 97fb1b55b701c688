"""Mutable state at staging time: variables, and the lists, dicts and objects that need not exist at run time.

Every write goes through one journal, so a branch or loop sees all that its body changed, whoever changed it.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, NoReturn, Protocol

from lantern.compiler.boundary.actions import ITEMS, KEYS, make_object
from lantern.compiler.stage.decisions import DecisionKey, current_decisions, decide
from lantern.compiler.stage.local import AttemptLocal
from lantern.compiler.stage.positions import current_site, refuse
from lantern.compiler.stage.steps import current_steps
from lantern.compiler.stage.values import UNBOUND, Poison, Staged, describe, is_static, stands_for, tick, usable


class Slot(NamedTuple):
    container: Container
    key: Hashable

    def peek(self) -> Any:
        return self.container.peek(self.key)


class Unshareable(Exception):
    """The call that is being staged as a subroutine depends on more than a summary can hold."""


class Recorder(Protocol):
    """Watches what a subroutine reads, from `mark` on."""

    mark: Mark

    def intercept(self, slot: Slot) -> None: ...
    def overwrite(self, slot: Slot) -> None: ...


class Journal:
    def __init__(self) -> None:
        self.log: list[tuple[Slot, Any]] = []
        self.recording: Recorder | None = None

    def require_local(self, container: Container) -> None:
        """For what depends on which container this is, and not just on what it holds."""
        if self.recording and container.born < self.recording.mark.time:
            raise Unshareable

    @contextmanager
    def unrecorded(self) -> Iterator[None]:
        """For making staged values that outlive the call, and so must hold none of a subroutine's parameters."""
        recording, self.recording = self.recording, None
        try:
            yield
        finally:
            self.recording = recording

    def write(self, slot: Slot, value: Any) -> None:
        if self.recording:
            self.recording.overwrite(slot)
        self.log.append((slot, slot.peek()))
        slot.container.slots[slot.key] = value

    def mark(self) -> Mark:
        return Mark(len(self.log), tick())

    def changes(self, mark: Mark) -> dict[Slot, Any]:
        """The slots written since the mark, of containers older than it, with what they held then."""
        found: dict[Slot, Any] = {}
        for slot, old in self.log[mark.length :]:
            if slot.container.born < mark.time:
                found.setdefault(slot, old)
        return found

    def roll_back(self, mark: Mark) -> dict[Slot, Any]:
        """Undo those changes. Returns what the slots held before the undoing."""
        latest = {}
        for slot, old in self.changes(mark).items():
            latest[slot], slot.container.slots[slot.key] = slot.peek(), old
        del self.log[mark.length :]
        return latest


current_journal = AttemptLocal(Journal)


class Mark(NamedTuple):
    length: int
    time: int


class Recipe(NamedTuple):
    """`make(function, *arguments)` gives a container like the original."""

    make: Callable[..., Container]
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


class Outside(NamedTuple):
    """How a container is tied to the Python object that it stands for."""

    register: int
    fetch: Callable[[Any], Any]  # brings in a slot's value the first time that it is needed
    publish: Callable[[Slot], None]  # makes the object agree with a slot, however the call ends


@dataclass(eq=False, repr=False)
class Container(Staged):
    slots: dict[Any, Any] = field(default_factory=dict)
    sites: frozenset[DecisionKey] = field(
        default=frozenset(), kw_only=True
    )  # what to move to the heap if it must go there
    outside: Outside | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        self.frozen = False  # it was copied at a join, which is right only as long as neither copy changes
        self.written_at = 0
        self.mirrors: list[Container] = []  # stand for the same object
        self.watchers: dict[Slot, None] = {}  # slots outside the program from which it can be reached

    def peek(self, key: Hashable) -> Any:
        if self.outside is not None and key not in self.slots:
            self.slots[key] = self.outside.fetch(key)
        if recording := current_journal().recording:
            recording.intercept(Slot(self, key))
        found = self.slots.get(key, UNBOUND)
        return found.successor or found if type(found) is List else found

    @property
    def is_plain(self) -> bool:
        """Whether a write to it has no further consequence."""
        return not (self.outside or self.mirrors or self.watchers or self.frozen)

    def load(self, key: Hashable) -> Any:
        return usable(self.peek(key))

    def store(self, key: Hashable, value: Any) -> None:
        containers = [self]
        for container in containers:
            containers += [mirror for mirror in container.mirrors if mirror not in containers]
            if not container.is_plain:
                current_journal().require_local(container)
            if container.frozen:
                container.move_to_heap("is changed, and which one it is depends on the path that the program takes")
            container.written_at = tick()
            current_journal().write(Slot(container, key), value)
            for slot in [Slot(container, key)] if container.outside else list(container.watchers):
                assert slot.container.outside is not None
                slot.container.outside.publish(slot)

    def must_be_distinct(self) -> None:
        """Have each call check that no other staged value's object is this one's."""
        assert self.outside is not None
        current_steps().steps[self.outside.register].layout.written = True

    def move_to_heap(self, because: str) -> NoReturn:
        decide(current_decisions().on_heap, *self.sites)
        refuse(f"{describe(self)} {because}", "use a dataclass in its place, or make a new one instead of changing it")

    def recipe(self) -> Recipe | None:
        """How to make it again after a join, for one that cannot be copied."""
        return None

    def contents(self) -> dict[Any, Any]:
        """Its items, entries or attributes."""
        raise NotImplementedError

    def like(self, contents: Mapping[Any, Any]) -> Container:
        """A new container of the same type."""
        raise NotImplementedError


def observed(x: Any) -> Any:
    """A staged value that is kept outside every container, such as a default. A summary must see that it was read."""
    return x if current_journal().recording is None else Container({0: x}, born=0).peek(0)


class List(Container):
    python_type = stands_for(list)
    successor: Staged | None = None  # once it is known to live at run time, for the rest of that attempt

    @staticmethod
    def of(items: Iterable[Any], site: DecisionKey | None = None) -> List:
        return List({ITEMS: tuple(items)}, sites=frozenset([current_site() if site is None else site]))

    @property
    def items(self) -> tuple[Any, ...]:
        return self.load(ITEMS)

    def contents(self) -> dict[Any, Any]:
        return dict(enumerate(self.peek(ITEMS)))

    def like(self, contents: Mapping[Any, Any]) -> Container:
        return List({ITEMS: tuple(contents.values())}, sites=self.sites)


class DictSite(NamedTuple):
    site: DecisionKey


@dataclass(eq=False, repr=False)
class Dict(Container):
    """The entry for a key is in the slot `(key,)`. Only one that has a site can live at run time."""

    cls: type = field(default=dict, kw_only=True)

    @property
    def python_type(self) -> type:
        return self.cls

    @staticmethod
    def of(entries: Mapping[Any, Any], sites: frozenset[DecisionKey] = frozenset(), cls: type = dict) -> Dict:
        return Dict({KEYS: tuple(entries), **{(key,): value for key, value in entries.items()}}, sites=sites, cls=cls)

    @property
    def keys(self) -> tuple[Any, ...]:
        if isinstance(keys := self.peek(KEYS), Staged) or not all(type(key) is str or is_static(key) for key in keys):
            self.move_to_heap("has keys that depend on the path that the program takes")
        return keys

    def contents(self) -> dict[Any, Any]:
        return {key: self.peek((key,)) for key in self.keys}

    def like(self, contents: Mapping[Any, Any]) -> Container:
        return Dict.of(contents, self.sites, self.cls)

    def move_to_heap(self, because: str) -> NoReturn:
        decide(current_decisions().on_heap, *self.sites)
        refuse(f"a dict that compiled code has not made {because}", "work on a copy, made by `dict(...)`")


@dataclass(eq=False, repr=False)
class Object(Container):
    """An instance of one of the user's classes. For one from outside, the slot `()` lists its attributes."""

    cls: type = field(kw_only=True)

    @property
    def python_type(self) -> type:
        return self.cls

    def contents(self) -> dict[Any, Any]:
        current_journal().require_local(self)
        names = dict.fromkeys([*(self.peek(()) if self.outside else ()), *self.slots])
        return {name: self.peek(name) for name in names if name != () and self.peek(name) is not UNBOUND}

    def like(self, contents: Mapping[Any, Any]) -> Container:
        return Object(dict(contents), cls=self.cls, sites=self.sites)


@dataclass(eq=False, repr=False)
class LibraryObject(Container):
    """An instance of a library's class, whose parts only its declared methods and attributes reach.

    A part whose name starts with a dot is the compiler's own, and never reaches Python. The object cannot move to the
    heap, so a list that lives at run time holds a copy of it, as a join does.
    """

    cls: type = field(kw_only=True)
    names: tuple[str, ...] = field(kw_only=True)

    @property
    def python_type(self) -> type:
        return self.cls

    def contents(self) -> dict[Any, Any]:
        return {name: self.peek(name) for name in self.names}

    def like(self, contents: Mapping[Any, Any]) -> Container:
        return type(self)(dict(contents), cls=self.cls, names=self.names)

    @property
    def public_names(self) -> tuple[str, ...]:
        return tuple(name for name in self.names if not name.startswith("."))

    def parts(self) -> dict[Any, Any]:
        """What transformations take it apart into."""
        return self.contents()

    def maker(self) -> Callable[..., Any]:
        """What makes the Python object of its public parts."""
        return partial(make_object, self.cls, self.public_names)

    def move_to_heap(self, because: str) -> NoReturn:
        refuse(f"{describe(self)} {because}", "make a new one with `.copy()`, and change that")


@dataclass(eq=False)
class Summed(Poison):
    """Stands in a variable that a parallel loop changes. What is added to the variable goes to `partial` instead."""

    partial: Container = field(kw_only=True)
