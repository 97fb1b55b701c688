"""Records how to reach each outside object that staging looks at, and what it must be like: the steps of a plan."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from lantern import trees
from lantern._runtime import Fetch, Kind, Layout
from lantern.compiler.boundary import paths
from lantern.compiler.boundary.paths import Path
from lantern.compiler.boundary.plans import Assumption, Recall, Register, Step, ask, fetch_part
from lantern.compiler.ir.builder import Builder
from lantern.compiler.ir.nodes import Value
from lantern.compiler.ir.types import Type, words
from lantern.compiler.stage.decisions import Openness, current_decisions
from lantern.compiler.stage.local import AttemptLocal
from lantern.model import Model


class Place(NamedTuple):
    """An object that has been fetched. Its `path` is the same from call to call."""

    register: int
    object: Any
    path: Path
    model: Model | None = None  # the outermost that it is, or is in
    openness: Openness | None = None  # if it applies here

    @property
    def in_model(self) -> bool:
        return self.model is not None

    @property
    def has_free_sizes(self) -> bool:
        return self.openness is not None and self.path[1] in self.openness.sizes

    @property
    def has_free_structure(self) -> bool:
        return self.openness is not None and self.openness.structure


class Steps:
    def __init__(
        self,
        top: Builder,
        parameters: Sequence[str],
        differentiated: set[Path],
        static: set[Path],
        recall: Recall | None,
    ) -> None:
        self.parameters, self.recall = parameters, recall
        self.top, self.body, self.differentiated, self.static = top, top.block, differentiated, static
        self.steps: list[Step] = []
        self.assumptions: dict[Hashable, Assumption] = {}
        self.obstacle = ""
        self.word_count = 0
        self.imported: dict[int, tuple[Place, Any]] = {}
        self.class_attributes: dict[tuple[type, str], Place] = {}

    def fetch(self, how: Fetch, parent: Place | None, key: Any, found: Any, *path: Hashable) -> Place:
        path = (*parent.path, *path) if parent else path
        if self.recall and parent:
            found = self.recall(how, parent.object, key, found)
        source, is_differentiated = parent.register if parent else 0, path[:2] in self.differentiated
        self.steps.append(Step(how, source, key, Layout(Kind.ANY), is_differentiated, found, path))
        model = parent.model if parent and parent.in_model else found if isinstance(found, Model) else None
        openness = parent.openness if parent else current_decisions().openness if how is Fetch.GIVEN else None
        openness = None if openness is None or openness.is_fixed(found) else openness
        return Place(len(self.steps) - 1, found, path, model, openness)

    def constant(self, x: Any, *path: Hashable) -> Place:
        return self.fetch(Fetch.CONSTANT, None, x, x, *path)

    def part(self, how: Fetch, parent: Place, key: Any, label: Hashable) -> Place:
        return self.fetch(how, parent, key, fetch_part(how, parent.object, key), label)

    def item(self, parent: Place, index: int, label: Hashable = None) -> Place:
        return self.part(Fetch.ITEM, parent, index, index if label is None else label)

    def entry(self, parent: Place, key: Any) -> Place:
        return self.part(Fetch.KEY, parent, key, (key,))

    def attribute(self, parent: Place, name: str) -> Place:
        return self.part(Fetch.ATTRIBUTE, parent, name, name)

    def computed(self, parent: Place, function: Callable[[Any], Any]) -> Place:
        """What a Python function makes of an object, at every call."""
        return self.part(Fetch.CALL, parent, function, function.__name__)

    def class_attribute(self, cls: type, name: str) -> Place:
        """Fetched once, and guarded by identity unless it is then brought in."""
        if (cls, name) not in self.class_attributes:
            place = self.part(Fetch.CLASS_ATTRIBUTE, self.constant(cls, cls), name, name)
            self.expect(place, Layout(Kind.CONSTANT, place.object))
            self.class_attributes[cls, name] = place
        return self.class_attributes[cls, name]

    def assume(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The answer to a question that calls do not ask again, since it stays the same within a process."""
        key = function, _identities(arguments)
        if key not in self.assumptions:
            try:
                answer = ask(function, arguments, self.steps)
            except Exception:
                self.obstacle = "a question has failed that another process may be able to answer"
                raise
            self.assumptions[key] = Assumption(len(self.steps), function, arguments, answer)
        return self.assumptions[key].answer

    def example_of(self, register: int) -> Any:
        """The object itself, for a test of whether it holds arrays beyond the reach of compiled code."""
        if not self.assume(trees.is_within_reach, Register(register)):
            self.obstacle = "an input holds arrays that no step reaches"
        return self.steps[register].example

    def name_of(self, place: Place) -> str:
        return paths.name_of(place.path, self.parameters)

    def expect(self, place: Place, layout: Layout) -> None:
        self.steps[place.register].layout = layout

    def expect_unusable(self, place: Place, is_usable: Callable[[Any], bool]) -> None:
        """A program that compiled has not used the object, so any other that it could not use will do."""
        self.expect(place, Layout(Kind.INSTANCE, type(place.object)))
        self.expect(self.computed(place, is_usable), Layout(Kind.EQUAL, False))

    def parameter(self, type: Type, place: Place) -> tuple[Value, int]:
        self.body.params.append(Value(type, paths.last_word(place.path)))
        self.word_count += words(type)
        return self.body.params[-1], self.word_count - words(type)

    def once(self, place: Place, make: Callable[[Place], Any]) -> Any:
        """An object with an identity has one stand-in, however it is reached."""
        if id(place.object) not in self.imported:
            made = make(place)
            self.imported.setdefault(id(place.object), (place, made))
        first, made = self.imported[id(place.object)]
        if first.register != place.register:
            self.expect(place, Layout(Kind.KNOWN, index=first.register))
        return made


current_steps = AttemptLocal[Steps]()


def _identities(x: Any) -> Hashable:
    return tuple(map(_identities, x)) if type(x) is tuple else x if type(x) in (str, Register) else id(x)
