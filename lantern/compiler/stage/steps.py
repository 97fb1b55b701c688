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
from lantern.compiler.stage.decisions import FreeInputs, current_decisions
from lantern.compiler.stage.local import AttemptLocal
from lantern.model import Model


class Fetched(NamedTuple):
    """An object that has been fetched. Its `path` is the same from call to call."""

    register: int
    object: Any
    path: Path
    model: Model | None = None  # the outermost that it is, or is in
    free_inputs: FreeInputs | None = None  # if it applies here

    @property
    def in_model(self) -> bool:
        return self.model is not None

    @property
    def has_free_sizes(self) -> bool:
        return self.free_inputs is not None and self.path[1] in self.free_inputs.sizes

    @property
    def has_free_structure(self) -> bool:
        return self.free_inputs is not None and self.free_inputs.structure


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
        self.examples: dict[Value, Any] = {}  # what this call gives for each of the program's parameters
        self.imported: dict[int, tuple[Fetched, Any]] = {}
        self.class_attributes: dict[tuple[type, str], Fetched] = {}

    def fetch(self, how: Fetch, parent: Fetched | None, key: Any, found: Any, *path: Hashable) -> Fetched:
        path = (*parent.path, *path) if parent else path
        if self.recall and parent:
            found = self.recall(how, parent.object, key, found)
        source, is_differentiated = parent.register if parent else 0, path[:2] in self.differentiated
        self.steps.append(Step(how, source, key, Layout(Kind.ANY), is_differentiated, found, path))
        model = parent.model if parent and parent.in_model else found if isinstance(found, Model) else None
        free_inputs = parent.free_inputs if parent else current_decisions().free_inputs if how is Fetch.GIVEN else None
        free_inputs = None if free_inputs is None or free_inputs.is_fixed(found) else free_inputs
        return Fetched(len(self.steps) - 1, found, path, model, free_inputs)

    def constant(self, x: Any, *path: Hashable) -> Fetched:
        return self.fetch(Fetch.CONSTANT, None, x, x, *path)

    def part(self, how: Fetch, parent: Fetched, key: Any, label: Hashable) -> Fetched:
        return self.fetch(how, parent, key, fetch_part(how, parent.object, key), label)

    def item(self, parent: Fetched, index: int, label: Hashable = None) -> Fetched:
        return self.part(Fetch.ITEM, parent, index, index if label is None else label)

    def entry(self, parent: Fetched, key: Any) -> Fetched:
        return self.part(Fetch.KEY, parent, key, (key,))

    def attribute(self, parent: Fetched, name: str) -> Fetched:
        return self.part(Fetch.ATTRIBUTE, parent, name, name)

    def computed(self, parent: Fetched, function: Callable[[Any], Any]) -> Fetched:
        """What a Python function makes of an object, at every call."""
        return self.part(Fetch.CALL, parent, function, function.__name__)

    def guarded(self, parent: Fetched, function: Callable[[Any], Any]) -> Any:
        """The same as a constant: a call for which it differs gets another version."""
        place = self.computed(parent, function)
        self.expect(place, Layout(Kind.EQUAL, place.object))
        return place.object

    def class_attribute(self, cls: type, name: str) -> Fetched:
        """Fetched once, and guarded by identity unless it is then brought in."""
        if (cls, name) not in self.class_attributes:
            fetched = self.part(Fetch.CLASS_ATTRIBUTE, self.constant(cls, cls), name, name)
            self.expect(fetched, Layout(Kind.CONSTANT, fetched.object))
            self.class_attributes[cls, name] = fetched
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

    def name_of(self, fetched: Fetched) -> str:
        return paths.name_of(fetched.path, self.parameters)

    def expect(self, fetched: Fetched, layout: Layout) -> None:
        self.steps[fetched.register].layout = layout

    def expect_unusable(self, fetched: Fetched, is_usable: Callable[[Any], bool]) -> None:
        """A program that compiled has not used the object, so any other that it could not use will do."""
        self.expect(fetched, Layout(Kind.INSTANCE, type(fetched.object)))
        self.expect(self.computed(fetched, is_usable), Layout(Kind.EQUAL, False))

    def parameter(self, type: Type, fetched: Fetched) -> tuple[Value, int]:
        self.body.params.append(Value(type, paths.last_word(fetched.path)))
        self.word_count += words(type)
        self.examples[self.body.params[-1]] = fetched.object
        return self.body.params[-1], self.word_count - words(type)

    def once(self, fetched: Fetched, make: Callable[[Fetched], Any]) -> Any:
        """An object with an identity has one staged value, however it is reached."""
        if id(fetched.object) not in self.imported:
            made = make(fetched)
            self.imported.setdefault(id(fetched.object), (fetched, made))
        first, made = self.imported[id(fetched.object)]
        if first.register != fetched.register:
            self.expect(fetched, Layout(Kind.KNOWN, index=first.register))
        return made


current_steps = AttemptLocal[Steps]()


def _identities(x: Any) -> Hashable:
    return tuple(map(_identities, x)) if type(x) is tuple else x if type(x) in (str, Register) else id(x)
