"""The start and end of a differentiation: each float in the differentiated arguments becomes a leaf of its own."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from lantern import trees
from lantern.compiler.ir.builder import append, named
from lantern.compiler.ir.nodes import Op, Primitive, Value
from lantern.compiler.ir.types import Array, reachable_tables
from lantern.compiler.library.transforms.parameters import (
    SURFACE,
    is_model,
    require_differentiable,
    staged_view,
    trained_views,
    untrained,
)
from lantern.compiler.library.transforms.structures import derivative_for, is_float, matching_parts, parts_of, rebuilt
from lantern.compiler.ops import regions, shadows
from lantern.compiler.ops.memory import new, read
from lantern.compiler.ops.sizes import declare_size, shape_of
from lantern.compiler.stage.containers import Container
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.nesting import derivative_counts, nested, nesting
from lantern.compiler.stage.outputs import late_refusal
from lantern.compiler.stage.positions import call_stack, refusal, refuse
from lantern.compiler.stage.representations import scalar
from lantern.compiler.stage.values import UNBOUND, Choice, HeapGradient, NDArray, Number, Reference, python_type
from lantern.ties import Recipe

MOST_LEVELS = 8000  # what a block's header can count
_TWIN, _GRADIENT = range(2)


class _Follower(NamedTuple):
    """The twin and gradient of a parameter that is a view, and those of its source."""

    view: tuple[Any, Any]
    source: tuple[Any, Any]
    recipe: Recipe
    shape: tuple[int, ...]

    def follow(self, which: int) -> None:
        view, source = self.view[which], self.source[which]
        vars(view).update(vars(staged_view(source, self.recipe)), born=view.born)
        current_inputs().memory.note_view(view, source, self.recipe, self.shape)


class Leaves:
    """`kind` is `gradient` or `tangent`."""

    def __init__(self, kind: Primitive[regions.DerivativeAttrs]) -> None:
        derivative_counts().differentiations += 1
        if derivative_counts().differentiations > MOST_LEVELS:
            refuse(f"the program takes more than {MOST_LEVELS} derivatives in different places", "take them in a loop")
        self.kind = kind
        self.level = shadows.Level(derivative_counts().differentiations, refuse_overlap=_overlap_check())
        self.epoch = named(shadows.epoch(), "epoch")
        self.begin = regions.beginning_of(kind, regions.DerivativeAttrs(self.level), self.epoch)
        self.end = Op(regions.end, [])
        self.tangents: list[Value] = []
        self.twins: list[tuple[Container, Container]] = []
        self.seen: dict[Any, Any] = {}
        self.untrained: set[int] = set()
        self.views: dict[int, tuple[Any, Recipe]] = {}
        # A view's twin and gradient are taken from its source's, which exist only inside the region and after it.
        self.followers: list[_Follower] = []

    @contextmanager
    def region(self) -> Iterator[None]:
        """The caller stages the function inside, and gives `end` its operands."""
        for outer, inner in zip(self.begin.operands[1:], self.begin.results, strict=True):
            for axis, size in enumerate(shape_of(outer)):
                declare_size(inner, axis, size)
        self.begin.operands += self.tangents
        append(self.begin)
        for each in self.followers:
            each.follow(_TWIN)
        try:
            with nested(levels=1, boundaries=1, forward_levels=self.kind is regions.tangent):
                yield
        finally:
            for original, twin in self.twins:
                original.mirrors.remove(twin)
        append(self.end)
        for each in self.followers if self.kind is regions.gradient else ():
            each.follow(_GRADIENT)

    def split(self, arguments: dict[Any, Any], tangents: dict[Any, Any]) -> dict[Any, tuple[Any, Any]]:
        """What the function gets in place of each argument, and in reverse mode the argument's gradient."""
        parts = list(trees.parts_in(tuple(arguments.values()), SURFACE))
        require_differentiable(parts)
        self.untrained, self.views, found = untrained(parts), trained_views(parts), {}
        for place, argument in arguments.items():
            # A parameter that several models hold has one gradient, but may have a tangent in each.
            shared = self.seen if self.kind is regions.gradient else {}
            self.seen = {x: pair for x, pair in shared.items() if isinstance(x, NDArray)}
            if self.kind is regions.tangent:
                self.views = trained_views(list(trees.parts_in(argument, SURFACE)))
            found[place] = self.split_part(argument, tangents.get(place), False)
            if self.kind is regions.tangent:
                self.find_sources()
        self.find_sources()
        return found

    def empty_gradient(self, view: NDArray) -> NDArray | None:
        return NDArray(view.value) if self.kind is regions.gradient else None

    def find_sources(self) -> None:
        for x, pair in self.seen.items():
            if id(x) in self.views:
                source, recipe = self.views[id(x)]
                self.followers.append(
                    _Follower(pair, self.seen[source], recipe, current_inputs().memory.of(source).shape)
                )
        self.views = {}

    def split_part(self, x: Any, tangent: Any, in_model: bool) -> tuple[Any, Any]:
        seen, in_model = self.seen, in_model or is_model(x)
        if is_float(x) and not in_model:
            return self.split_float(x, tangent)
        if is_float(x) and isinstance(x, NDArray) and id(x) not in self.untrained:
            if x not in seen:
                seen[x] = (
                    (NDArray(x.value), self.empty_gradient(x)) if id(x) in self.views else self.split_float(x, tangent)
                )
            return seen[x]
        if isinstance(x, Choice):
            cases = x.alternatives.items()
            inner, derivative = _unzip({tag: self.split_part(case, tangent, in_model) for tag, case in cases})
            return Choice(x.tag, inner), Choice(x.tag, derivative)
        is_outermost = self.kind is regions.gradient and not (call_stack() or nesting().levels)
        if isinstance(x, Reference) and is_outermost and not in_model:
            self.level.tables += reachable_tables([x.value.type])
            return x, HeapGradient(Reference(shadows.snapshot(x.value), x.heap_class), self.epoch, self.level)
        if (parts := parts_of(x)) is None:
            return x, UNBOUND if x is UNBOUND else None
        if isinstance(x, Container):
            if x in seen:
                return seen[x] or x.move_to_heap("holds itself")
            seen[x] = None
        tangents = matching_parts(x, tangent)
        inner, derivative = _unzip({key: self.split_part(part, tangents[key], in_model) for key, part in parts.items()})
        twin, gradient = rebuilt(x, inner, shares_pattern=True), rebuilt(x, derivative)
        if isinstance(x, Container):
            # A write through either is seen through both, though only the twin's floats are differentiated.
            twin.frozen, twin.mirrors, seen[x] = x.frozen, [x], (twin, gradient)
            x.mirrors.append(twin)
            self.twins.append((x, twin))
        return twin, gradient

    def split_float(self, x: Any, tangent: Any) -> tuple[Any, Any]:
        is_array = isinstance(x, NDArray)
        may_repeat_elements = is_array and not (x.writeable or x.value.layout.contiguous)
        value = new(read(x.value)) if may_repeat_elements else x.value if is_array else scalar(x)
        self.begin.operands.append(value)
        leaf = self.begin.add_result(value.type, value.name)
        inner = (
            NDArray(leaf, x.writeable, x.has_numpy_layout and not may_repeat_elements)
            if is_array
            else Number(leaf, python_type(x))
        )
        if self.kind is regions.tangent:
            self.tangents.append(derivative_for(value, tangent, "tangent"))
            return inner, None
        type = Array.dense(value.dtype, value.shape) if is_array else value.type
        derivative = self.end.add_result(type, f"d_{value.name}" if value.name else "")
        return inner, NDArray(derivative) if is_array else Number(derivative, python_type(x))


def _unzip(pairs: dict[Any, tuple[Any, Any]]) -> tuple[dict[Any, Any], dict[Any, Any]]:
    return {key: first for key, (first, _) in pairs.items()}, {key: second for key, (_, second) in pairs.items()}


def _overlap_check() -> Any:
    problem = "a differentiated array shares memory with another input, and one of them is written"
    return late_refusal(refusal(problem, "pass a copy of it"))
