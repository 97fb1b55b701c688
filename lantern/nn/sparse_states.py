"""The sparse matrices of a module, whose state has each one's pattern beside its values."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from lantern import arrays, patterns, trees


class Held(NamedTuple):
    name: str
    matrix: Any
    paths: dict[str, tuple[Any, ...]]  # inside the matrix, by each array's name in the state
    is_tied: bool  # whether another array of the module shares its memory, so that its arrays cannot be replaced

    @property
    def index_names(self) -> set[str]:
        return {name for name, path in self.paths.items() if path != ("data",)}


def matrices_in(module: Any) -> list[Held]:
    """By every path."""
    found = [part for part in trees.parts_in(module, by_every_path=True) if patterns.has_pattern(part.value)]
    if not found:
        return []
    held = {part.path: part.value for part in trees.parts_in(module, trees.WITH_PATTERNS) if part.is_array}
    tied = {id(held[path]) for group in arrays.overlapping(held) if len(group) > 1 for path in group}

    def described(part: trees.Part) -> Held:
        own = patterns.arrays_of(part.value)
        paths = {part._replace(path=part.path + path).name: path for path in own}
        return Held(part.name, part.value, paths, not tied.isdisjoint(map(id, own.values())))

    return list(map(described, found))


def with_state(held: Held, state: Mapping[str, Any]) -> Any:
    """A copy with those of its arrays that the state has. Raises ValueError if they make no such matrix."""
    made = trees.new_record(type(held.matrix), trees.attributes_of(held.matrix))
    for name, path in held.paths.items():
        trees.put(made, path, (arrays.on_cpu(state[name]) if name in state else trees.at(made, path)).copy())
    if flaw := patterns.flaw_of(made):
        raise ValueError(f"the state of {held.name!r} is no {type(made).__name__} of the shape {made.shape}: {flaw}")
    return made
