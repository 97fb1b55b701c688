"""The `try` statements around the point that is being staged, and the exits to them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lantern.compiler.ir.nodes import Op, Value
from lantern.compiler.ops.exits import exit_
from lantern.compiler.stage.containers import Container, Mark, Slot, current_journal
from lantern.compiler.stage.local import AttemptLocal
from lantern.compiler.stage.nesting import nesting
from lantern.compiler.stage.values import Choice, Deferred, Staged, map_staged
from lantern.errors import Trace

Classes = tuple[type[BaseException], ...]


@dataclass(eq=False)
class Raised(Deferred):
    """An exception that has been raised. It keeps its place, in case a handler raises it again."""

    template: str | None  # that its arguments fill, for an exported program
    calls: Trace


class Exit(NamedTuple):
    clause: int
    error: Raised
    writes: dict[Slot, Any]  # since the start of the `try`


@dataclass(eq=False)
class Catcher:
    clauses: tuple[Classes, ...]
    mark: Mark
    cleans_up: bool  # whether it is a `finally` or a `with`, which also runs when a generator is abandoned
    is_probe: bool  # whether it is the lookup of an attribute, and no statement of the user's
    boundaries: int = field(default_factory=lambda: nesting().boundaries)
    exits: dict[Op, Exit] = field(default_factory=dict)  # also those of passes over a loop that were thrown away

    def clause_for(self, kind: type) -> int | None:
        return next((n for n, classes in enumerate(self.clauses) if issubclass(kind, classes)), None)

    @property
    def is_in_reach(self) -> bool:
        """A derivative, a checkpoint or a parallel loop cannot stop half way."""
        return self.boundaries == nesting().boundaries

    def exit_unless(self, condition: Value, error: Raised) -> None:
        clause = self.clause_for(error.result_type)
        assert clause is not None
        writes = {slot: self.as_it_is_now(slot.peek()) for slot in current_journal().changes(self.mark)}
        self.exits[exit_(condition, self)] = Exit(clause, self.as_it_is_now(error), writes)

    def as_it_is_now(self, x: Any, enclosing: tuple[Staged, ...] = ()) -> Any:
        """The journal cannot undo changes to the containers that the body has made, so those are copied."""

        def copy(part: Staged) -> Any:
            if part.born < self.mark.time or part in enclosing:
                return part
            if isinstance(part, Choice):
                return Choice(part.tag, copies(part.alternatives, part))
            if isinstance(part, Container) and (recipe := part.recipe()):
                return recipe.make(recipe.function, *self.as_it_is_now(recipe.arguments, (*enclosing, part)))
            has_contents = isinstance(part, Container) and type(part).contents is not Container.contents
            return part.like(copies(part.contents(), part)) if isinstance(part, Container) and has_contents else part

        def copies(parts: dict[Any, Any], whole: Staged) -> dict[Any, Any]:
            return {key: self.as_it_is_now(part, (*enclosing, whole)) for key, part in parts.items()}

        return map_staged(x, copy)


catchers = AttemptLocal(tuple[Catcher, ...])  # the outermost first


class RunningGenerator(NamedTuple):
    outer_catchers: int
    is_library: bool


running_generator = AttemptLocal[RunningGenerator | None](lambda: None)  # the innermost, unless it is at a `yield`


def leaves_generator(kind: type) -> RunningGenerator | None:
    """The generator out of which such an exception would pass."""
    inner = catchers()[generator.outer_catchers :] if (generator := running_generator()) else ()
    return generator if all(each.clause_for(kind) is None for each in inner) else None


def catcher_of(kind: type) -> Catcher | None:
    return next((each for each in reversed(catchers()) if each.clause_for(kind) is not None), None)


def caught_classes() -> Classes:
    return tuple(dict.fromkeys(cls for catcher in catchers() for classes in catcher.clauses for cls in classes))
